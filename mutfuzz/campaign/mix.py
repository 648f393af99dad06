"""One search over both dialects. Each learns on its own, and ONNX graphs get a share of the time by their yield."""

import random
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import astuple, dataclass, field, replace
from typing import Any, Self

from mutfuzz.backends import registry
from mutfuzz.backends.target import HOST
from mutfuzz.campaign.kernel_share import LEVELS, QUICK_ROUTES, SCHEDULES, SYMBOLIC_SHARE, KernelShare
from mutfuzz.campaign.native import NativeSearch
from mutfuzz.campaign.returns import Returns
from mutfuzz.campaign.search import HOST_KINDS, Search, kind_for, worth_of
from mutfuzz.campaign.settings import Settings
from mutfuzz.campaign.shares import with_the_host
from mutfuzz.campaign.sweep import NATIVE_WAY, Sweep, SweepShare, begins_with_a_call, call_of, is_a_call
from mutfuzz.campaign.tasks import Plan, Tested
from mutfuzz.model.change import Way
from mutfuzz.model.config import NATIVE_ROUTE, SCRIPT_ROUTE, Config
from mutfuzz.model.finding import Finding
from mutfuzz.model.reach import OF_A_PART
from mutfuzz.mutate.aims import Aim, aim_at
from mutfuzz.mutate.recipe import QUICK_SEEDS, Ask, Recipe
from mutfuzz.support.errors import MutfuzzError

_LEAST_FACTOR, _MOST_FACTOR = 0.5, 2.5  # by which their yield may change the share that a backend gives ONNX graphs
_MOST_SHARE = 0.85
_PRIOR_SECONDS = 60.0  # in which both dialects are taken to have found the same
_TARGET_SWEEP_CHANCE = 0.7  # that a test for another target than the host is one call of an operator
_TYPED_CHANCE = 0.4  # that it is on other types than float32 instead
_OF_OTHER_TYPES = {"promote": 1.0, "wide_integers": 1.5}  # these bring operators of their own
_PLAIN_CALL = "torch.neg"  # for them to start from
_AFTER_A_CALL = {"dtype": 0.12, "inputs": 0.12}  # each with its chance
_LEAST_FOR_A_TARGET, _MOST_FOR_A_TARGET = 0.3, 2.5  # times its own share
_SLOW_WAY = ("export", True)  # it leads to much the same kernels as the others
_CALLS, _CALLS_FOR_A_TARGET = 12, 10  # that are planned together, so that they can share a module
_REACH_REWARD = 0.3  # for a test that reaches a part of the compiler first; a finding is worth 1.5 or more
_HALF_LIFE_SECONDS = 900.0  # after which a finding counts half in the yields


@dataclass
class MixedSearch(Search):
    """It is itself the search among PyTorch models."""

    native: NativeSearch = field(init=False)
    fixed_share: float | None = None  # where the user's seeds and operators decide it
    yields: dict[str, list[float]] = field(default_factory=lambda: {"torch": [0.0, 0.0], "onnx": [0.0, 0.0]})
    sweep: Sweep = field(default_factory=Sweep)
    sweeps: bool = False  # not for one who names seeds, operators or a pipeline, and so asks about those
    on_kernels: KernelShare = field(default_factory=KernelShare)
    of_targets: defaultdict[str, Returns] = field(default_factory=lambda: defaultdict(Returns))  # by kind of test
    sweep_share: SweepShare = field(default_factory=SweepShare)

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
        search.on_kernels = KernelShare.of(settings, is_narrowed=bool(is_narrowed or settings.choice["route"]))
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
        rates = {
            name: (r + self._usual_rate * _PRIOR_SECONDS) / (s + _PRIOR_SECONDS) for name, (r, s) in self.yields.items()
        }
        return min(_MOST_SHARE, usual * min(_MOST_FACTOR, max(_LEAST_FACTOR, rates["onnx"] / rates["torch"])))

    @property
    def _seconds(self) -> float:
        return sum(seconds for _, seconds in self.yields.values())

    def plans(self, rng: random.Random, kind: str, most: int) -> list[Plan]:
        """One `plan`, or single calls of operators in one configuration. Together they make at most `most` tests."""
        ways = self._swept_ways() if self.sweeps and not self.on_kernels.is_due(self._usual_rate) else []
        if ways and kind == "window":
            backend, way = min(ways, key=lambda each: self.sweep.rounds(each[1]))
            if self.sweep_share.is_due(self.sweep.rounds(way), self._usual_rate):
                return self._next_calls(rng, backend, way, min(most, _CALLS))
        if ways and kind not in HOST_KINDS and rng.random() < _TARGET_SWEEP_CHANCE:
            return self._calls_for_a_target(rng, kind, ways, min(most, _CALLS_FOR_A_TARGET))
        return [self.plan(rng, kind, most)]

    def plan(self, rng: random.Random, kind: str, most: int) -> Plan:
        """A whole network is exported only for those who ask for ONNX."""
        if kind != "whole" and self.on_kernels.is_due(self._usual_rate):
            return self._for_kernels(rng, kind, most)
        is_behind = self.yields["onnx"][1] < self.native_share * self._seconds
        is_due = is_behind and (kind != "whole" or self.fixed_share is not None) and rng.random() < 0.7
        return self.native.plan(rng, kind, most) if is_due or not self.seeds else super().plan(rng, kind, most)

    @property
    def _usual_rate(self) -> float:
        """The recent reward of a second, over all kinds of test."""
        kinds = (self.on_kernels.returns, self.sweep_share.returns, *self.of_targets.values())
        records = [*self.yields.values(), *([each.reward, each.seconds] for each in kinds)]
        return (sum(reward for reward, _ in records) + 1) / (sum(seconds for _, seconds in records) + 1)

    def _for_kernels(self, rng: random.Random, kind: str, most: int) -> Plan:
        """Schedules for the kernels of one mutant, fused or not."""
        backend, search = registry.named(self.on_kernels.backend), self if self.seeds else self.native
        recipe = search._recipe(rng, "window", backend)
        shares = {way: share for way, share in backend.space.WAY_SHARES.items() if way[0] in QUICK_ROUTES}
        has_own_routes = bool(self._routes(backend))
        route, decompose = self._pick(
            rng, "way", search._ways(backend, recipe, backend.space.WAY_SHARES if has_own_routes else shares)
        )
        named = [text for text in self.choice["target"] if kind_for(backend.target(text)) == kind]
        start = Config(route, backend=backend.name, decompose=decompose, dynamic=rng.random() < SYMBOLIC_SHARE)
        start = self._plain(rng, start.but(opt=rng.choice(LEVELS)))
        start = start.but(target=rng.choice(named or [HOST.name if kind == "window" else kind]))
        count = min(most, SCHEDULES if kind == "window" else SCHEDULES // 5)
        configs = (backend.schedules.with_random_primitives(start, rng) for _ in range(count))
        return Plan(recipe, tuple(dict.fromkeys(configs)), avoid=True, on_kernels=True)

    def _swept_ways(self) -> list[tuple[str, Way]]:
        """Each with its backend."""
        routes = self.choice["route"]
        ways = ((name, way) for name in self.choice.backends for way in registry.named(name).about.swept_ways)
        return [
            (name, way)
            for name, way in ways
            if (self.native.seeds if way == NATIVE_WAY else self.seeds and (way[0] in routes or not routes))
        ]

    def _next_calls(self, rng: random.Random, backend: str, way: Way, count: int) -> list[Plan]:
        config = self._plain(rng, Config(way[0], backend=backend, decompose=way[1]))
        return [
            Plan(call_of(op, ask, self._some_seed(rng), rng), (config,), avoid=True, packs=self.sweep.is_safe(way, op))
            for op, ask in [self.sweep.next(way) for _ in range(count)]
        ]

    def _calls_for_a_target(
        self, rng: random.Random, kind: str, ways: Sequence[tuple[str, Way]], count: int
    ) -> list[Plan]:
        """A code generator has a rule for each function and type, as an importer has for each operator."""
        ways = [each for each in ways if kind in registry.named(each[0]).targets] or ways
        backend, way = rng.choice([each for each in ways if each[1] != _SLOW_WAY] or ways)
        config = self._config(rng, Config(way[0], backend=backend, decompose=way[1]), kind, rng.choice(LEVELS))
        return [Plan(self._any_call(rng, way), (config,), avoid=True, packs=True) for _ in range(count)]

    def _any_call(self, rng: random.Random, way: Way) -> Recipe:
        if way != NATIVE_WAY and rng.random() < _TYPED_CHANCE:
            recipe = call_of(_PLAIN_CALL, Ask(0), self._some_seed(rng), rng)
            more = [self._step(rng, _OF_OTHER_TYPES) for _ in range(rng.choice([1, 2]))]
        else:
            recipe = call_of(*self.sweep.any(way, rng), self._some_seed(rng), rng)
            more = [self._step(rng, _AFTER_A_CALL)] if rng.random() < sum(_AFTER_A_CALL.values()) else []
        return replace(recipe, steps=(*recipe.steps, *more))

    def by_their_yield(self, shares: Mapping[str, float]) -> dict[str, float]:
        """The shares of the targets that the user has not named, each changed by what it has lately paid."""
        if self.choice["target"] or not self.guided:
            return dict(shares)
        factors = {kind: self.of_targets[kind].against(self._usual_rate) for kind in shares if kind != "window"}
        changed = {
            kind: shares[kind] * min(_MOST_FOR_A_TARGET, max(_LEAST_FOR_A_TARGET, f)) for kind, f in factors.items()
        }
        return with_the_host(changed, has_only_onnx=not self.seeds)

    def _some_seed(self, rng: random.Random) -> str:
        """For a mutant that takes only activations from it."""
        return rng.choice([seed for seed in QUICK_SEEDS if seed in self.seeds] or self.seeds or self.native.seeds)

    def _returns_of(self, recipe: Recipe, config: Config) -> Returns | None:
        """The record of the kind of test that this is, unless it is a mutant for the host."""
        if (kind := kind_for(registry.target_of(config))) not in HOST_KINDS:
            return self.of_targets[kind]
        if config.route == SCRIPT_ROUTE:
            return self.on_kernels.returns
        return self.sweep_share.returns if is_a_call(recipe) else None

    def _add_to_the_yields(self, recipe: Recipe, reward: float, seconds: float) -> None:
        kept = 0.5 ** (seconds / _HALF_LIFE_SECONDS)
        self.yields = {dialect: [each * kept for each in record] for dialect, record in self.yields.items()}
        record = self.yields["onnx" if recipe.native else "torch"]
        record[:] = record[0] + reward, record[1] + seconds

    def learn(self, tested: Tested, news: Sequence[str]) -> None:
        recipe, seconds, is_on_a_kernel = tested.recipe, self.cost(tested), tested.config.route == SCRIPT_ROUTE
        reward = _REACH_REWARD * any(feature.startswith(OF_A_PART) for feature in news)
        self.on_kernels.spend(seconds, is_its_own=is_on_a_kernel)
        if returns := self._returns_of(recipe, tested.config):
            returns.add(reward, seconds)
        if is_on_a_kernel:
            return
        if registry.target_of(tested.config).is_host:
            self.sweep_share.spend(seconds, is_its_own=is_a_call(recipe))
            if is_a_call(recipe):
                self.sweep.learn(tested)
        if not begins_with_a_call(recipe):
            self._add_to_the_yields(recipe, reward, seconds)
            Search.learn(self.native if recipe.native else self, tested, news)

    def credit(self, recipe: Recipe, config: Config, new: Sequence[Finding], seconds: float) -> None:
        is_on_a_kernel, cost = config.route == SCRIPT_ROUTE, self.minimizing_cost(seconds)
        if returns := self._returns_of(recipe, config):
            is_all_its_own = registry.target_of(config).is_host
            own = (finding for finding in new if is_all_its_own or finding.cuda_only)  # the host would show the others
            returns.add(sum(map(worth_of, own)), cost)
        if not (is_on_a_kernel or begins_with_a_call(recipe)):
            self._add_to_the_yields(recipe, sum(map(worth_of, new)), cost)
            Search.credit(self.native if recipe.native else self, recipe, config, new, seconds)

    def dump(self) -> dict[str, Any]:
        of_targets = {kind: astuple(returns) for kind, returns in self.of_targets.items()}
        own: dict[str, Any] = {"native": self.native.dump(), "yields": self.yields, "sweep": self.sweep.positions}
        own |= {"operators": self.sweep.records(), "calls": astuple(self.sweep_share.returns)}
        return super().dump() | own | {"kernels": astuple(self.on_kernels.returns), "targets": of_targets}

    def restore(self, saved: dict[str, Any]) -> None:
        """Earlier releases stored less. A run that had one dialect alone says nothing about their shares."""
        super().restore(saved)
        self.sweep = Sweep.restored(saved.get("sweep", {}), saved.get("operators", ()))
        self.sweep_share.returns = Returns(*saved.get("calls", ()))
        self.on_kernels.returns = Returns(*saved.get("kernels", ()))
        self.of_targets.update({kind: Returns(*pair) for kind, pair in saved.get("targets", {}).items()})
        if "native" in saved:
            self.native.restore(saved["native"])
            if all(seconds for _, seconds in saved["yields"].values()):
                self.yields = saved["yields"]
