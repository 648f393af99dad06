"""What flows through a graph: tensors, and containers of them."""

from typing import Any

import numpy as np
from torch import Tensor

from mutfuzz.model.graph import PICK, Model, Node, Values, leaves, map_leaves
from mutfuzz.model.literals import to_tensor


def snapshot(value: Any) -> Any:
    return map_leaves(value, lambda leaf: leaf.clone() if isinstance(leaf, Tensor) else leaf)


def picks_from_a_tensor(model: Model, values: Values) -> bool:
    """An edit took away the operator with several results, so its pick would index a tensor and count as nothing."""
    return any(node.op == PICK and isinstance(values[node.operands[0]], Tensor) for node in model.nodes)


def tensors_in(value: Any) -> list[Tensor]:
    return [leaf for leaf in leaves(value) if isinstance(leaf, Tensor)]


def as_tensors(inputs: object) -> tuple[Tensor, ...] | None:
    """A user's tensors or arrays, or a single one; None if they are anything else."""
    items = inputs if isinstance(inputs, tuple | list) else (inputs,)
    if not all(isinstance(x, Tensor | np.ndarray | np.generic) for x in items):
        return None
    return tuple(x.detach().cpu() if isinstance(x, Tensor) else to_tensor(x) for x in items)


def has_nan(value: Any) -> bool:
    return any(bool(tensor.double().isnan().any()) for tensor in tensors_in(value))


def first_nan(model: Model, values: Values) -> Node | None:
    return next((node for node in model.operators if has_nan(values[node.name])), None)


def returns_containers(model: Model, values: Values) -> bool:
    return not all(isinstance(values[name], Tensor) for name in model.outputs)
