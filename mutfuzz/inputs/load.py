"""Every MODEL form, as a subject with inputs."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from mutfuzz.dialects import registry
from mutfuzz.dialects.any import adopt, read, subject_of
from mutfuzz.dialects.base import Declared, Subject
from mutfuzz.dialects.onnx import file as onnx_file
from mutfuzz.inputs import crashfile, files, pretrained, usercode
from mutfuzz.inputs.data import read_inputs
from mutfuzz.inputs.program import load_program
from mutfuzz.inputs.source import ModelSource, file_and_function
from mutfuzz.model.limits import check_nodes, check_shape
from mutfuzz.model.memory import like
from mutfuzz.support.errors import MutfuzzError, brief
from mutfuzz.support.log import dropping

_BUILD = "build"


def load(source: ModelSource, from_data: Callable[[Subject], tuple[Tensor, ...] | None] | None = None) -> Subject:
    """Inputs come from `--input`, the data, `--shape` or the file, whichever is there first."""
    subject = adopt(files.from_the_caller(source.live), source.path) if source.live is not None else _open(source)
    subject.prepare(source.path)
    wanted = subject.declared
    if source.input:
        names = subject.input_names
        stored = read_inputs(Path(source.input), names, source.trust_pickle)
        subject.inputs = like(conform(stored, subject, source.input), stored)
    elif from_data and (given := from_data(subject)) is not None:
        subject.inputs = given
    elif source.shapes:
        dtypes = [dtype for _, dtype in wanted] + [subject.float_type] * len(source.shapes)
        subject.inputs = conform(
            random_inputs(list(zip(source.shapes, dtypes, strict=False)), "--shape"), subject, "--shape"
        )
    elif not subject.inputs and subject.input_count:
        if not wanted or any(None in shape[1:] for shape, _ in wanted):
            raise MutfuzzError(
                f"{source.path}: the file does not give the size of its input; pass --shape (such as "
                "1,3,224,224), --input or --data"
            )
        subject.inputs = random_inputs(wanted, source.path)
    subject.settle()
    return subject


def random_inputs(wanted: Declared, label: str) -> tuple[Tensor, ...]:
    generator = torch.Generator().manual_seed(0)
    inputs = []
    for shape, dtype in wanted:
        sizes = [1 if size is None else size for size in shape]
        check_shape(label, sizes)
        values = torch.randn(sizes, generator=generator)
        inputs.append((values if dtype.is_floating_point else values > 0).to(dtype))
    return tuple(inputs)


def conform(inputs: Sequence[Tensor], subject: Subject, label: str) -> tuple[Tensor, ...]:
    """Give inputs the model's floating-point type, and refuse shapes that the file rules out."""
    wanted = subject.declared
    if wanted and len(wanted) != len(inputs):
        raise MutfuzzError(f"{label}: {len(inputs)} inputs given, but the model takes {len(wanted)}")
    result = []
    for i, x in enumerate(inputs):
        shape, dtype = wanted[i] if wanted else ((), subject.float_type)
        fits = len(shape) == x.dim() and all(want in (None, size) for want, size in zip(shape, x.shape, strict=True))
        if subject.has_fixed_shapes and shape and not fits:
            raise MutfuzzError(f"{label}: wrong shape {tuple(x.shape)}; the model takes {shape}".replace("None", "any"))
        keep = not wanted and not x.is_floating_point() and x.dtype != torch.uint8
        result.append((x if keep else x.to(dtype)).contiguous())
    return tuple(result)


def _open(source: ModelSource) -> Subject:
    path, function = file_and_function(source.path, _BUILD)
    kind = "folder" if path.is_dir() else files.sniff(path)
    try:
        if kind == "folder":
            return adopt(pretrained.read(path), str(path))
        if kind == "torch":
            return _from_pickle(path, files.load_pickle(path, source.trust_pickle))
        if kind == "torchscript":
            return _from_script(path)
        if kind == "pt2":
            return _from_program(path, source.trust_pickle)
        if kind == "other" and (subject := read(path)):
            return subject
        if kind == "other" and path.suffix == ".py":
            return _from_python(path, function)
        if kind == "other":  # ONNX has no signature to know it by, and its files go by many names
            return onnx_file.read(path)
    except MutfuzzError:
        raise
    except Exception as error:
        raise MutfuzzError(f"{path}: cannot be loaded: {brief(error)}") from error
    raise MutfuzzError(f"{path}: this is a NumPy file, not a model; data goes after --data or --input")


def _from_script(path: Path) -> Subject:
    """A traced module keeps the shapes of its example. Reading them runs the model, which may fail."""
    wanted: Declared = []
    with dropping(f"{path} keeps no shapes", RuntimeError, TypeError, AttributeError):
        shaped = torch.jit.load(path, map_location="cpu", _restore_shapes=True)
        wanted = [(tuple(value.type().sizes()), value.type().dtype()) for value in list(shaped.graph.inputs())[1:]]
    return adopt((torch.jit.load(path, map_location="cpu"), random_inputs(wanted, str(path))), str(path))


def _from_python(path: Path, name: str) -> Subject:
    """`name` is that of a function which builds the model, or of the model itself."""
    scope, dialects = usercode.names_in(path), registry.available().values()
    models = {key: value for key, value in scope.items() if any(dialect.takes(value) for dialect in dialects)}
    if name in models:
        return adopt(models[name], f"{path}: {name}")
    if models and name == _BUILD and name not in scope:
        if len(set(map(id, models.values()))) > 1:
            raise MutfuzzError(
                f"{path}: it defines {' and '.join(models)}; say which, as in {path}:{next(iter(models))}"
            )
        return adopt(next(iter(models.values())), str(path))
    build = usercode.function_in(scope, path, name)
    with usercode.running(path):
        return adopt(build(), f"{path}: {name}()")


def _from_pickle(path: Path, content: Any) -> Subject:
    if isinstance(content, dict) and content.get("format") == crashfile.FORMAT:
        check_nodes(path, len(content.get("nodes", ())))
        crash = crashfile.from_document(content)
        for tensor in crash.model.tensors():
            check_shape(path, tensor.shape)
        subject = subject_of(crash.model)
        subject.config, subject.history = crash.config, crash.history
        return subject
    if isinstance(content, dict):
        modules = [value for value in content.values() if isinstance(value, nn.Module)]
        if len(modules) == 1:
            return adopt(modules[0], str(path))
        raise MutfuzzError(
            f"{path}: this is a state_dict or checkpoint: weights without the model. Save the module itself, "
            "or pass a file.py whose build() loads these weights and returns (module, inputs)"
        )
    if isinstance(content, Tensor):
        raise MutfuzzError(f"{path}: this is a tensor, not a model; data goes after --data or --input")
    return adopt(content, f"{path}: the pickle")


def _from_program(path: Path, trust: bool) -> Subject:
    return adopt(load_program(path, trust), str(path))
