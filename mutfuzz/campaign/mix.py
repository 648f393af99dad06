"""One search over both dialects. Each learns on its own, and ONNX graphs get a share of the time by their yield."""

import random
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

from mutfuzz.backends import registry
from mutfuzz.campaign.native import NativeSearch
from mutfuzz.campaign.search import Search, worth_of
from mutfuzz.campaign.settings import Settings
from mutfuzz.campaign.sweep import NATIVE_WAY, Sweep, call_of, is_a_call
from mutfuzz.campaign.tasks import Plan, Tested
from mutfuzz.model.change import Way
from mutfuzz.model.config import NATIVE_ROUTE, Config
from mutfuzz.model.finding import Finding
from mutfuzz.mutate.aims import Aim, aim_at
from mutfuzz.mutate.recipe import QUICK_SEEDS, Recipe
from mutfuzz.support.errors import MutfuzzError

_LEAST_FACTOR, _MOST_FACTOR = 0.5, 2.5  # by which their yield may change the share that a backend gives ONNX graphs
_MOST_SHARE = 0.85
_PRIOR_SECONDS = 60.0  # in which both dialects are taken to have found the same
_FIRST_SWEEP_SHARE, _LEAST_SWEEP_SHARE = 0.6, 0.05  # of the time for tests; each sweep gets half of the last one's


@dataclass
class MixedSearch(Search):
    """It is itself the search among PyTorch models."""

    native: NativeSearch = field(init=False)
    fixed_share: float | None = None  # where the user's seeds and operators decide it
    yields: dict[str, list[float]] = field(default_factory=lambda: {"torch": [0.0, 0.0], "onnx": [0.0, 0.0]})
    sweep: Sweep = field(default_factory=Sweep)
    sweeps: bool = False  # not for one who names seeds, operators or a pipeline, and so asks about those
    _sweep_share: float = _FIRST_SWEEP_SHARE
    _owed_to_the_sweep: float = 0.0  # seconds

    def __post_init__(self) -> None:
        self.native = NativeSearch(self.choice, (), self.guided, self.repeatable)

    @classmethod
    def of(cls, settings: Settings, repeatable: bool = False) -> Self:
        search = cls(settings.choice, list(settings.seeds()), settings.guided, repeatable)
        search.divide(settings, ())
        is_narrowed = (
            settings.model or settings.op or any(settings.choice[key] for key in ("passes", "opt", "schedule"))
        )
        search.sweeps = settings.guided and not is_narrowed
        return search

    def divide(self, settings: Settings, found_onnx: Collection[str]) -> None:
        """Say which seeds and operators each dialect gets. Some files show that they are ONNX only once opened."""
        routes, seeds = self.choice["route"], settings.seeds()
        graphs = [name for name, spec in seeds.items() if spec.is_native or name in found_onnx]
        modules = [name for name in seeds if name not in graphs]
        takes_onnx = bool(self._usual_shares)
        may_be_native = takes_onnx and (not routes or bool({NATIVE_ROUTE, "onnx"} & set(routes)))
        if not may_be_native and ((settings.model and graphs) or NATIVE_ROUTE in routes):
            what = f"{graphs[0]} is an ONNX graph, which" if settings.model and graphs else "An ONNX graph"
            raise MutfuzzError(f"--route: {what} needs the route {NATIVE_ROUTE}, and a backend that reads ONNX")
        self.seeds = modules if set(routes) != {NATIVE_ROUTE} else []
        aims = list(map(aim_at, settings.op))
        is_asked = not routes or NATIVE_ROUTE in routes or any(not aim.torch for aim in aims)
        self.native.seeds = [] if not may_be_native else list(seeds) if is_asked else graphs if settings.model else []
        if aims:
            self._aim(aims)
        own = len(graphs) / len(seeds) if settings.model else 0.0
        if NATIVE_ROUTE in routes or own or settings.op:
            by_aims = len(self.native.aims) / max(1, len(self.aims) + len(self.native.aims))
            self.fixed_share = max(own, by_aims, 1 / len(routes) if NATIVE_ROUTE in routes else 0.0)
        for search in (self, self.native):
            search.keep_pool()

    def _aim(self, aims: Sequence[Aim]) -> None:
        """A name of a dialect that is not fuzzed stands for its kin in the other."""

        def reachable(aim: Aim) -> Aim:
            return Aim(aim.name, aim.torch if self.seeds else (), aim.onnx if self.native.seeds else ())

        aims = [own if (own := reachable(aim)).torch or own.onnx else reachable(aim.kin) for aim in aims]
        if lost := [aim.name for aim in aims if not (aim.torch or aim.onnx)]:
            dialect = "PyTorch" if self.seeds else "ONNX"
            raise MutfuzzError(
                f"--op: {dialect} has no {lost[0]}, and these routes and seeds give only {dialect} models"
            )
        self.aims, self.native.aims = [aim.torch for aim in aims if aim.torch], [aim.onnx for aim in aims if aim.onnx]
        self.seeds, self.native.seeds = self.seeds if self.aims else [], self.native.seeds if self.native.aims else []

    @property
    def _usual_shares(self) -> list[float]:
        backends = map(registry.named, self.choice.backends)
        return [backend.onnx_graphs.share for backend in backends if NATIVE_WAY in backend.space.WAY_SHARES]

    @property
    def native_share(self) -> float:
        if not (self.seeds and self.native.seeds):
            return float(not self.seeds)
        usual = sum(self._usual_shares) / len(self.choice.backends)
        if self.fixed_share is not None or not self.guided:
            return self.fixed_share or usual
        average = (sum(reward for reward, _ in self.yields.values()) + 1) / (self._seconds + 1)
        rates = {name: (r + average * _PRIOR_SECONDS) / (s + _PRIOR_SECONDS) for name, (r, s) in self.yields.items()}
        return min(_MOST_SHARE, usual * min(_MOST_FACTOR, max(_LEAST_FACTOR, rates["onnx"] / rates["torch"])))

    @property
    def _seconds(self) -> float:
        return sum(seconds for _, seconds in self.yields.values())

    def plan(self, rng: random.Random, kind: str, most: int) -> Plan:
        """A whole network is exported only for those who ask for ONNX."""
        if kind == "window" and self.sweeps and (ways := self._swept_ways()):
            backend, way = min(ways, key=lambda each: self.sweep.rounds(each[1]))
            self._sweep_share = max(_LEAST_SWEEP_SHARE, _FIRST_SWEEP_SHARE / 2 ** min(9, int(self.sweep.rounds(way))))
            if self._owed_to_the_sweep > 0:
                return self._next_call(rng, backend, way)
        is_behind = self.yields["onnx"][1] < self.native_share * self._seconds
        is_due = is_behind and (kind != "whole" or self.fixed_share is not None) and rng.random() < 0.7
        return self.native.plan(rng, kind, most) if is_due or not self.seeds else super().plan(rng, kind, most)

    def _swept_ways(self) -> list[tuple[str, Way]]:
        """Each with its backend."""
        routes = self.choice["route"]
        ways = ((name, way) for name in self.choice.backends for way in registry.named(name).about.swept_ways)
        return [
            (name, way)
            for name, way in ways
            if (self.native.seeds if way == NATIVE_WAY else self.seeds and (way[0] in routes or not routes))
        ]

    def _next_call(self, rng: random.Random, backend: str, way: Way) -> Plan:
        recipe = call_of(*self.sweep.next(way), self._some_seed(rng), rng)
        return Plan(recipe, (self._plain(rng, Config(way[0], backend=backend, decompose=way[1])),), avoid=True)

    def _some_seed(self, rng: random.Random) -> str:
        """For a mutant that takes only activations from it."""
        return rng.choice([seed for seed in QUICK_SEEDS if seed in self.seeds] or self.seeds or self.native.seeds)

    def learn(self, tested: Tested, news: Sequence[str]) -> None:
        self._owed_to_the_sweep += self._sweep_share * self.cost(tested)
        if is_a_call(tested.recipe):
            self._owed_to_the_sweep -= self.cost(tested)
            self.sweep.learn(tested)
            return
        self.yields[_dialect(tested.recipe)][1] += self.cost(tested)
        Search.learn(self.native if tested.recipe.native else self, tested, news)

    def credit(self, recipe: Recipe, config: Config, new: Sequence[Finding], seconds: float) -> None:
        if is_a_call(recipe):
            return
        record = self.yields[_dialect(recipe)]
        record[:] = record[0] + sum(map(worth_of, new)), record[1] + self.minimizing_cost(seconds)
        Search.credit(self.native if recipe.native else self, recipe, config, new, seconds)

    def dump(self) -> dict[str, Any]:
        return super().dump() | {"native": self.native.dump(), "yields": self.yields, "sweep": self.sweep.positions}

    def restore(self, saved: dict[str, Any]) -> None:
        """Earlier releases stored less. A run that had one dialect alone says nothing about their shares."""
        super().restore(saved)
        self.sweep.positions = saved.get("sweep", {})
        if "native" in saved:
            self.native.restore(saved["native"])
            if all(seconds for _, seconds in saved["yields"].values()):
                self.yields = saved["yields"]


def _dialect(recipe: Recipe) -> str:
    return "onnx" if recipe.native else "torch"
