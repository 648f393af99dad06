"""Counts which operators and arguments occur in real networks, and writes the census that severity is ranked by.

Each network is counted as its authors wrote it, and as it is after an export to ONNX.
"""

import json
import warnings
from collections import defaultdict
from collections.abc import Iterator

import torch
import transformers

from mutfuzz.dialects.any import evaluate
from mutfuzz.dialects.torch.capture import capture
from mutfuzz.model.graph import Model
from mutfuzz.model.kinds import is_about_operands
from mutfuzz.model.usage import CENSUS
from mutfuzz.mutate.native.seeds import exported
from mutfuzz.mutate.recipe import SeedSpec
from mutfuzz.mutate.seeds import build_seed
from mutfuzz.support.errors import MutfuzzError, Rejected, brief, rejecting
from mutfuzz.triage.explain.facts import facts, traits

_VISION = (
    "alexnet convnext_tiny densenet121 efficientnet_b0 googlenet maxvit_t mnasnet0_5 mobilenet_v2 mobilenet_v3_small "
    "regnet_y_400mf resnet18 resnext50_32x4d shufflenet_v2_x0_5 squeezenet1_1 swin_t swin_v2_t vit_b_32 "
    "timm/deit_tiny_patch16_224 timm/efficientvit_b0 timm/ghostnet_050 timm/mixer_s32_224 timm/mobilevit_xxs "
    "timm/poolformer_s12 timm/resnetv2_50d_gn timm/tf_efficientnet_lite0"
).split()
_SEGMENTATION = ("deeplabv3_mobilenet_v3_large", "lraspp_mobilenet_v3_large")
_LANGUAGE = ("bert", "distilbert", "gpt2", "llama", "qwen2", "roberta")
_OF_THE_SEEDS = ("mutfuzz/decoder", "mutfuzz/detection_head", "mutfuzz/recurrent", "mutfuzz/text_encoder")


class _FirstOutput(torch.nn.Module):
    def __init__(self, network: torch.nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, *inputs: torch.Tensor) -> torch.Tensor:
        return next(iter(self.network(*inputs).values()))


def _network(name: str) -> Model:
    """With random weights, so nothing is downloaded."""
    if name in _LANGUAGE:
        sizes = {"hidden_size": 64, "num_hidden_layers": 1, "num_attention_heads": 4, "num_key_value_heads": 2}
        config = transformers.AutoConfig.for_model(name, use_cache=False, **sizes)
        network = transformers.AutoModel.from_config(config)
        return capture(_FirstOutput(network).eval(), (torch.randint(3, 99, (2, 8)),))
    if name in _SEGMENTATION:
        import torchvision

        network = torchvision.models.get_model(name, weights_backbone=None)
        return capture(_FirstOutput(network).eval(), (torch.randn(1, 3, 96, 96),))
    return build_seed(SeedSpec(model=name))


def _graphs(name: str) -> Iterator[Model]:
    try:
        with rejecting():
            model = _network(name)
            yield model
            yield exported(model)
    except (Rejected, MutfuzzError) as error:
        print(f"{name}: {brief(error)}")


@torch.no_grad()
def main() -> None:
    warnings.simplefilter("ignore")
    census: dict[str, set[str]] = defaultdict(set)
    for name in (*_VISION, *_SEGMENTATION, *_LANGUAGE, *_OF_THE_SEEDS):
        for model in _graphs(name):
            values = evaluate(model)
            for node in model.operators:
                found = traits(node, values) | set(filter(is_about_operands, facts(model, node, values)))
                census[node.family] |= found - {"large"}  # random weights give activations of no real size
    rows = (f" {json.dumps(family)}: {json.dumps(sorted(census[family]))}" for family in sorted(census))
    CENSUS.write_text("{\n" + ",\n".join(rows) + "\n}\n")
    print(f"{len(census)} families of operators")


if __name__ == "__main__":
    main()
