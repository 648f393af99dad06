"""Noticing a worker that will never answer.

The sandbox limits each test. The worker's own code has no such guard, so it leaves a sign of life whenever it waits
for the sandbox, and each task has a deadline besides, for a loop that keeps on testing.
"""

import contextlib
import time
from collections.abc import Iterator

import psutil

from mutfuzz.campaign.seeds import seconds_to_open
from mutfuzz.campaign.tasks import Fuzz, Minimize, Setup, Task
from mutfuzz.runner.channel import Slate
from mutfuzz.runner.sandbox import START_SECONDS, Limits

_LEAST_SILENCE = 60.0
_SILENT_LIMITS = 6  # a worker may be silent for so many of a test's time limits
_MINIMIZE_LIMITS = 15  # time for one failure, in a test's time limits; seeing a hang once takes five
_TEST_LIMITS = 15  # the most that one configuration takes, with the tests that tell a known failure from a new one
_WINDOW_OPERATORS, _NETWORK_OPERATORS = 20, 2000
_MEMORY_LIMITS = 2  # a worker that holds so many times a test's memory will not recover


def longest_silence(limits: Limits) -> float:
    return max(_LEAST_SILENCE, _SILENT_LIMITS * limits.seconds)


def seconds_to_minimize(operators: int, limits: Limits) -> float:
    return _MINIMIZE_LIMITS * limits.time_for(operators)


def most_seconds(task: Task, setup: Setup) -> float:
    """A task's deadline. Any task may have to start a compiler and open the seeds first."""
    limits = setup.limits
    start = START_SECONDS + sum(seconds_to_open(spec, limits) for spec in setup.seeds.values() if spec.is_users)
    start += max((seconds_to_open(spec, limits) for spec in setup.seeds.values()), default=0)
    if isinstance(task, Minimize):  # what it has at its own deadline is still anonymized and confirmed
        return start + 3 * seconds_to_minimize(task.operators or _NETWORK_OPERATORS, limits)
    for plan in task.plans if isinstance(task, Fuzz) else ():
        operators = _NETWORK_OPERATORS if plan.recipe.whole else _WINDOW_OPERATORS
        start += len(plan.configs) * _TEST_LIMITS * limits.time_for(operators)
    return start


class Pulse:
    """When a worker was last seen to live, and what it was doing. All processes share the monotonic clock."""

    def __init__(self, slate: Slate) -> None:
        self.slate, self._activity = slate, ""

    def beat(self, activity: str | None = None, extra_seconds: float = 0.0) -> None:
        self._activity = activity or self._activity
        self.slate.write(f"{time.monotonic() + extra_seconds:.1f} {self._activity}")

    @contextlib.contextmanager
    def during(self, activity: str) -> Iterator[None]:
        before = self._activity
        self.beat(activity)
        yield
        self.beat(before)

    def read(self) -> tuple[float, str]:
        """The seconds since the last beat, and the activity."""
        when, _, activity = self.slate.read().partition(" ")
        return time.monotonic() - float(when), activity


def trouble(process: psutil.Process, silence: float, limits: Limits) -> str | None:
    """Why a busy worker has to be replaced, if it has."""
    if process.status() == psutil.STATUS_STOPPED:
        return "was stopped by a signal"
    if silence > longest_silence(limits):
        return f"gave no sign of life for {silence:.0f} s"
    if process.memory_info().rss > (most := _MEMORY_LIMITS * max(limits.memory, Limits.memory)):
        return f"used more than {most >> 20} MB of memory"
    return None
