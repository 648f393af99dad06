"""A user's `Dataset`, `DataLoader` or other iterable, read a batch at a time.

Every configuration must see the same samples, also in a new process, so the user's code always runs seeded.
"""

import contextlib
import functools
import itertools
import random
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.utils.data import DataLoader, IterableDataset, default_collate

from mutfuzz.inputs.pictures import Preprocessing
from mutfuzz.inputs.samples import NO_CLASSES, Dataset, Samples, Wanted, choose_keys, class_indices, joined, tensor_of
from mutfuzz.inputs.source import DataSource
from mutfuzz.inputs.usercode import running
from mutfuzz.support.errors import MutfuzzError

_END = object()


@contextlib.contextmanager
def seeded(path: Path, seed: int = 0, failure: str = "cannot be loaded") -> Iterator[None]:
    with torch.random.fork_rng(devices=[]), running(path, failure):
        torch.default_generator.manual_seed(seed)
        np.random.seed(seed)
        random.seed(seed)
        yield


def _is_indexed(content: Any) -> bool:
    return hasattr(content, "__getitem__") and hasattr(content, "__len__") and not isinstance(content, IterableDataset)


def _is_numeric(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return bool(value) and _is_numeric(value[0])
    if isinstance(value, np.ndarray | np.generic):
        return value.dtype.kind in "biuf"
    return isinstance(value, Tensor | Image.Image | int | float)


class Reader:
    """Makes a `Dataset` of one of the user's, whose items are samples or whole batches."""

    def __init__(self, path: Path, source: DataSource, wanted: Wanted, notes: list[str]) -> None:
        self._path, self._wanted, self._notes = path, wanted, notes
        self._preprocessing = Preprocessing(source, wanted, notes)

    def open(self, content: Any, anew: Callable[[], Any]) -> Dataset:
        """`anew` makes the content again for each further pass, since a stream may allow only one."""
        copies = itertools.chain([content], (anew() for _ in itertools.count()))
        if isinstance(content, DataLoader) and type(content).__iter__ is DataLoader.__iter__:
            return self._loader(content, copies)
        if _is_indexed(content):
            with seeded(self._path):
                return self._indexed(content, range(len(content)))
        if isinstance(content, Iterable) or hasattr(content, "__getitem__"):
            return self._streamed(lambda: next(copies))
        raise MutfuzzError(f"{self._path}: expected tensors, a Dataset or a DataLoader, found {type(content).__name__}")

    def _loader(self, loader: DataLoader[Any], copies: Iterator[DataLoader[Any]]) -> Dataset:
        """Its samples and its `collate_fn`, without its shuffling, its workers and its `drop_last`."""
        options: dict[str, Any] = {"batch_size": loader.batch_size, "collate_fn": loader.collate_fn}
        are_batches = True if loader.batch_sampler is not None else None
        if isinstance(loader.dataset, IterableDataset):
            return self._streamed(lambda: DataLoader(next(copies).dataset, **options), are_batches)
        with seeded(self._path):
            if loader.batch_size is None and loader.batch_sampler is not None:
                options |= {"batch_size": 1, "batch_sampler": list(loader.batch_sampler)}
            else:
                options["sampler"] = sorted(loader.sampler)
        if loader.batch_size and loader.collate_fn is default_collate:
            return self._indexed(loader.dataset, options["sampler"], are_batches=False)
        return self._streamed(lambda: DataLoader(loader.dataset, **options), are_batches)

    def _indexed(self, content: Any, indices: Sequence[Any], are_batches: bool | None = None) -> Dataset:
        def item(position: int) -> Samples:
            with seeded(self._path, position, f"sample {position} cannot be read"):
                return self._samples(content[indices[position]], are_batches)

        if indices and len(item(0)) != 1:
            return self._streamed(lambda: (content[index] for index in indices))

        @functools.lru_cache(1)
        def read(start: int, stop: int) -> Samples:
            return joined([item(position) for position in range(start, min(stop, len(indices)))], self._path, start)

        return Dataset(len(indices), read, notes=self._notes)

    def _streamed(self, begin: Callable[[], Iterable[Any]], are_batches: bool | None = None) -> Dataset:
        def parts() -> Iterator[Samples]:
            with seeded(self._path):
                items = iter(begin())
            count = 0
            for position in itertools.count():
                with seeded(self._path, position, f"sample {count} cannot be read"):
                    if (item := next(items, _END)) is _END:
                        return
                    part = self._samples(item, are_batches)
                count += len(part)
                yield part

        return Dataset(None, _Cursor(parts, self._path).read, notes=self._notes)

    def _samples(self, item: Any, is_batch: bool | None) -> Samples:
        """`is_batch` is None where only the item's shape can tell."""
        values = self._values(item)
        count = self._wanted.count
        inputs = [self._tensor(value) for value in values[:count]]
        target = self._target(values[count]) if len(values) > count else None
        if is_batch is None:
            is_batch = not isinstance(values[0], Image.Image) and self._is_batch(inputs[0], target)
        if not is_batch:
            inputs, target = [x[None] for x in inputs], None if target is None else target[None]
        sizes = {len(x) if x.dim() else 0 for x in inputs}
        if len(sizes) > 1:
            raise MutfuzzError(f"{self._path}: expected the same number of samples in every input of a batch")
        if target is not None and sizes == {1} and not target.dim():
            target = target[None]
        labels = class_indices(target) if target is not None and target.shape[:1] == inputs[0].shape[:1] else None
        if len(values) > count and labels is None and NO_CLASSES not in self._notes:
            self._notes.append(NO_CLASSES)
        return Samples(tuple(inputs), labels)

    def _values(self, item: Any) -> list[Any]:
        """The inputs, and then the target if there is one. Texts and file names beside them are passed over."""
        count = self._wanted.count
        if isinstance(item, Mapping):
            keys = [key for key, value in item.items() if _is_numeric(value)]
            return [item[key] for key in choose_keys(keys or list(item), self._wanted, self._path)]
        if not isinstance(item, tuple | list):
            values = [item]
        elif item and isinstance(item[0], Mapping):
            values = [*self._values(item[0]), *item[1:]]
        elif item and count > 1 and isinstance(item[0], tuple | list) and len(item[0]) == count and len(item) <= 2:
            is_nested = all(isinstance(value, Tensor | np.ndarray | Image.Image) for value in item[0])
            values = [*item[0], *item[1:]] if is_nested else list(item)
        else:
            values = list(item)
        if len(values) < count or sum(map(_is_numeric, values)) > count + 1:
            raise MutfuzzError(
                f"{self._path}: a sample holds {len(values)} values, but the model takes {count}, plus a label"
            )
        return [*values[:count], *sorted(values[count:], key=_is_numeric, reverse=True)[:1]]

    def _tensor(self, value: Any) -> Tensor:
        if isinstance(value, Image.Image):  # a data set without a transform
            return self._preprocessing.apply(value, self._path)
        return tensor_of(value, self._path)

    def _target(self, value: Any) -> Tensor | None:
        is_ragged = isinstance(value, list | tuple) and any(np.ndim(part) for part in value)
        if not _is_numeric(value) or is_ragged or isinstance(value, Image.Image):
            return None
        return tensor_of(value, self._path)

    def _is_batch(self, first: Tensor, target: Tensor | None) -> bool:
        if target is not None and not target.dim():
            return first.dim() == len(self._wanted.first_shape) and first.shape[:1] == (1,)
        if self._wanted.first_shape:
            return first.dim() == len(self._wanted.first_shape)
        has_a_label_each = target is not None and target.dim() == 1 and target.shape == first.shape[:1]
        return first.dim() == 4 or (has_a_label_each and first.dim() == 2)


class _Cursor:
    """Any range of a stream. To go back, it starts the stream again."""

    def __init__(self, begin: Callable[[], Iterator[Samples]], path: Path) -> None:
        self._begin, self._path = begin, path
        self._rewind()

    def _rewind(self) -> None:
        self._parts, self._held, self._start = self._begin(), list[Samples](), 0

    def read(self, start: int, stop: int) -> Samples:
        if start < self._start:
            self._rewind()
        while True:
            while self._held and self._start + len(self._held[0]) <= start:
                self._start += len(self._held.pop(0))
            if self._start + sum(map(len, self._held)) >= stop or (part := next(self._parts, None)) is None:
                return joined(self._held, self._path, self._start)[start - self._start : stop - self._start]
            self._held.append(part)
