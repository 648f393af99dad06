"""Trying edits to the compiler's Python, to see with which of them a failing test succeeds.

The edits are made in memory, in a process of their own: an edited compiler may hang or die.
"""

import multiprocessing
import os
import signal
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from multiprocessing.connection import Connection
from types import FunctionType

from mutfuzz.backends.base import PythonParts
from mutfuzz.backends.monitor import Monitor
from mutfuzz.model.config import Config
from mutfuzz.model.verdict import Component, Verdict
from mutfuzz.oracle.judge import judge
from mutfuzz.routes.exported import Exported
from mutfuzz.runner.calls import precision
from mutfuzz.runner.lines.definitions import Definition, in_effect
from mutfuzz.runner.lines.edits import Edit
from mutfuzz.runner.trial import Trial
from mutfuzz.support.errors import Rejected, rejecting
from mutfuzz.support.log import dropping

_SECONDS_AN_EDIT = 5.0
_SLOWDOWN, _LEEWAY_SECONDS = 3, 0.2  # an edit that makes its own part slower than this is taken to loop for ever
_MOST_REPAIRS = 4


@dataclass(frozen=True)
class Test:
    trial: Trial
    config: Config
    exported: Exported
    fails: bool

    def succeeds(self) -> bool:
        """With the compiler as it is now. Most edits give a wrong first result, which is quick to see."""
        self.exported.memo.clear()
        with dropping("it fails with the edit", Rejected), rejecting():
            monitor, reference = Monitor(), self.trial.reference
            actual = self.trial.execute(
                self.trial.compile(self.config, monitor), reference.inputs, self.config, monitor
            )
            is_right = judge(reference, actual, precision(self.config, monitor)).verdict == Verdict.PASS
            return is_right and self.trial.test(self.config, Monitor()).verdict == Verdict.PASS
        return False


@dataclass(frozen=True)
class Candidate:
    definition: Definition
    edit: Edit
    part: Component  # of the compiler, which the edit is in


@dataclass(frozen=True)
class Repair:
    candidate: Candidate
    neighbours: int  # how many of them succeed with it


@dataclass
class Workshop:
    parts: PythonParts
    failing: Test
    neighbours: Sequence[Test]
    functions: set[FunctionType]  # all that the failing test runs

    def repairs(self, candidates: Sequence[Candidate], seconds: float) -> list[Repair]:
        """Those that are found in so many seconds, the best first."""
        found = []
        for position, neighbours in self._results(candidates, time.monotonic() + seconds):
            if neighbours is not None:
                found.append(Repair(candidates[position], neighbours))
            if sum(repair.neighbours == len(self.neighbours) for repair in found) >= _MOST_REPAIRS:
                break
        return sorted(found, key=lambda repair: (-repair.neighbours, -repair.candidate.edit.grounds))

    def _results(self, candidates: Sequence[Candidate], deadline: float) -> Iterator[tuple[int, int | None]]:
        """After an edit that takes its process down, another process goes on with the next."""
        position = 0
        while position < len(candidates) and time.monotonic() < deadline:
            ours, theirs = multiprocessing.Pipe(duplex=False)
            if not (child := os.fork()):
                try:
                    self._work(candidates[position:], theirs)
                finally:
                    os._exit(0)
            theirs.close()
            try:
                with dropping("an edit has ended its process", EOFError):
                    while (left := deadline - time.monotonic()) > 0 and ours.poll(min(left, _SECONDS_AN_EDIT)):
                        yield position, ours.recv()
                        position += 1
                position += 1
            finally:
                os.kill(child, signal.SIGKILL)
                os.waitpid(child, 0)
                ours.close()

    def _work(self, candidates: Sequence[Candidate], results: Connection) -> None:
        """Many edits change nothing in this model's module, or all change the same. Each module is run once."""
        verdicts, limits = {}, {}
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        for part in {candidate.part for candidate in candidates}:
            start = time.monotonic()
            verdicts[part, self._digest(part)] = False
            limits[part] = _SLOWDOWN * (time.monotonic() - start) + _LEEWAY_SECONDS
        for candidate in candidates:
            with candidate.edit.applied(), in_effect(candidate.definition, self.functions):
                signal.setitimer(signal.ITIMER_REAL, limits[candidate.part])
                key = candidate.part, self._digest(candidate.part)
                signal.setitimer(signal.ITIMER_REAL, 2 * _SECONDS_AN_EDIT)  # in case the sandbox is gone
                if key not in verdicts:
                    verdicts[key] = key[1] is not None and self.failing.succeeds()
                results.send(sum(test.succeeds() for test in self.neighbours) if verdicts[key] else None)
            self.failing.exported.memo.clear()

    def _digest(self, part: Component) -> int | None:
        """None if the compiler raises before that part is through."""
        with dropping("it raises with the edit", Rejected), rejecting():
            return self.parts.digest(replace(self.failing.exported, memo={}), self.failing.config, part)
        return None
