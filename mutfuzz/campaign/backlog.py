"""Which failure is minimized next, if any.

A young campaign meets shallow defects faster than it can minimize them, and would hardly get to test. So a wrong
result of optimization goes first, and all other failures wait for their share of the time. The queue stays
short all the same: when it is full, testing stops until there is room.
"""

from collections.abc import Mapping, Sized
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

_GRACE_SECONDS = 30.0  # so that a short campaign leaves nothing waiting
_LONG = 5  # failures
_MOST_WAITING_BYTES = 1 << 20  # of one failure


class Urgency(IntEnum):
    OPTIMIZATION = 0  # a wrong result that is right unoptimized, or that only its target shows
    WRONG_RESULT = 1  # or an error in the code for a target other than the host
    OTHER = 2
    HANG = 3  # seeing it takes minutes


@dataclass(frozen=True)
class Failure:
    """One that no known defect explains."""

    crash: bytes
    urgency: Urgency = Urgency.OTHER
    error: str = ""  # its place and words, if it has any; for a wrong result, a hash of its calls and settings
    operators: int = 0

    def record(self) -> dict[str, Any]:
        """Its part of a stored origin. A whole network is too large to be kept waiting."""
        is_small = len(self.crash) <= _MOST_WAITING_BYTES
        urgency = self.urgency if is_small else Urgency.OPTIMIZATION
        return {"urgency": int(urgency), "error": self.error, "operators": self.operators}

    def repeats(self, pending: Mapping[int, Mapping[str, Any]]) -> bool:
        """Whether the same error waits already. If its cause is another after all, it will be met again."""
        return bool(self.error) and any(origin.get("error") == self.error for origin in pending.values())


def _urgency(origin: Mapping[str, Any]) -> int:
    return int(origin.get("urgency", Urgency.OPTIMIZATION))  # earlier releases stored none


def is_long(pending: Sized) -> bool:
    return len(pending) > _LONG


@dataclass
class Backlog:
    """The CPU-seconds of this run."""

    share: float = 0.25  # of the time, for failures that have to wait
    most: int = 16  # that may wait while tests go on
    _waited_for: float = 0.0  # on failures that had to wait
    _total: float = 0.0

    def spend(self, seconds: float, origin: Mapping[str, Any] | None = None, *, has_found: bool = False) -> None:
        """`origin` is that of the failure, if they went to minimizing one.

        The share limits the time for failures that may well be known. Writing up a new finding is what a campaign is
        for, and takes about as long again, so that half does not count.
        """
        self._total += seconds
        if origin and _urgency(origin) != Urgency.OPTIMIZATION:
            self._waited_for += seconds / 2 if has_found else seconds

    def due(self, pending: Mapping[int, Mapping[str, Any]], *, is_testing: bool) -> list[int]:
        """The most urgent first, and among those the smallest: it is quick to reduce, and may explain others."""
        has_time = self._waited_for <= _GRACE_SECONDS + self.share * self._total
        takes_all = has_time or not is_testing or len(pending) > self.most
        due = [key for key, origin in pending.items() if takes_all or _urgency(origin) == Urgency.OPTIMIZATION]
        return sorted(due, key=lambda key: (_urgency(pending[key]), pending[key].get("operators", 0)))
