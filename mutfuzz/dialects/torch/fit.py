"""Fitting layers to the values that reach them: sizes, weights and normalization statistics."""

from collections.abc import Collection
from dataclasses import replace

import torch
from torch import Tensor

from mutfuzz.dialects.torch import ops
from mutfuzz.dialects.torch.catalog import SPECS
from mutfuzz.dialects.torch.execute import apply, construct
from mutfuzz.model.edit import resized, substitute
from mutfuzz.model.graph import Model, Node, Values
from mutfuzz.model.values import snapshot
from mutfuzz.support.errors import rejecting

_SMALLEST_VARIANCE = 0.01  # of a channel, as a share of the layer's: dead channels must not amplify noise


@rejecting()
def fit(node: Node, x: Tensor, *, force: bool = False) -> Node:
    """The layer sized for the input `x`, keeping as much of its weights as still applies.

    `force` says that the arguments changed, so that the weights need a look even if the sizes are right.
    """
    if not node.is_layer:
        return node
    fitted = {key: rule(tuple(x.shape), node.kwargs) for key, rule in SPECS[node.op][0].fitted.items()}
    kwargs = ops.without_defaults(node.op, {**node.kwargs, **fitted})
    dtype = x.dtype if x.is_floating_point() else None
    same_dtype = all(t.dtype == dtype for t in node.state.values() if dtype and t.is_floating_point())
    if kwargs == node.kwargs and same_dtype and not force:
        return node
    node = replace(node, kwargs=kwargs)
    state = {}
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        fresh = construct(node).state_dict()
    for key, initial in fresh.items():
        old = node.state.get(key)
        tensor = resized(old, initial.shape) if old is not None and old.dim() == initial.dim() else initial
        state[key] = tensor.to(dtype) if dtype and tensor.is_floating_point() else tensor
    return replace(node, state=state)


def refit(model: Model, changed: Collection[str] = ()) -> Model:
    """Fit every layer after the inputs, or the arguments of the nodes in `changed`, were edited."""
    if not any(node.is_layer for node in model.nodes):
        return model
    values: Values = snapshot({**model.inputs, **model.constants})
    for node in model.nodes:
        if node.is_layer:
            node = fit(node, values[node.operands[0]], force=node.name in changed)
            model = substitute(model, node)
        values[node.name] = apply(node, values)
    return model


@rejecting()
def calibrate(node: Node, x: Tensor) -> Node:
    """Keep the signal alive: statistics measured on `x`, and affine weights that are not all alike.

    An untrained network's output hardly depends on its input, and all-ones weights hide layout defects.
    Draws from PyTorch's global generator.
    """
    state = dict(node.state)
    if "running_mean" in state:
        channels = x.transpose(0, 1).flatten(1).float()
        whole = channels.var(correction=0) + 1e-6
        variance = channels.var(1, correction=0).clamp_min(_SMALLEST_VARIANCE * whole)
        mean = channels.mean(1)
        if channels.shape[1] < 8:  # too few samples: subtracting their own mean would leave nothing
            mean, variance = channels.mean().expand_as(mean), whole.expand_as(mean)
        state["running_mean"] = mean.to(x.dtype).clone()
        state["running_var"] = variance.to(x.dtype).clamp_min(1e-4)
    for key, tensor in node.state.items():
        if key.endswith(("weight", "bias")) and bool((tensor == tensor.flatten()[0]).all()):
            spread = torch.rand(tensor.shape) - 0.5
            state[key] = (tensor * (1 + spread) if tensor.flatten()[0] else spread / 2).to(tensor.dtype)
    return replace(node, state=state) if state else node
