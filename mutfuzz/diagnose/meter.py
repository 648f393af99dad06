"""Telling a user who waits for `check` what it is doing, and for how much longer."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field

from mutfuzz.model.verdict import CODEGEN, DRIVER, EXPORTER, IMPORTER, LATER, REFERENCE, RUNTIME
from mutfuzz.runner.sandbox import STARTING
from mutfuzz.support.units import duration

Progress = Callable[[str, int, int | None], None]  # what is being done, how much of it, and of how much

_STAGES = {
    REFERENCE: "running the reference",
    EXPORTER: "exporting",
    IMPORTER: "importing",
    CODEGEN: "generating code",
    RUNTIME: "running",
    DRIVER: "running on the device",
    LATER: "running again",
    STARTING: STARTING,
}
_REFRESH_SECONDS = 1.0


@dataclass
class Meter:
    report: Progress
    planned: int = 0  # configurations; the tests that explain a failure come after those
    clock: Callable[[], float] = time.monotonic
    _durations: list[float] = field(default_factory=list, init=False)  # of the configurations that are done
    _label: str = field(default="", init=False)
    _stage: str = field(default="", init=False)
    _done: int = field(default=0, init=False)
    _total: int | None = field(default=None, init=False)
    _began: float | None = field(default=None, init=False)  # none outside a configuration
    _first_batch: tuple[float, int] | None = field(default=None, init=False)  # when it ended, and its samples
    _shown: float = field(default=0.0, init=False)

    def begin(self, label: str, samples: int | None = None, *, is_a_configuration: bool = False) -> None:
        self._label, self._stage, self._done, self._total, self._first_batch = label, "", 0, samples, None
        self._began = self.clock() if is_a_configuration and len(self._durations) < self.planned else None
        self._show()

    def end(self) -> None:
        if self._began is not None:
            self._durations.append(self.clock() - self._began)

    def at_stage(self, stage: str) -> None:
        if stage != self._stage or self.clock() - self._shown > _REFRESH_SECONDS:
            self._stage = stage
            self._show()

    def at_sample(self, done: int) -> None:
        self._done, self._first_batch = done, self._first_batch or (self.clock(), done)
        self._show()

    def _seconds_left(self, began: float) -> float | None:
        """By the pace of the samples, or else by the configurations so far."""
        now, durations = self.clock(), self._durations
        if self._total and self._first_batch and self._done > self._first_batch[1]:
            pace = (now - self._first_batch[0]) / (self._done - self._first_batch[1])
            whole = now - began + pace * (self._total - self._done)
        elif durations:
            whole = max(now - began, sum(durations) / len(durations))
        else:
            return None
        usual = (sum(durations) + whole) / (len(durations) + 1)
        return whole - (now - began) + usual * (self.planned - len(durations) - 1)

    def _show(self) -> None:
        text, self._shown = self._label, self.clock()
        if self._began is not None:
            text = f"[{len(self._durations) + 1}/{self.planned}] {text}"
        if self._stage:
            text += f": {_STAGES.get(self._stage, f'in {self._stage}')}"
        if self._began is not None and (left := self._seconds_left(self._began)) is not None:
            text += f", about {duration(left)} left"
        self.report(text, self._done, self._total)
