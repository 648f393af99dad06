"""Whether calling a module changes it, as it does a cache or a streaming model."""

import copy
from collections import deque
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor, fx, nn

from mutfuzz.dialects.torch.execute import plain_branches
from mutfuzz.model.graph import leaves
from mutfuzz.model.memory import are_identical, copies
from mutfuzz.support.errors import Rejected, rejecting
from mutfuzz.support.log import dropping

_TRACED = (fx.GraphModule, torch.jit.ScriptModule)  # their other attributes describe the graph
_DEEPEST = 3  # of the objects within a module's attributes; deeper ones may lead back to themselves


@torch.no_grad()
def keeps_state(module: nn.Module, inputs: Sequence[Tensor]) -> bool:
    """Tried on a copy. One that cannot be copied is taken to keep none. Raises Rejected if the call fails."""
    called = None
    with dropping("the model cannot be copied", Rejected), rejecting():
        called = copy.deepcopy(module)
    if called is None:
        return False
    with rejecting(), plain_branches():
        called(*copies(inputs))
    before, after = _contents(module), _contents(called)
    return len(before) != len(after) or not all(map(_are_same, before, after))


def _contents(module: nn.Module) -> list[Any]:
    attributes = [vars(part) for part in module.modules() if not isinstance(part, _TRACED)]
    return [*module.parameters(), *module.buffers(), *_data(attributes, 0)]


def _data(value: Any, depth: int) -> Iterator[Any]:
    for leaf in leaves(value):
        if isinstance(leaf, Tensor | int | float):
            yield leaf
        elif isinstance(leaf, deque):
            yield from _data(list(leaf), depth)
        elif hasattr(leaf, "__dict__") and not callable(leaf) and depth < _DEEPEST:
            yield from _data(vars(leaf), depth + 1)


def _are_same(first: Any, second: Any) -> bool:
    if isinstance(first, Tensor) and isinstance(second, Tensor):
        return first.is_quantized or are_identical(first, second)
    return type(first) is type(second) and repr(first) == repr(second)
