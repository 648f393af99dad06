"""Every MODEL form, as a subject with inputs."""

import contextlib
import pickle
import runpy
import sys
import zipfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from torch import Tensor, nn
from torch.export.passes import move_to_device_pass

from mutfuzz.dialects.onnx.graph import graph_inputs
from mutfuzz.dialects.subject import Subject
from mutfuzz.errors import MutfuzzError, brief, unknown
from mutfuzz.inputs import crashfile, files
from mutfuzz.inputs.data import read_inputs
from mutfuzz.inputs.source import ModelSource
from mutfuzz.model.literals import to_tensor

Declared = list[tuple[tuple[int | None, ...], torch.dtype]]  # per input; None is a symbolic size


def load(source: ModelSource, from_data: Callable[[Subject], tuple[Tensor, ...]] | None = None) -> Subject:
    """Inputs come from `--input`, the data, `--shape` or the file, whichever is there first."""
    subject = _pair(source.path, pickle.loads(source.live)) if source.live is not None else _open(source)
    if isinstance(subject.net, nn.Module):
        _prepare(subject, source.path)
    wanted = declared(subject)
    if source.input:
        names = [v.name for v in graph_inputs(subject.net)] if isinstance(subject.net, onnx.ModelProto) else []
        subject.inputs = conform(read_inputs(Path(source.input), names, source.trust_pickle), subject, source.input)
    elif from_data:
        subject.inputs = from_data(subject)
    elif source.shapes:
        dtypes = [dtype for _, dtype in wanted] + [weight_dtype(subject)] * len(source.shapes)
        subject.inputs = conform(_random(list(zip(source.shapes, dtypes, strict=False)), "--shape"), subject, "--shape")
    elif not subject.inputs:
        if not wanted or any(None in shape[1:] for shape, _ in wanted):
            raise MutfuzzError(
                f"{source.path}: the file does not give the size of its input; pass --shape (such as "
                "1,3,224,224), --input or --data"
            )
        subject.inputs = _random(wanted, source.path)
    return subject


def _random(wanted: Declared, label: str) -> tuple[Tensor, ...]:
    generator = torch.Generator().manual_seed(0)
    inputs = []
    for shape, dtype in wanted:
        sizes = [size or 1 for size in shape]
        files.check_shape(label, sizes)
        values = torch.randn(sizes, generator=generator)
        inputs.append((values if dtype.is_floating_point else values > 0).to(dtype))
    return tuple(inputs)


def declared(subject: Subject) -> Declared:
    """The inputs that the file itself asks for."""
    if not isinstance(subject.net, onnx.ModelProto):
        return [(tuple(x.shape), x.dtype) for x in subject.inputs]
    types = [value.type.tensor_type for value in graph_inputs(subject.net)]
    return [
        (
            tuple(dim.dim_value if dim.dim_value > 0 else None for dim in kind.shape.dim),
            to_tensor(np.zeros(0, onnx.helper.tensor_dtype_to_np_dtype(kind.elem_type))).dtype,
        )
        for kind in types
    ]


def weight_dtype(subject: Subject) -> torch.dtype:
    weights = subject.net.parameters() if isinstance(subject.net, nn.Module) else ()
    return next((w.dtype for w in weights if w.is_floating_point()), torch.float32)


def conform(inputs: Sequence[Tensor], subject: Subject, label: str) -> tuple[Tensor, ...]:
    """Give inputs the model's floating-point type, and refuse shapes that the file rules out."""
    wanted = declared(subject)
    if wanted and len(wanted) != len(inputs):
        raise MutfuzzError(f"{label}: {len(inputs)} inputs given, but the model takes {len(wanted)}")
    is_fixed = isinstance(subject.net, onnx.ModelProto | torch.fx.GraphModule)
    result = []
    for i, x in enumerate(inputs):
        shape, dtype = wanted[i] if wanted else ((), weight_dtype(subject))
        fits = len(shape) == x.dim() and all(want in (None, size) for want, size in zip(shape, x.shape, strict=True))
        if is_fixed and shape and not fits:
            raise MutfuzzError(f"{label}: wrong shape {tuple(x.shape)}; the model takes {shape}".replace("None", "any"))
        keep = not wanted and not x.is_floating_point() and x.dtype != torch.uint8
        result.append((x if keep else x.to(dtype)).contiguous())
    return tuple(result)


def _open(source: ModelSource) -> Subject:
    name, function = source.path, "build"
    if ":" in name and not Path(name).exists():
        name, function = name.rsplit(":", 1)
    path = Path(name)
    kind = files.sniff(path)
    try:
        if kind == "torch":
            return _from_pickle(path, files.load_pickle(path, source.trust_pickle))
        if kind == "torchscript":
            return _from_script(path)
        if kind == "pt2":
            return _from_program(path, source.trust_pickle)
        if kind == "other" and path.suffix == ".py":
            return _from_python(path, function)
        if kind == "other":
            return _from_onnx(path)
    except MutfuzzError:
        raise
    except Exception as error:
        raise MutfuzzError(f"{path}: cannot be loaded: {brief(error)}") from None
    raise MutfuzzError(f"{path}: this is a NumPy file, not a model; data goes after --data or --input")


def _from_script(path: Path) -> Subject:
    """A traced module keeps the shapes of its example. Reading them runs the model, which may fail."""
    wanted: Declared = []
    with contextlib.suppress(Exception):
        shaped = torch.jit.load(path, map_location="cpu", _restore_shapes=True)
        wanted = [(tuple(value.type().sizes()), value.type().dtype()) for value in list(shaped.graph.inputs())[1:]]
    return Subject(torch.jit.load(path, map_location="cpu"), _random(wanted, str(path)))


def _from_python(path: Path, function: str) -> Subject:
    sys.path.insert(0, str(path.resolve().parent))
    scope = runpy.run_path(str(path), run_name="mutfuzz_model")
    if not callable(scope.get(function)):
        names = [key for key, value in scope.items() if getattr(value, "__module__", "") == "mutfuzz_model"]
        raise MutfuzzError(f"{path}: {unknown('function', function, names)}")
    return _pair(f"{path}: {function}()", scope[function]())


def _pair(label: str, pair: Any) -> Subject:
    net, inputs = pair if isinstance(pair, tuple | list) and len(pair) == 2 else (pair, ())
    if isinstance(net, onnx.ModelProto) and isinstance(inputs, dict):
        missing = [value.name for value in graph_inputs(net) if value.name not in inputs]
        if missing:
            raise MutfuzzError(f"{label} gives no array for the input {missing[0]!r}")
        inputs = [inputs[value.name] for value in graph_inputs(net)]
    inputs = inputs if isinstance(inputs, tuple | list) else (inputs,)
    is_data = all(isinstance(x, Tensor | np.ndarray | np.generic) for x in inputs)
    if not isinstance(net, nn.Module | onnx.ModelProto) or not is_data:
        raise MutfuzzError(f"{label} must give (module, tensors) or (onnx.ModelProto, {{name: array}})")
    return Subject(net, tuple(x.detach().cpu() if isinstance(x, Tensor) else to_tensor(x) for x in inputs))


def _from_pickle(path: Path, content: Any) -> Subject:
    if isinstance(content, dict) and content.get("format") == crashfile.FORMAT:
        files.check_nodes(path, len(content.get("nodes", ())))
        crash = crashfile.from_document(content)
        for tensor in crash.model.tensors():
            files.check_shape(path, tensor.shape)
        subject = Subject.of(crash.model)
        subject.config, subject.history = crash.config, crash.history
        return subject
    if isinstance(content, dict):
        modules = [value for value in content.values() if isinstance(value, nn.Module)]
        if len(modules) == 1:
            return Subject(modules[0], ())
        raise MutfuzzError(
            f"{path}: this is a state_dict or checkpoint: weights without the model. Save the module itself, "
            "or pass a file.py whose build() loads these weights and returns (module, inputs)"
        )
    if isinstance(content, Tensor):
        raise MutfuzzError(f"{path}: this is a tensor, not a model; data goes after --data or --input")
    return _pair(f"{path}: the pickle", content)


def _from_program(path: Path, trust: bool) -> Subject:
    """`torch.export.load` unpickles some entries without restriction, so they are vetted first."""
    with zipfile.ZipFile(path) as archive:
        for name in () if trust else archive.namelist():
            is_config = name.endswith("_config.json") and b'"use_pickle":true' in b"".join(archive.read(name).split())
            is_unsafe = is_config or "/aotinductor/" in name
            if name.endswith((".pt", ".pkl")) and archive.getinfo(name).file_size:
                try:
                    with archive.open(name) as entry:
                        torch.load(entry, map_location="cpu", weights_only=True)
                except pickle.UnpicklingError:
                    is_unsafe = True
            if is_unsafe:
                raise MutfuzzError(f"{path}: {name} holds pickled code; if you trust the file, pass --trust-pickle")
    with path.open("rb") as file:
        program = move_to_device_pass(torch.export.load(file), "cpu")
    files.check_nodes(path, len(program.graph.nodes))
    return _pair(str(path), (program.module(), program.example_inputs[0] if program.example_inputs else ()))


def _from_onnx(path: Path) -> Subject:
    try:
        proto = onnx.load(path, format="protobuf", load_external_data=False)
    except Exception:
        proto = onnx.ModelProto()
    if not proto.graph.output or not proto.opset_import:
        raise MutfuzzError(
            f"{path}: truncated, or not a model: expected a crash.pt, a pickled module, a TorchScript archive, "
            "a .pt2, an ONNX file or a file.py"
        )
    files.check_nodes(path, len(proto.graph.node))
    for tensor in proto.graph.initializer:
        files.check_shape(path, tensor.dims)
    stored = (entry for tensor in proto.graph.initializer for entry in tensor.external_data if entry.key == "length")
    if sum(int(entry.value) for entry in stored) > files.MAX_ONNX_BYTES:
        raise MutfuzzError(f"{path}: its weights are past the limit of {files.MAX_ONNX_BYTES >> 30} GB for ONNX")
    for value in graph_inputs(proto):
        if value.type.tensor_type.elem_type in (onnx.TensorProto.UNDEFINED, onnx.TensorProto.STRING):
            raise MutfuzzError(f"{path}: its input {value.name!r} is not a tensor of numbers")
    try:
        onnx.load_external_data_for_model(proto, str(path.parent))
    except Exception as error:
        raise MutfuzzError(f"{path}: its external data cannot be read: {brief(error)}") from None
    return Subject(proto, ())


def _prepare(subject: Subject, label: str) -> None:
    assert isinstance(subject.net, nn.Module)
    while isinstance(subject.net, nn.DataParallel | nn.parallel.DistributedDataParallel):
        subject.notes.append(f"The model was wrapped in {type(subject.net).__name__}; the module inside was tested.")
        subject.net = subject.net.module
    modules = list(subject.net.modules())
    files.check_nodes(label, len(modules))
    if any(getattr(module, "training", False) for module in modules):
        try:
            subject.net.eval()
        except NotImplementedError:  # an exported program's mode is fixed in its graph
            return
        subject.notes.append("The model was in training mode; it was switched to eval mode.")
    for module in modules:
        if hasattr(module, "disable_observer"):  # else fake quantization recalibrates on every call
            module.disable_observer()  # type: ignore[operator]
    subject.net.cpu()
