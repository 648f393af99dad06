"""Noticing labels that count from 1, as those of MATLAB, Lua and many class folders do."""

from dataclasses import dataclass, field

from torch import Tensor


@dataclass
class LabelRange:
    count: int = 0
    seen: set[int] = field(default_factory=set)
    right: int = 0  # predictions of the reference that equal their label
    one_less: int = 0  # and that are one below it

    def add(self, labels: Tensor, predictions: Tensor) -> None:
        self.count += len(labels)
        self.seen.update(labels.tolist())
        self.right += int((predictions == labels).sum())
        self.one_less += int((predictions == labels - 1).sum())

    def start_at_one(self, classes: int) -> bool:
        """No label is 0, and either the highest is one past the last class, or most are one above the prediction."""
        if classes < 2 or not self.seen or min(self.seen) < 1:
            return False
        is_mostly_one_off = len(self.seen) > 1 and self.one_less > max(self.count / 2, 2 * self.right)
        return max(self.seen) == classes or is_mostly_one_off
