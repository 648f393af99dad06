"""The lines of a script that export a model, as `exporters` does."""

from mutfuzz.dialects.any import dialect_of, evaluate
from mutfuzz.dialects.axes import Axes
from mutfuzz.dialects.base import Prologue
from mutfuzz.model.config import MODULE_ROUTE, SCRIPT_ROUTE, Config
from mutfuzz.model.graph import Model
from mutfuzz.model.literals import conversion_source
from mutfuzz.model.text import tuple_source

_TRACE = "torch.fx.symbolic_trace(model)"
# What holds the exported graph after `export`, by frontend.
GRAPHS = {"export": "program", "onnx": "proto", "fx": _TRACE, MODULE_ROUTE: "model", SCRIPT_ROUTE: "Module"}


def export(model: Model, prologue: Prologue, config: Config, axes: Axes) -> list[str]:
    if (lines := dialect_of(model).original_lines(model, axes)) is not None:
        return lines
    inputs = tuple_source(prologue.tensors)
    if config.route in ("fx", MODULE_ROUTE):
        return []
    if config.route == "onnx":
        return _traced_to_onnx(inputs, config, axes)
    lines = []
    if config.route == "torchscript":
        lines = [
            "file = io.BytesIO()",
            f"torch.jit.save(torch.jit.trace(model, {inputs}), file)",
            f"model = TS2EPConverter(torch.jit.load(io.BytesIO(file.getvalue())), {inputs}).convert().module()",
        ]
    shapes = tuple_source([f"dict.fromkeys({list(free)}, torch.export.Dim.AUTO)" for free in axes])
    symbolic = f", dynamic_shapes={shapes}" if config.dynamic else ""
    lines.append(f"program = torch.export.export(model, {inputs}{symbolic})")
    if config.route == "onnx-dynamo":
        lines.append(f"proto = torch.onnx.export(program, opset_version={config.opset}, verbose=False).model_proto")
    return lines


def _traced_to_onnx(inputs: str, config: Config, axes: Axes) -> list[str]:
    options = ["dynamo=False", f"opset_version={config.opset}"]
    if not config.fold:
        options.append("do_constant_folding=False")
    if config.dynamic:
        named = {f"x{i}": free for i, free in enumerate(axes)}
        options += [f"input_names={list(named)}", f"dynamic_axes={named}"]
    return [
        "file = io.BytesIO()",
        f"torch.onnx.export(model, {inputs}, file, {', '.join(options)})",
        "proto = onnx.load_from_string(file.getvalue())",
    ]


def run_exported(model: Model, prologue: Prologue, config: Config, used: tuple[int, ...]) -> list[str]:
    """Lines that leave in `actual` what the exported graph computes without any compiler."""
    if config.frontend != "onnx":
        decomposed = ".run_decompositions()" if config.decompose else ""
        module = _TRACE if config.route == "fx" else f"program{decomposed}.module()"
        return [f"actual = {module}({', '.join(prologue.tensors)})"]
    arrays = tuple_source([prologue.arrays[i] for i in used])
    only = "[0]" if len(model.outputs) == 1 else ""
    values = evaluate(model)
    tensor = conversion_source("y", [values[name] for name in model.outputs])
    return [
        "session = onnxruntime.InferenceSession(proto.SerializeToString())",
        f"feed = {{i.name: x for i, x in zip(session.get_inputs(), {arrays}, strict=True)}}",
        f"actual = [{tensor} for y in session.run(None, feed)]{only}",
    ]
