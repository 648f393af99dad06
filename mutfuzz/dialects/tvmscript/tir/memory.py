"""The buffers of an interpreted kernel, and the threads that use them."""

import itertools
import math
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from mutfuzz.model.literals import Array

Index = tuple[int, ...]


class OutsideABuffer(Exception):
    pass


class AcrossThreads(Exception):
    """A thread reads what another has written, in memory that the two do not share or cannot wait for."""


class Cells(dict[Index, Any]):
    """The elements that have been written, by their indices. Any other holds `poison`."""

    def __init__(self, name: str, shape: Index, poison: Any, is_strict: bool) -> None:
        self.name, self.shape, self.poison = name, shape, poison
        self.is_strict = is_strict  # a read outside it is an error, whether or not the value is used
        self.has_given_poison = False

    def __missing__(self, index: Index) -> Any:
        if self.is_strict and not all(0 <= i < size for i, size in zip(index, self.shape, strict=True)):
            raise OutsideABuffer(f"it reads {self.name}{list(index)}, whose shape is {self.shape}")
        self.has_given_poison = True
        return self.poison

    def _indices(self) -> Iterator[Index]:
        return itertools.product(*map(range, self.shape))

    def fill(self, array: Array) -> None:
        self.update(zip(self._indices(), array.ravel().tolist(), strict=True))

    def array(self, dtype: Any, unwritten: Any) -> Array:
        return np.array([self.get(index, unwritten) for index in self._indices()], dtype).reshape(self.shape)

    def require_writes_inside(self) -> None:
        for size, positions in zip(self.shape, zip(*self, strict=True), strict=False):
            if min(positions) < 0 or max(positions) >= size:
                raise OutsideABuffer(f"it writes outside {self.name}, whose shape is {self.shape}")


class Reshaped:
    """The memory of `base` from `offset` on, in another shape."""

    def __init__(self, base: Any, shape: Index, offset: int) -> None:
        self.base, self.shape, self.offset = base, shape, offset

    def _index(self, index: Index) -> Index:
        position = self.offset + sum(i * math.prod(self.shape[axis + 1 :]) for axis, i in enumerate(index))
        inner: list[int] = []
        for size in reversed(self.base.shape[1:]):
            position, i = divmod(position, size)
            inner.insert(0, i)
        return (position, *inner) if self.base.shape else ()

    def __getitem__(self, index: Index) -> Any:
        return self.base[self._index(index)]

    def __setitem__(self, index: Index, value: Any) -> None:
        self.base[self._index(index)] = value


class Threads:
    """Which thread of a GPU would run the present iteration."""

    def __init__(self) -> None:
        self.launch = 0
        self.position: dict[str, int] = {}
        self._depth = 0

    def each(self, axis: str, values: range) -> Iterable[int]:
        outer = self.position
        self.launch += not self._depth
        self._depth += 1
        for value in values:
            self.position = outer | {axis: value} if len(values) > 1 and "Idx" in axis else outer
            yield value
        self.position = outer
        self._depth -= 1


class OwnedCells(Cells):
    """It remembers which thread has written each element."""

    def watch(self, threads: Threads, scope: str) -> None:
        self.threads, self.scope = threads, scope
        self.writers: dict[Index, tuple[int, dict[str, int]]] = {}

    def __setitem__(self, index: Index, value: Any) -> None:
        self.writers[index] = self.threads.launch, self.threads.position
        super().__setitem__(index, value)

    def __getitem__(self, index: Index) -> Any:
        if index in self.writers and not self._may_read(*self.writers[index]):
            raise AcrossThreads(f"one thread reads what another has written to the {self.scope} buffer {self.name}")
        return super().__getitem__(index)

    def _may_read(self, launch: int, writer: dict[str, int]) -> bool:
        if launch != self.threads.launch:
            return self.scope == "global"
        apart = [axis for axis, value in writer.items() if self.threads.position.get(axis) != value]
        return all(axis.startswith("threadIdx") for axis in apart) if self.scope.startswith("shared") else not apart
