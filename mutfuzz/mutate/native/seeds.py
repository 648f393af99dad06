"""ONNX seeds made of PyTorch's: exported, statically quantized, or laid out as Keras converters do it."""

import logging
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import onnx
import torch

from mutfuzz.dialects.any import evaluate, subject_of
from mutfuzz.dialects.onnx.graph import feed, from_onnx
from mutfuzz.model.config import Config
from mutfuzz.model.edit import prune
from mutfuzz.model.graph import Model, Node, Ref
from mutfuzz.routes.exporters import export
from mutfuzz.support.errors import Rejected, rejecting

_CONVERTERS_OPSET = 13  # what quantizers and Keras converters mostly write
_CALIBRATION_SAMPLES = 4
_WINDOWS = ("Conv", "MaxPool", "AveragePool")
_IN_ANY_LAYOUT = ("Add", "Clip", "HardSigmoid", "Identity", "Mul", "Relu", "Sigmoid")
_TO_FIRST, _TO_LAST = [0, 3, 1, 2], [0, 2, 3, 1]


def is_native(model: Model) -> bool:
    return model.dialect == "onnx"


@rejecting()
def exported(model: Model, opset: int = Config.opset.default, *, fold: bool = True) -> Model:
    graph = export(subject_of(model), Config("onnx", opset=opset, fold=fold))
    result = graph.lowered()
    if graph.flaw() or not (result and result.inputs and result.nodes):
        raise Rejected("the exporter leaves no valid graph")
    return result


def converted(model: Model, form: str) -> Model:
    if form == "keras":
        return _channels_last(exported(model, _CONVERTERS_OPSET))
    return _quantized(model, is_qdq=form == "qdq")


class _Samples:
    """A calibration data reader: the seed's input, and others like it."""

    def __init__(self, proto: onnx.ModelProto, inputs: list[torch.Tensor]) -> None:
        def varied(shift: int) -> list[torch.Tensor]:
            return [x.roll(shift * 17) for x in inputs]

        self._feeds: Iterator[dict[str, Any]] = (feed(proto, varied(i)) for i in range(_CALIBRATION_SAMPLES))

    def get_next(self) -> dict[str, Any] | None:
        return next(self._feeds, None)


def _quantized(model: Model, *, is_qdq: bool) -> Model:
    """By ONNX Runtime's own quantizer, with the types that it recommends for each form."""
    from onnxruntime.quantization import QuantFormat, QuantType, quantize_static

    graph = export(subject_of(model), Config("onnx", opset=_CONVERTERS_OPSET))
    inputs, quiet = graph.select(graph.inputs), logging.root.manager.disable
    with tempfile.TemporaryDirectory() as folder:
        before, after = Path(folder, "float.onnx"), Path(folder, "quantized.onnx")
        onnx.save(graph.graph, before)
        logging.disable(max(quiet, logging.WARNING))  # it advises on every model
        try:
            quantize_static(
                before,
                after,
                _Samples(graph.graph, inputs),
                QuantFormat.QDQ if is_qdq else QuantFormat.QOperator,
                per_channel=True,
                activation_type=QuantType.QInt8 if is_qdq else QuantType.QUInt8,
            )
        finally:
            logging.disable(quiet)
        result = from_onnx(onnx.load(after), inputs)
    used = {"", *(node.kwargs.get("_domain") for node in result.nodes)}
    return replace(result, opsets={domain: version for domain, version in result.opsets.items() if domain in used})


def _channels_last(model: Model) -> Model:
    """Images are NHWC from the input on, and transposed around each window, whose padding is `SAME`."""
    values, nodes = evaluate(model), list[Node]()
    last = {name for name, x in model.inputs.items() if x.dim() == 4}  # the values that are NHWC now

    def transposed(name: str, source: str, order: list[int]) -> str:
        nodes.append(Node(name, "onnx.Transpose", (Ref(source),), {"perm": order}))
        return name

    for node in model.nodes:
        images = [name for name in dict.fromkeys(node.operands) if name in last]
        is_free = all(name in last or values[name].numel() == 1 for name in node.operands)
        if images and node.label == "GlobalAveragePool":
            node = Node(node.name, "onnx.ReduceMean", node.args, {"axes": [1, 2]})
        elif images and not (node.label in _IN_ANY_LAYOUT and is_free):
            first = {name: transposed(f"{node.name}/{name}/nchw", name, _TO_FIRST) for name in images}
            node = _padded_alike(node.rewired(first))
            if getattr(values[node.name], "ndim", 0) != 4:
                images = []
            else:
                nodes.append(replace(node, name=f"{node.name}/nchw"))
                last.add(transposed(node.name, nodes[-1].name, _TO_LAST))
                continue
        nodes.append(node)
        last.update([node.name] if images else [])
    inputs = {name: x.permute(_TO_LAST).contiguous() if name in last else x for name, x in model.inputs.items()}
    return prune(replace(model, inputs=inputs, nodes=tuple(nodes)))


def _padded_alike(node: Node) -> Node:
    """Half an odd kernel on each side gives the sizes that `SAME` does."""
    kernel, is_plain = node.kwargs.get("kernel_shape", []), set(node.kwargs.get("dilations", [1])) == {1}
    is_half = all(size % 2 for size in kernel) and node.kwargs.get("pads") == [size // 2 for size in kernel] * 2
    if node.label not in _WINDOWS or not (is_plain and is_half) or node.kwargs.get("ceil_mode"):
        return node
    return replace(
        node, kwargs={key: v for key, v in node.kwargs.items() if key != "pads"} | {"auto_pad": "SAME_UPPER"}
    )
