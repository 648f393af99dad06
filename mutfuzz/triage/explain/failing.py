"""A failing test that can be repeated in other ways. `check` and `minimize` explain theirs with the same code."""

from typing import Protocol

from mutfuzz.backends.monitor import IllFormed, Probe, Step
from mutfuzz.model.config import Config
from mutfuzz.model.verdict import Outcome


class Failing(Protocol):
    config: Config
    outcome: Outcome
    attempts: int  # how many runs it may take to see the failure again

    @property
    def routes(self) -> tuple[str, ...]:
        """The routes that both the model and the backend take."""

    def test(self, config: Config, probe: Probe = ..., *, again: bool = False) -> Outcome:
        """The model's outcome in a configuration. It is run once only, unless it is asked for `again`."""

    def has_tested(self, config: Config) -> bool: ...

    def trace(self) -> list[Step | IllFormed]:
        """What the compilation goes through, up to the failure."""
