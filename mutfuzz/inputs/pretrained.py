"""A Hugging Face model in a folder, with an example input. Nothing is downloaded, and no code in the folder is run."""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from mutfuzz.support.errors import MutfuzzError

_TOKENS = 16
_AUDIO_SAMPLES = 4000


def read(folder: Path) -> tuple[nn.Module, dict[str, Tensor]]:
    if not (folder / "config.json").is_file():
        raise MutfuzzError(f"{folder}: a folder, but no Hugging Face model: it has no config.json")
    try:
        import transformers
    except ImportError:
        raise MutfuzzError(f"{folder}: a Hugging Face model needs the `transformers` extra") from None
    offline = {"local_files_only": True, "trust_remote_code": False}
    config = transformers.AutoConfig.from_pretrained(folder, **offline)
    kind = getattr(transformers, next(iter(config.architectures or ()), ""), None)
    is_model = isinstance(kind, type) and issubclass(kind, transformers.PreTrainedModel)
    loader: Any = kind if is_model else transformers.AutoModel
    model = loader.from_pretrained(folder, weights_only=True, **offline)
    return model, _example(model, folder)


def _example(model: Any, folder: Path) -> dict[str, Tensor]:
    config, name, generator = model.config, model.main_input_name, torch.Generator().manual_seed(0)
    if name == "input_ids":
        inputs = {name: torch.randint(config.get_text_config().vocab_size, (2, _TOKENS), generator=generator)}
        inputs["attention_mask"] = (torch.arange(_TOKENS) < torch.tensor([[_TOKENS], [_TOKENS - 5]])).long()
    elif name == "pixel_values":
        size = getattr(config, "image_size", 224)
        sides = size if isinstance(size, tuple | list) else (size, size)
        inputs = {name: torch.randn(1, getattr(config, "num_channels", 3), *sides, generator=generator)}
    elif name == "input_values":
        inputs = {name: torch.randn(1, _AUDIO_SAMPLES, generator=generator)}
    elif name == "input_features" and hasattr(config, "max_source_positions"):
        inputs = {name: torch.randn(1, config.num_mel_bins, 2 * config.max_source_positions, generator=generator)}
    else:
        raise MutfuzzError(f"{folder}: no example is known for its {name}; pass a file.py that returns (model, inputs)")
    if config.is_encoder_decoder:
        inputs["decoder_input_ids"] = torch.arange(4).repeat(len(inputs[name]), 1)
    return {key: x.to(model.dtype) if x.is_floating_point() else x for key, x in inputs.items()}
