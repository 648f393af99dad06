"""How much a campaign has left to find, judged by how many of its findings it has met only once or twice."""

import math
from collections.abc import Sequence
from typing import Self

from pydantic import BaseModel

_LEAST_FINDINGS = 10  # for an estimate


class Outlook(BaseModel):
    once: int = 0  # findings that were met exactly so often
    twice: int = 0
    left: int | None = None  # none if it is too early to tell
    if_doubled: int | None = None  # of those, the ones that as much testing again would bring
    words: str = "Too few findings so far to tell how many are left."

    @classmethod
    def of(cls, sightings: Sequence[int]) -> Self:
        """From how often each finding was met. `left` is the bias-corrected Chao1 estimate, a lower bound."""
        once, twice = sightings.count(1), sightings.count(2)
        if len(sightings) < _LEAST_FINDINGS:
            return cls(once=once, twice=twice)
        left = once * (once - 1) / (2 * (twice + 1))
        if_doubled = round(left * (1 - math.exp(-once / left))) if left else 0
        seen = f"Of {len(sightings)} findings, {once} were met only once and {twice} twice."
        if if_doubled:
            guess = f"So roughly {round(left)} or more are left, and as long a run again should bring {if_doubled}."
        else:
            guess = "So these settings have about run dry; try other seeds, targets or passes."
        return cls(once=once, twice=twice, left=round(left), if_doubled=if_doubled, words=f"{seen} {guess}")
