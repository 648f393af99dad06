"""Accuracy, counted a batch at a time."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, field

import torch
from torch import Tensor

from mutfuzz.diagnose.labels import LabelRange
from mutfuzz.diagnose.results import Accuracy, ChangedSample
from mutfuzz.inputs.samples import Dataset

_LISTED = 100


def scores_of(output: Tensor, batch: int, count: int) -> Tensor | None:
    """The first output as one row of scores for each real sample, if it has a batch axis."""
    if not output.dim() or len(output) != batch:
        return None
    return output.reshape(batch, -1)[:count].double().nan_to_num(-torch.inf)


@dataclass
class Tally:
    data: Dataset
    samples: int = 0
    classes: int = 0
    hits: list[int] = field(default_factory=lambda: [0] * 4)  # top-1 and top-5: the reference's, then the compiler's
    labels: LabelRange = field(default_factory=LabelRange)
    disagreements: int = 0
    near_ties: int = 0
    top5_disagreements: int = 0
    changed: list[ChangedSample] = field(default_factory=list)

    def add(self, start: int, expected: Tensor, actual: Tensor, limits: Callable[[], Tensor]) -> None:
        """`limits` gives each score's tolerance, which is measured only if a prediction changes."""
        limits = functools.cache(limits)
        self.samples, self.classes = self.samples + len(expected), expected.shape[1]
        tops = [scores.sort(dim=1, descending=True, stable=True).indices[:, :5] for scores in (expected, actual)]
        labels = self.data.read(start, start + len(expected)).labels
        if labels is not None:
            self.labels.add(labels, tops[0][:, 0])
            counts = [int((top[:, :k] == labels[:, None]).sum()) for top in tops for k in (1, 5)]
            self.hits = [old + new for old, new in zip(self.hits, counts, strict=True)]
        self.top5_disagreements += int((tops[0].sort().values != tops[1].sort().values).any(1).sum())
        for row in (tops[0][:, 0] != tops[1][:, 0]).nonzero().flatten().tolist():
            before, after = int(tops[0][row, 0]), int(tops[1][row, 0])
            near_tie = float(expected[row, before] - expected[row, after]) <= float(
                limits()[row, [before, after]].sum()
            )
            self.disagreements += 1
            self.near_ties += near_tie
            if len(self.changed) < _LISTED:
                name = self.data.names[start + row] if self.data.names else None
                label = None if labels is None else int(labels[row])
                self.changed.append(
                    ChangedSample(
                        index=start + row, name=name, label=label, reference=before, predicted=after, near_tie=near_tie
                    )
                )

    def accuracy(self) -> Accuracy | None:
        if not self.samples:
            return None
        shares = [hits / self.samples if self.labels.count == self.samples else None for hits in self.hits]
        return Accuracy(
            samples=self.samples,
            **dict(zip(("reference_top1", "reference_top5", "top1", "top5"), shares, strict=True)),
            disagreements=self.disagreements,
            near_ties=self.near_ties,
            top5_disagreements=self.top5_disagreements,
            classes=self.classes,
            labels_from_one=self.labels.start_at_one(self.classes),
            changed=self.changed,
        )
