"""Running a graph in PyTorch, one node at a time or as a module."""

import contextlib
import math
import weakref
from typing import Any
from unittest import mock

import torch
import torch.nn.functional as F
from torch import nn

from mutfuzz.dialects.torch import ops
from mutfuzz.dialects.torch.branches import COND
from mutfuzz.dialects.torch.render import Source
from mutfuzz.model.graph import PICK, Model, Node, Ref, Symbol, Values, map_leaves
from mutfuzz.model.memory import copies, overlap, overlaps_itself
from mutfuzz.model.values import snapshot, tensors_in
from mutfuzz.model.writes import state
from mutfuzz.support.errors import rejecting

_LAYERS: weakref.WeakKeyDictionary[Node, nn.Module] = weakref.WeakKeyDictionary()
_WORTH_SHARING = 20_000  # above this many weights, skip a layer's initialization and the copy


@rejecting()
def construct(node: Node) -> nn.Module:
    """The node's layer as its constructor leaves it."""
    layer: nn.Module = ops.resolve(node.op)(**node.kwargs)
    return layer.eval()


@rejecting()
def layer_of(node: Node) -> nn.Module:
    """The node's layer with the node's weights, which it may share: do not write to them."""
    if node not in _LAYERS:
        share = sum(tensor.numel() for tensor in node.state.values()) > _WORTH_SHARING
        with torch.device("meta") if share else contextlib.nullcontext():
            layer = construct(node)
        state = node.state if share else {key: tensor.clone() for key, tensor in node.state.items()}
        layer.load_state_dict(state, assign=True)
        _LAYERS[node] = layer
    return _LAYERS[node]


@rejecting()
@torch.no_grad()
def apply(node: Node, values: Values) -> Any:
    """One node's result: a tensor, or a flat or nested tuple of them."""

    def fill(leaf: Any) -> Any:
        if isinstance(leaf, Ref):
            return values[leaf.name]
        return getattr(torch, leaf.name) if isinstance(leaf, Symbol) else leaf

    args = map_leaves(node.args, fill)
    if node.op == PICK:
        return args[0][args[1]]
    if node.op == COND:
        condition, if_true, if_false, operands = args
        branch = if_true if condition else if_false
        inner = dict(zip(branch.parameters, operands, strict=True))
        for step in branch.nodes:
            inner[step.name] = apply(step, inner)
        return tuple(inner[name] for name in branch.outputs)
    if node.is_layer:
        return layer_of(node)(*args)
    return ops.resolve(node.op)(*args, **map_leaves(node.kwargs, fill))


def _writable(model: Model) -> Values:
    return dict(zip(model.inputs, copies(list(model.inputs.values())), strict=True)) | dict(snapshot(model.constants))


def evaluate(model: Model) -> Values:
    """Every value as it was when produced, before any in-place operator wrote to it."""
    seen: Values = {**model.inputs, **model.constants}
    in_place = any(node.in_place for node in model.nodes)
    live: Values = _writable(model) if in_place else seen
    for node in model.nodes:
        live[node.name] = apply(node, live)
        seen[node.name] = snapshot(live[node.name]) if in_place else live[node.name]
    return seen


def writes_to_inputs(model: Model) -> bool:
    """Or to its constants."""
    if not any(node.in_place for node in model.nodes):
        return False
    live = _writable(model)
    versions = [(tensor, tensor._version) for tensor in live.values()]
    for node in model.nodes:
        live[node.name] = apply(node, live)
    return any(tensor._version != version for tensor, version in versions)


def has_racing_writes(model: Model) -> bool:
    """Whether an operator writes to a place twice, or to one that it has yet to read. The order is then anyone's."""
    if not any(node.in_place for node in model.nodes):
        return False
    live = _writable(model)
    for node in model.nodes:
        if node.in_place:
            target, *others = tensors_in([live[name] for name in node.operands])
            if overlaps_itself(target) or any(x is not target and overlap(x, target) for x in others):
                return True
        live[node.name] = apply(node, live)
    return False


@rejecting()
def build(model: Model) -> nn.Module:
    """The module whose `forward` is the very text that a repro shows."""
    source = Source(model)
    scope: dict[str, Any] = {"torch": torch, "F": F, "math": math}
    exec("\n".join(source.forward()), scope)  # rendering validates every name and quotes every value
    module: nn.Module = type("Model", (nn.Module,), {"forward": scope["forward"]})()
    for node in model.nodes:
        if node.is_layer:
            module.add_module(source.names[node.name], layer_of(node))
    written = state(model)
    for name, tensor in model.constants.items():
        if tensor.is_floating_point() and name not in written:
            module.register_parameter(source.names[name], nn.Parameter(tensor))
        else:
            module.register_buffer(source.names[name], tensor)
    return module.eval()


def plain_branches() -> contextlib.AbstractContextManager[Any]:
    """Even outside an export, `torch.cond` compiles both of its branches on every call. This just takes one."""

    def cond(pred: Any, true_fn: Any, false_fn: Any, operands: Any = ()) -> Any:
        return true_fn(*operands) if pred else false_fn(*operands)

    return mock.patch.object(torch, "cond", cond)
