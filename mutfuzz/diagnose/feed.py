"""A data set, cut into the batches that a model takes."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor

from mutfuzz.dialects.base import Subject
from mutfuzz.inputs.data import open_data
from mutfuzz.inputs.load import conform
from mutfuzz.inputs.samples import Dataset, Samples, Wanted, check_alike
from mutfuzz.inputs.source import DataSource, ModelSource
from mutfuzz.support.errors import MutfuzzError, Rejected, brief

_DEFAULT_BATCH = 8
_LAYOUTS: dict[str, Callable[[Tensor], Tensor]] = {
    "": lambda x: x,
    "The data is channels-last and the model channels-first; it was transposed.": lambda x: x.permute(0, 3, 1, 2),
    "The data is channels-first and the model channels-last; it was transposed.": lambda x: x.permute(0, 2, 3, 1),
    "The data has no channel axis; one was added.": lambda x: x.unsqueeze(1) if x.dim() == 3 else x,
}


def is_about_shape(message: str) -> bool:
    return bool(re.search(r"(?i)shape|size|channel|dimension|\brank\b|\dD\b|height|width|argument", message))


@dataclass
class Feed:
    data: Dataset
    batch: int
    prepare: Callable[[Samples, int], tuple[Tensor, ...]]  # also takes the index of the first sample

    def _filled(self, samples: Samples, start: int) -> tuple[Tensor, ...]:
        """A short batch is filled up with its own samples, since the executable has one size."""
        return self.prepare(Samples(tuple(x[torch.arange(self.batch) % len(x)] for x in samples.inputs)), start)

    def at(self, start: int, count: int | None = None) -> tuple[Tensor, ...]:
        """A full batch."""
        return self._filled(self.data.read(start, start + (count or self.batch)), start)

    def batches(self) -> Iterator[tuple[int, int, tuple[Tensor, ...]]]:
        """The first sample's index, the number of real samples, and the inputs."""
        start = 0
        while samples := self.data.read(start, start + self.batch):
            yield start, len(samples), self._filled(samples, start)
            start += self.batch


@torch.no_grad()
def open_feed(subject: Subject, model: ModelSource, source: DataSource) -> Feed:
    """Find the layout in which the model takes the data, and note what had to be done to it."""
    wanted = subject.declared
    shapes: Sequence[Sequence[int | None]] = model.shapes or [shape for shape, _ in wanted]
    data = open_data(source, Wanted(subject.input_count, subject.input_names, shapes), model.trust_pickle)
    own_batch = shapes[0][0] if shapes and shapes[0] else None
    first = data.read(0, source.batch_size or own_batch or _DEFAULT_BATCH)
    if not first:
        raise MutfuzzError(f"{source.path}: the data set is empty")
    batch = source.batch_size or own_batch or len(first)
    subject.notes += data.notes

    def prepare(layout: Callable[[Tensor], Tensor], samples: Samples, start: int) -> tuple[Tensor, ...]:
        check_alike(first, samples, source.path, start)
        return conform([layout(samples.inputs[0]), *samples.inputs[1:]], subject, source.path)

    problems: list[Exception] = []
    for note, layout in _LAYOUTS.items():
        feed = Feed(data, batch, partial(prepare, layout))
        try:
            inputs = feed.at(0)
            subject.run(inputs)
        except (Rejected, MutfuzzError, RuntimeError) as error:
            if not problems and not is_about_shape(str(error)):
                if isinstance(error, MutfuzzError):
                    raise
                return feed  # the model is at fault, and its test will say so
            problems.append(error)
            continue
        if note:
            subject.notes.append(note)
        if first.inputs[0].dtype == torch.uint8 and inputs[0].is_floating_point():
            subject.notes.append("The data is uint8. It was cast as it is, with no scaling or normalization.")
        return feed
    if isinstance(problems[0], MutfuzzError):
        raise problems[0]
    shape = tuple(first.inputs[0].shape[1:])
    raise MutfuzzError(f"{source.path}: wrong shape: the model rejects samples of {shape} ({brief(problems[0])})")
