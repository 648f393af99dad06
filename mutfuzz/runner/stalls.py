"""Noticing early that a test is stuck where an earlier one was.

To be sure of an endless loop takes five time limits, which is the time of hundreds of tests. A mistake in a common
operator would cost that again and again, so after the first time a far shorter wait in the same stage will do.
"""

import math
import time
from collections import defaultdict

from mutfuzz.model.verdict import CODEGEN, LATER, RUNTIME, Symptom

_LEAST_SHARE = 0.1  # of the time limit
_MARGIN = 3  # times the longest stay that has come to an end

Place = tuple[str, str]  # a stage, and the target if the stage's work depends on it


class Stalls:
    """What one sandbox has seen of how long each stage takes."""

    def __init__(self) -> None:
        self._symptoms: dict[Place, Symptom] = {}  # in which a stall has ended
        self._longest: defaultdict[Place, float] = defaultdict(float)  # as shares of the time limit
        self.begin("", math.inf)

    def begin(self, target: str, limit: float) -> None:
        """Start to watch a job whose time limit is `limit` seconds."""
        self._target, self._limit = target, limit
        self._place: Place = "", ""
        self._since = self._seen = time.monotonic()

    def observe(self, stage: str) -> None:
        """Call it many times a second, and with no stage whenever the job has answered."""
        place = stage, self._target if stage in (CODEGEN, RUNTIME, LATER) else ""
        if place != self._place:
            self._longest[self._place] = max(self._longest[self._place], self._share)
            self._place, self._since = place, time.monotonic()
        self._seen = time.monotonic()

    @property
    def stay(self) -> float:
        """The seconds for which the job has been seen in its present stage."""
        return self._seen - self._since

    @property
    def _share(self) -> float:
        return self.stay / self._limit

    @property
    def _is_long(self) -> bool:
        return self._share > max(_LEAST_SHARE, _MARGIN * self._longest[self._place])

    def learn(self, symptom: Symptom) -> None:
        """The job had all its time, and ended so."""
        if symptom in (Symptom.HUNG, Symptom.MEMORY) and self._is_long:
            self._symptoms[self._place] = symptom

    def foreseen(self) -> Symptom | None:
        """How the job will presumably end, if it looks stuck."""
        return self._symptoms.get(self._place) if self._is_long else None
