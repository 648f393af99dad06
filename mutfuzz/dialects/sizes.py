"""Changing a model's sizes."""

from collections.abc import Callable
from dataclasses import replace

import torch
from torch import Tensor

from mutfuzz.dialects.any import dialect_of, refit
from mutfuzz.model.edit import map_tensors, resized, with_inputs
from mutfuzz.model.graph import Model, Node

_WIDTHS = ("out_channels", "out_features", "hidden_size", "embedding_dim", "dim_feedforward")
_ROOMY = 9


def with_sizes(model: Model, size: Callable[[int, int], int]) -> Model:
    """Give each axis of the inputs the length `size(axis, length)`, and fit the layers to that.

    Constants follow where one of their lengths is an input's that changed. Raises if PyTorch rejects
    the result; a model without layers is not run.
    """
    changes = {n: size(axis, n) for x in model.inputs.values() for axis, n in enumerate(x.shape) if size(axis, n) != n}

    def follow(tensor: Tensor) -> Tensor:
        is_sizes = dialect_of(model).is_size(tensor)
        return tensor if is_sizes else resized(tensor, [changes.get(n, n) for n in tensor.shape])

    inputs = {name: resized(x, [size(*pair) for pair in enumerate(x.shape)]) for name, x in model.inputs.items()}
    return refit(replace(with_inputs(model, inputs), constants={k: follow(v) for k, v in model.constants.items()}))


def with_room(model: Model) -> Model:
    """With spatial axes on which any usual window fits, even without its padding."""
    return with_sizes(model, lambda axis, length: max(length, _ROOMY) if axis > 1 else length)


def capped(model: Model, most: int) -> Model:
    """No input axis, constant axis or layer width longer than `most`."""

    def cap(tensors: dict[str, Tensor]) -> dict[str, Tensor]:
        return {name: resized(t, [min(n, most) for n in t.shape]) for name, t in tensors.items()}

    nodes = []
    for node in model.nodes:
        wide = [key for key in _WIDTHS if node.is_layer and node.kwargs.get(key, 0) > most]
        groups = node.kwargs.get("groups", 1)
        narrow = {key: max(most // groups, 1) * groups for key in wide}
        nodes.append(replace(node, kwargs=node.kwargs | narrow) if wide else node)
    changed = {new.name for new, old in zip(nodes, model.nodes, strict=True) if new is not old}
    model = with_inputs(model, cap(model.inputs))
    return refit(replace(model, constants=cap(model.constants), nodes=tuple(nodes)), changed)


def capped_with_indices(model: Model, most: int) -> Model:
    """Also the tables that integers look up, such as a vocabulary, and those integers with them."""

    def wrapped(tensor: Tensor) -> Tensor:
        return tensor.where(tensor < most, tensor % most) if tensor.dtype in (torch.int64, torch.int32) else tensor

    def shorter(node: Node) -> Node:
        if node.kwargs.get("num_embeddings", 0) <= most:
            return node
        state = {key: table[:most] for key, table in node.state.items()}
        return replace(node, kwargs=node.kwargs | {"num_embeddings": most}, state=state)

    return capped(map_tensors(replace(model, nodes=tuple(map(shorter, model.nodes))), wrapped), most)
