"""Going through every argument of every operator, on each way into the compiler, before any comes up again.

Random mutation comes back to common operators long before it has tried a rare argument once.
"""

import functools
import random
from collections import Counter
from dataclasses import dataclass, field

from mutfuzz.campaign.tasks import Tested
from mutfuzz.dialects.torch.catalog import SPECS
from mutfuzz.model.change import Way
from mutfuzz.model.verdict import Verdict
from mutfuzz.mutate.asks import SPELLINGS, asks, is_native
from mutfuzz.mutate.recipe import CALL, Ask, Recipe, RecipeStep

NATIVE_WAY: Way = ("onnx", True)
_MOST_REFUSALS = 2  # of an operator that a way has never taken, after which its other arguments are left out


def is_a_call(recipe: Recipe) -> bool:
    return [step.mutation for step in recipe.steps] == [CALL]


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


@dataclass
class Sweep:
    positions: dict[str, int] = field(default_factory=dict)  # calls so far, by way; this is stored
    _refusals: Counter[tuple[Way, str]] = field(default_factory=Counter)
    _taken: set[tuple[Way, str]] = field(default_factory=set)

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
        return (way, spelling) not in self._taken and self._refusals[way, spelling] >= _MOST_REFUSALS

    def learn(self, tested: Tested) -> None:
        key = (tested.config.route, tested.config.decompose), str(tested.recipe.steps[0].family)
        if tested.verdict == Verdict.UNSUPPORTED:
            self._refusals[key] += 1
        elif tested.verdict:
            self._taken.add(key)
