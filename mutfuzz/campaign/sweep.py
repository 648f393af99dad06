"""Going through every argument of every operator, on each way into the compiler, before any comes up again.

Random mutation comes back to common operators long before it has tried a rare argument once.
"""

import functools
import random
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Self

from mutfuzz.campaign.returns import Returns
from mutfuzz.campaign.tasks import Tested
from mutfuzz.dialects.torch.catalog import SPECS
from mutfuzz.model.change import Way
from mutfuzz.model.verdict import Verdict
from mutfuzz.mutate.asks import SPELLINGS, asks, is_native
from mutfuzz.mutate.recipe import CALL, Ask, Recipe, RecipeStep

NATIVE_WAY: Way = ("onnx", True)
_MOST_REFUSALS = 2  # of an operator that a way has never taken, after which its other arguments are left out
_SAFE_RATIO = 8  # successes for each other result
_FIRST_SHARE, _LEAST_SHARE = 0.6, 0.05
_LEAST_FACTOR, _MOST_FACTOR = 0.5, 3.0


def is_a_call(recipe: Recipe) -> bool:
    return [step.mutation for step in recipe.steps] == [CALL]


def begins_with_a_call(recipe: Recipe) -> bool:
    return bool(recipe.steps) and recipe.steps[0].mutation == CALL


def call_of(spelling: str, ask: Ask, seed: str, rng: random.Random) -> Recipe:
    step = RecipeStep(CALL, rng.getrandbits(31), spelling, ask)
    return Recipe(seed, rng.getrandbits(31), steps=(step,), native=is_native(spelling))


@functools.cache
def _round(way: Way) -> list[tuple[str, Ask]]:
    """Each operator's first call, then each one's second, and so on."""
    spellings = [spelling for spelling in SPELLINGS if _is_distinct(spelling, way)]
    random.Random(str(way)).shuffle(spellings)
    turns = ((turn, spelling, ask) for spelling in spellings for turn, ask in enumerate(asks(spelling)))
    return [(spelling, ask) for _, spelling, ask in sorted(turns, key=lambda each: each[0])]


def _is_distinct(spelling: str, way: Way) -> bool:
    """An exported program does not tell a method from a function. Decomposed, it has no in-place operators either."""
    route, is_decomposed = way
    if is_native(spelling) or way == NATIVE_WAY:
        return is_native(spelling) and way == NATIVE_WAY
    namespace, _, name = spelling.partition(".")
    function = f"torch.{name.removesuffix('_') if is_decomposed else name}"
    return not (route == "export" and namespace == "Tensor" and function in SPECS)


def _key(way: Way, spelling: str) -> str:
    """It is text, so that it can be stored as JSON."""
    return f"{way} {spelling}"


@dataclass
class Sweep:
    """All of its state is stored with the campaign. An operator's record is kept for each way."""

    positions: dict[str, int] = field(default_factory=dict)  # calls so far, by way
    _refusals: Counter[str] = field(default_factory=Counter)
    _failures: Counter[str] = field(default_factory=Counter)
    _successes: Counter[str] = field(default_factory=Counter)

    def rounds(self, way: Way) -> float:
        """How often it has been through."""
        return self.positions.get(str(way), 0) / len(_round(way))

    def next(self, way: Way) -> tuple[str, Ask]:
        calls = _round(way)
        for _ in calls:
            position = self.positions.get(str(way), 0)
            self.positions[str(way)] = position + 1
            spelling, ask = calls[position % len(calls)]
            if not self._is_refused(way, spelling):
                break
        return spelling, ask

    def any(self, way: Way, rng: random.Random) -> tuple[str, Ask]:
        """One out of turn."""
        draws = rng.choices(_round(way), k=5)
        return next((call for call in draws if not self._is_refused(way, call[0])), draws[0])

    def _is_refused(self, way: Way, spelling: str) -> bool:
        key = _key(way, spelling)
        return not (self._successes[key] or self._failures[key]) and self._refusals[key] >= _MOST_REFUSALS

    def is_safe(self, way: Way, spelling: str) -> bool:
        """Whether the next call of an operator will most likely succeed."""
        key = _key(way, spelling)
        return self._successes[key] > _SAFE_RATIO * (self._failures[key] + self._refusals[key])

    def learn(self, tested: Tested) -> None:
        key = _key((tested.config.route, tested.config.decompose), str(tested.recipe.steps[0].family))
        if tested.verdict == Verdict.UNSUPPORTED:
            self._refusals[key] += not tested.config.dynamic  # a later run may have fixed sizes
        elif tested.verdict == Verdict.PASS:
            self._successes[key] += 1
        elif tested.verdict:
            self._failures[key] += 1

    def records(self) -> list[dict[str, int]]:
        return [self._refusals, self._failures, self._successes]

    @classmethod
    def restored(cls, positions: dict[str, int], records: Iterable[dict[str, int]]) -> Self:
        return cls(positions, *map(Counter, records))


@dataclass
class SweepShare:
    """Its share of the time for tests on the host. Each round gets half of the last one's, or more if it pays."""

    returns: Returns = field(default_factory=Returns)
    _share: float = _FIRST_SHARE
    _owed: float = 0.0  # seconds

    def is_due(self, rounds: float, usual_rate: float) -> bool:
        by_age = max(_LEAST_SHARE, _FIRST_SHARE / 2 ** min(9, int(rounds)))
        factor = min(_MOST_FACTOR, max(_LEAST_FACTOR, self.returns.against(usual_rate)))
        self._share = _FIRST_SHARE if rounds < 1 else min(_FIRST_SHARE, by_age * factor)
        return self._owed > 0

    def spend(self, seconds: float, *, is_its_own: bool) -> None:
        self._owed += self._share * seconds
        if is_its_own:
            self._owed -= seconds
