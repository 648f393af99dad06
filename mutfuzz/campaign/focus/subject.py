"""What a focused campaign is about."""

from dataclasses import dataclass

from mutfuzz.backends.monitor import Span
from mutfuzz.campaign.focus.base import Base
from mutfuzz.model.change import Changed


@dataclass(frozen=True)
class Focus:
    key: str  # tells it from the other focuses that a work directory has had
    changes: tuple[Changed, ...]  # or the user's own passes, each as a whole file
    base: Base | None = None  # without one, the baseline is the same compilation without those passes
    shapes_the_module: bool = True  # all of it is done before machine code is generated

    @property
    def watched(self) -> tuple[Span, ...]:
        return tuple((str(each.path), lines) for each in self.changes if each.path for lines in each.watched)

    @property
    def can_be_watched(self) -> bool:
        """Whether a test is sure to be unaffected if it runs none of the watched lines."""
        return all(each.is_a_function for each in self.changes)
