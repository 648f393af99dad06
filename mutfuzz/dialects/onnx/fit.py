"""Fitting a node's weights to the value that reaches it, and measuring its statistics again."""

from collections.abc import Collection, Mapping
from dataclasses import replace

from torch import Tensor

from mutfuzz.dialects.onnx.graph import apply
from mutfuzz.dialects.onnx.runs import Plain
from mutfuzz.model.edit import consumers, resized
from mutfuzz.model.graph import Model, Node, Values
from mutfuzz.support.errors import rejecting

_PER_CHANNEL = ("BatchNormalization", "InstanceNormalization")
FITTED = ("Conv", "Gemm", "MatMul", "LayerNormalization", *_PER_CHANNEL)


@rejecting()
def refit(model: Model) -> Model:
    """After the inputs' sizes have changed. A weight that several nodes read is left as it is."""
    values: Values = {**model.inputs, **model.constants}
    weights = {name for name, readers in consumers(model).items() if name in model.constants and len(readers) == 1}
    kernel, nodes = Plain(tuple(model.opsets.items()), arbitrates=False), []
    for node in model.nodes:
        node, changes = fit(node, values, weights)
        values |= {node.args[position].name: tensor for position, tensor in changes.items()}
        values[node.name] = apply(node, values, kernel)
        nodes.append(node)
    return replace(model, nodes=tuple(nodes), constants={name: values[name] for name in model.constants})


def fit(node: Node, values: Values, weights: Collection[str]) -> tuple[Node, dict[int, Tensor]]:
    """The node, and by position the new values of those operands that are `weights` and had to change."""
    x = values[node.operands[0]] if node.label in FITTED else None
    if not isinstance(x, Tensor) or x.dim() < 2:
        return node, {}
    own = {i: values[arg.name] for i, arg in enumerate(node.args) if i and arg and arg.name in weights}
    shapes: dict[int, tuple[int, ...]] = {}
    if node.label in _PER_CHANNEL:
        shapes = dict.fromkeys(own, (x.shape[1],))
    elif node.label == "LayerNormalization" and node.kwargs.get("axis", -1) == -1:
        shapes = {i: (x.shape[-1],) for i, weight in own.items() if weight.numel() > 1}
    elif node.label == "Conv" and 1 in own:
        node, shapes = _fitted_convolution(node, x.shape[1], own)
    elif node.label in ("Gemm", "MatMul") and 1 in own and own[1].dim() == 2:
        inner = x.shape[0 if node.kwargs.get("transA") else -1]
        shapes = {1: (len(own[1]), inner) if node.kwargs.get("transB") else (inner, own[1].shape[1])}
    misfits = {i: shape for i, shape in shapes.items() if own[i].dim() == len(shape) and own[i].shape != shape}
    return node, {i: resized(own[i], shape) for i, shape in misfits.items()}


def _fitted_convolution(
    node: Node, channels: int, own: Mapping[int, Tensor]
) -> tuple[Node, dict[int, tuple[int, ...]]]:
    width, each, *kernel = own[1].shape
    groups = node.kwargs.get("group", 1)
    if each * groups != channels or width % groups:
        is_depthwise = groups > 1 and each == 1
        groups, width = (channels, channels) if is_depthwise else (1, width)
        node = replace(node, kwargs=node.kwargs | {"group": groups}) if "group" in node.kwargs else node
    shapes = {1: (width, channels // groups, *node.kwargs.get("kernel_shape", kernel)), 2: (width,)}
    return node, {i: shapes[i] for i in own}


def statistics(node: Node, values: Values, weights: Collection[str]) -> dict[int, Tensor]:
    """A batch norm's mean and variance as they are now, by position."""
    if node.label != "BatchNormalization" or not all(name in weights for name in node.operands[3:]):
        return {}
    rows = values[node.operands[0]].double().transpose(0, 1).flatten(1)
    if rows.shape[1] < 2:
        return {}
    dtype = values[node.operands[3]].dtype
    return {3: rows.mean(1).to(dtype), 4: (rows.var(1) + 0.01).to(dtype)}
