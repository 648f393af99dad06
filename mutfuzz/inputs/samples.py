"""What every form of data is read into, and how its inputs are told from its labels."""

import itertools
import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from mutfuzz.model.limits import check_shape
from mutfuzz.model.literals import to_tensor
from mutfuzz.support.errors import MutfuzzError, brief

HELD_OUT = ("test", "testing", "val", "valid", "validation", "dev", "eval")  # names of splits, the preferred first
TRAINING = ("train", "training")
NO_CLASSES = "The labels are neither class indices nor one-hot rows, so there is no accuracy."

_LABEL_KEY = re.compile(r"(^|_)(y|labels?|targets?|classes)($|_)", re.IGNORECASE)
_INDEX_KEY = re.compile(r"(^|_)(id|idx|index)$", re.IGNORECASE)


@dataclass(frozen=True)
class Wanted:
    """A model's inputs: how many, and their names and shapes as far as they are known."""

    count: int
    names: Sequence[str] = ()
    shapes: Sequence[Sequence[int | None]] = ()

    @property
    def first_shape(self) -> Sequence[int | None]:
        return self.shapes[0] if self.shapes else ()


@dataclass(frozen=True)
class Samples:
    """Some samples, along the first axis of every tensor."""

    inputs: tuple[Tensor, ...]
    labels: Tensor | None = None

    def __len__(self) -> int:
        return len(self.inputs[0]) if self.inputs else 0

    def __getitem__(self, part: slice) -> "Samples":
        return Samples(tuple(x[part] for x in self.inputs), None if self.labels is None else self.labels[part])


@dataclass(frozen=True)
class Dataset:
    size: int | None  # a stream's is not known beforehand
    read: Callable[[int, int], Samples]  # those from `start` to `stop`; fewer or none at the end
    names: Sequence[str] = ()  # of the samples, where they are files
    notes: list[str] = field(default_factory=list)  # what was chosen or left out


def joined(parts: Sequence[Samples], path: Path, start: int) -> Samples:
    """`start` is the index of the first sample."""
    parts = [part for part in parts if part]
    if not parts:
        return Samples(())
    for index, part in zip(itertools.accumulate(map(len, parts), initial=start), parts, strict=False):
        check_alike(parts[0], part, path, index)
    labels = [part.labels for part in parts if part.labels is not None]
    inputs = tuple(map(torch.cat, zip(*(part.inputs for part in parts), strict=True)))
    return Samples(inputs, torch.cat(labels) if len(labels) == len(parts) else None)


def check_alike(first: Samples, other: Samples, path: object, index: int) -> None:
    for x, y in zip(first.inputs, other.inputs, strict=True):
        if x.shape[1:] != y.shape[1:]:
            raise MutfuzzError(
                f"{path}: the samples are not tensors of one shape: sample {index} has {tuple(y.shape[1:])}, and an "
                f"earlier one {tuple(x.shape[1:])}. The model is compiled once, so resize or pad them all alike"
            )


def tensor_of(value: Any, path: Path) -> Tensor:
    if isinstance(value, Tensor):
        check_shape(path, value.shape)
        return value.detach().cpu().as_subclass(Tensor)
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise MutfuzzError(f"{path}: the samples are not tensors of one shape ({brief(error)})") from None
    if array.dtype.kind not in "biuf":
        raise MutfuzzError(f"{path}: expected tensors of numbers, found {type(value).__name__}")
    return to_tensor(array)


def class_indices(labels: Tensor) -> Tensor | None:
    """One index for each sample. None for other targets, such as measurements, masks or a label for each token."""
    if sum(size > 1 for size in labels.shape[1:]) > 1:
        return None
    rows = labels.reshape(len(labels), -1).double()
    if rows.shape[1] == 1:
        return rows[:, 0].long() if rows.equal(rows.round()) else None
    are_scores = labels.is_floating_point() or bool(((rows == 0) | (rows == 1)).all())
    return rows.argmax(1) if are_scores and rows.numel() else None


def words_of(name: object) -> list[str]:
    return re.findall("[a-z]+", str(name).lower())


def held_out(names: Collection[Any]) -> list[Any]:
    """Those of these keys or folders that belong to the preferred split."""
    splits = ([name for name in names if split in words_of(name)] for split in HELD_OUT)
    return next(filter(None, splits), [])


def choose_keys(keys: Sequence[Any], wanted: Wanted, path: Path) -> list[Any]:
    """The keys of the model's inputs in its order, and then that of the labels if there is one."""
    labels = [key for key in keys if key not in wanted.names and _LABEL_KEY.search(str(key))]
    inputs = [key for key in keys if key not in labels and not _INDEX_KEY.search(str(key))]
    missing = [name for name in wanted.names if name not in keys]
    listed = ", ".join(map(str, keys))
    if wanted.names and not missing:
        inputs = list(wanted.names)
    elif len(missing) < len(wanted.names):
        raise MutfuzzError(f"{path}: the model takes {', '.join(missing)}, but the data has only {listed}")
    elif len(inputs) < wanted.count:
        inputs = [key for key in keys if key not in labels]
    if len(labels) > 1 or len(inputs) not in (wanted.count, wanted.count + (not labels)):
        takes = ", ".join(wanted.names) or wanted.count
        raise MutfuzzError(
            f"{path}: cannot tell inputs from labels among {listed}; the model takes {takes}. "
            "Name them like x_test and y_test"
        )
    return inputs + labels
