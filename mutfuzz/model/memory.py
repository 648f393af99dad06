"""How tensors lie in memory: their strides, and which of them share it. A plain copy loses both."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor
from torch.utils._python_dispatch import _disable_current_modes

_KEPT_OFFSET = 64  # elements: a slice from deep inside a data set keeps its alignment, and not all that is before it
_INTEGERS = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}  # by size in bytes


@dataclass(frozen=True)
class Layout:
    memory: int  # the position of the first tensor that lies in the same one
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int

    @property
    def end(self) -> int:
        return self.offset + 1 + sum((n - 1) * stride for n, stride in zip(self.shape, self.strides, strict=True))

    def fills(self, length: int) -> bool:
        plain = torch.empty(self.shape, device="meta")
        return (self.offset, self.strides, plain.numel()) == (0, plain.stride(), length)

    def of(self, memory: Tensor) -> Tensor:
        return memory.as_strided(self.shape, self.strides, self.offset)


Layouts = Sequence[Layout | None]  # None for a contiguous tensor that has its memory to itself


def layouts(tensors: Sequence[Tensor]) -> Layouts:
    groups: dict[tuple[int, torch.dtype], list[int]] = {}
    for i, x in enumerate(tensors):
        if x.layout == torch.strided and x.numel():
            groups.setdefault((x.untyped_storage().data_ptr(), x.dtype), []).append(i)
    found: list[Layout | None] = [None] * len(tensors)
    for group in groups.values():
        offsets = {i: int(tensors[i].storage_offset()) for i in group}
        skipped = min(offsets.values()) // _KEPT_OFFSET * _KEPT_OFFSET
        for i in group:
            if len(group) > 1 or not tensors[i].is_contiguous() or offsets[i] != skipped:
                found[i] = Layout(group[0], tuple(tensors[i].shape), tensors[i].stride(), offsets[i] - skipped)
    return found


def memory_of(number: int, places: Layouts) -> Layout:
    """The tensor that the others there are views of: one of them if it is all of that memory, else a flat one."""
    own = [place for place in places if place and place.memory == number]
    length = max(place.end for place in own)
    return next((place for place in own if place.fills(length)), Layout(number, (length,), (1,), 0))


def laid_out(tensors: Sequence[Tensor], places: Layouts) -> tuple[Tensor, ...]:
    """Copies, each in its place. Where places overlap the last value wins, and the gaps between them hold zeros."""
    made: dict[tuple[Layout, torch.dtype], Tensor] = {}  # a tensor that was given twice stays one object
    result = []
    with _disable_current_modes():
        for x, place in zip(tensors, places, strict=True):
            if place is None:
                result.append(x.detach().contiguous().clone() if x.layout == torch.strided else x.clone())
                continue
            whole = memory_of(place.memory, places)
            memory = made.setdefault((whole, x.dtype), torch.zeros(whole.shape, dtype=x.dtype))
            _bits(memory).view(-1)[place.of(torch.arange(whole.end))] = _bits(x)
            result.append(made.setdefault((place, x.dtype), place.of(memory)))
    return tuple(result)


def copies(tensors: Sequence[Tensor], change: Callable[[Tensor], Tensor] = lambda x: x) -> tuple[Tensor, ...]:
    """With the same strides and overlaps. `change` keeps a tensor's shape."""
    return laid_out(list(map(change, tensors)), layouts(tensors))


def like(new: Sequence[Tensor], old: Sequence[Tensor]) -> tuple[Tensor, ...]:
    """Each of `new` where the same one of `old` lies, if it has the same rank and is no larger."""

    def fitted(x: Tensor, place: Layout | None) -> Layout | None:
        if not place or not x.numel() or x.dim() != len(place.shape):
            return None
        fits = all(size <= most for size, most in zip(x.shape, place.shape, strict=True))
        return replace(place, shape=tuple(x.shape)) if fits else None

    places = [fitted(x, place) for x, place in zip(new, layouts(old), strict=True)]
    return laid_out(new, places) if any(places) else tuple(new)


def _bits(tensor: Tensor) -> Tensor:
    """The same memory in a type that NumPy and all of PyTorch's kernels take."""
    return tensor.detach().view(_INTEGERS.get(tensor.element_size(), tensor.dtype))


def overlap(first: Tensor, second: Tensor) -> bool:
    """Whether writing to one changes the other."""
    if first.layout != torch.strided or second.layout != torch.strided:
        return False
    if first.untyped_storage().data_ptr() != second.untyped_storage().data_ptr():
        return False
    return bool(np.shares_memory(_bits(first).numpy(), _bits(second).numpy()))


def overlaps_itself(x: Tensor) -> bool:
    if x.is_contiguous():
        return False
    place = Layout(0, tuple(x.shape), x.stride(), 0)
    return len(place.of(torch.arange(place.end)).unique()) < x.numel()


def are_identical(first: Tensor, second: Tensor) -> bool:
    """Bit for bit."""
    if (first.dtype, first.shape) != (second.dtype, second.shape):
        return False
    return torch.equal(_bits(first.to_dense()), _bits(second.to_dense()))
