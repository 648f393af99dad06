"""The loop of a focused campaign. Its run has an end that someone waits for, and no failure may be left unread."""

import math
import time
from collections.abc import Mapping
from dataclasses import replace

from mutfuzz.campaign.backlog import Urgency
from mutfuzz.campaign.coordinator import Coordinator
from mutfuzz.campaign.focus.ledger import FocusedLedger
from mutfuzz.campaign.focus.search import FocusedSearch
from mutfuzz.campaign.ledger import Ledger
from mutfuzz.campaign.pool import Pool
from mutfuzz.campaign.settings import Settings
from mutfuzz.campaign.tasks import Lost, Minimize, Prepare, Task, TaskResult
from mutfuzz.model.verdict import Verdict
from mutfuzz.support.errors import MutfuzzError

_CLOSING_SHARE, _MOST_CLOSING_SECONDS = 0.04, 30.0  # of the run, at its end, in which no test is begun
_WRITING_SECONDS = 3.0  # to store a finding as it stands
_LEAST_SECONDS = 20.0  # for a failure that may be the first of its function, even if the run then ends late
_OTHERS_SHARE = 0.12  # of the time, for failures in functions that have a finding already


class FocusedCoordinator(Coordinator):
    def __init__(self, settings: Settings, ledger: Ledger, pool: Pool) -> None:
        super().__init__(settings, ledger, pool)
        assert isinstance(ledger, FocusedLedger) and isinstance(ledger.search, FocusedSearch)
        self._ledger, self._search = ledger, ledger.search
        self._closing = min(_MOST_CLOSING_SECONDS, _CLOSING_SHARE * (settings.time or math.inf))
        self._urgent: set[int] = set()  # the failures that were so when their minimization began
        self._seconds = self._on_others = 0.0
        self._unread = 0  # failures that were given up before it was clear what they are

    @property
    def _is_testing(self) -> bool:
        return super()._is_testing and time.monotonic() < self._end - self._closing

    def _goes_on(self) -> bool:
        if self._shares is None:
            return time.monotonic() < self._end
        is_owed = bool(self._urgent & self._minimizing) or any(map(self._is_urgent, self.ledger.pending))
        is_busy = self._is_testing or bool(self._promised or self._minimizing)
        return is_owed or (is_busy and time.monotonic() < self._end)

    def _is_urgent(self, pending: int) -> bool:
        """A run that is about to say that it found nothing reads every failure first."""
        return self._ledger.is_urgent(pending) or not (self._is_testing or self.ledger.new)

    def _preparation(self) -> Prepare:
        passes = (name for goal in self._search.goals.all for lead in goal.bearing.leads for name in lead.passes)
        return replace(super()._preparation(), passes=tuple(dict.fromkeys(passes)))

    def _prepared(self, result: TaskResult) -> None:
        super()._prepared(result)
        self._search.shares, self._search.matches = self._shares or {}, result.matches

    def _next_kind(self, shares: Mapping[str, float]) -> str:
        return "window"  # the search chooses each test's target

    def _due(self) -> list[int]:
        ledger, has_time = self._ledger, self._is_testing and self._on_others < _OTHERS_SHARE * self._seconds
        free = [pending for pending in ledger.pending if not ledger.has_a_twin(pending, self._minimizing)]
        due = [pending for pending in free if has_time or self._is_urgent(pending)]
        return sorted(due, key=lambda key: (not self._is_urgent(key), ledger.pending[key].get("operators", 0)))

    def _minimization(self, pending: int, uses_gpu: bool) -> Minimize:
        seconds = self._end - time.monotonic() - _WRITING_SECONDS
        if self._is_urgent(pending):
            self._urgent.add(pending)
            is_a_hang = self.ledger.pending[pending].get("urgency") == Urgency.HANG  # to confirm one takes minutes
            seconds = math.inf if is_a_hang else max(seconds, _LEAST_SECONDS)
        self._ledger.begin(pending)
        return replace(super()._minimization(pending, uses_gpu), seconds=seconds)

    def _finish(self, task: Task, ended: TaskResult | Lost) -> None:
        super()._finish(task, ended)
        if isinstance(task, Minimize) and task.pending not in self.ledger.pending:
            self._unread += isinstance(ended, Lost) or bool(ended.error) or ended.ran_out_of_time
        if isinstance(ended, TaskResult):
            self._seconds += ended.cpu_seconds
            self._on_others += ended.cpu_seconds * (isinstance(task, Minimize) and task.pending not in self._urgent)

    def require_tests(self) -> None:
        """Without a finding, the run has to have shown something to be right, and nothing to be in doubt."""
        super().require_tests()
        if self.ledger.new:
            return
        if self._unread:
            raise MutfuzzError(f"{self._unread} new failures could not be minimized; give the run more --time")
        if not self.verdicts.keys() & {Verdict.PASS, Verdict.NOT_RUN}:
            raise MutfuzzError(f"none of {self.verdicts.total()} tests succeeded, so nothing could be compared")
        for tally in self.ledger.status.rewrites:
            if not (tally.rewrote or tally.crashed):
                raise MutfuzzError(
                    f"--pass: {tally.name} changed none of {tally.tests} graphs, so it was not tested. "
                    "Give --model a model on which it fires, or --op an operator that it needs"
                )
