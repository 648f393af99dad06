"""Choosing what to test next: effort goes to what has lately paid, for each CPU-second."""

import math
import random
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from mutfuzz.backends import registry
from mutfuzz.backends.base import Feed
from mutfuzz.backends.choice import Choice, quick, within_reach
from mutfuzz.backends.registry import Backend, backend_of
from mutfuzz.backends.target import HOST, Target
from mutfuzz.campaign.tasks import Plan, Tested
from mutfuzz.dialects.torch.catalog import FAMILIES
from mutfuzz.model.change import Way
from mutfuzz.model.config import SCRIPT_ROUTE, Config
from mutfuzz.model.finding import Finding
from mutfuzz.model.severity import Severity
from mutfuzz.model.verdict import Verdict
from mutfuzz.mutate.aims import aimed
from mutfuzz.mutate.families import BY_PATTERN
from mutfuzz.mutate.recipe import (
    MUTATIONS,
    PATTERNS,
    TAKE_FAMILY,
    TORCH_MUTATIONS,
    Recipe,
    RecipeStep,
    dump_recipe,
    load_recipe,
)
from mutfuzz.support.errors import MutfuzzError

HOST_KINDS = ("window", "whole")  # the kinds of test that are for the host, unless the user names a target
_AGAIN = 0.2  # how much less likely a way in is once the mutant has taken it
_FROM_POOL, _AVOID_KNOWN = 0.15, 0.85
_DEEPEST, _POOL_SIZE = 7, 1000
_DECAY = 0.995  # of an arm's record, each time that it is played
_SECOND_PASS_SHARE = 0.15
_VARIANT_SHARE = 0.5
_MOST_WAYS = 3  # that a pattern tries
_SEVERITY_REWARDS = {Severity.HIGH: 4.0, Severity.MEDIUM: 3.0, Severity.LOW: 1.5}
_DEEP_AND_SILENT = 10.0  # times as much: nobody notices such a defect, and no importer's test finds it
_FEATURE_REWARDS = {"pass": 1.0, "rewrite": 0.5, "line": 0.5, "argument": 0.1}
# Costs by route for a repeatable campaign, whose choices must not depend on a clock.
_NOMINAL_SECONDS = {"export": 0.25, "onnx": 0.08, "fx": 0.06, "torchscript": 0.45, "onnx-dynamo": 0.35, "module": 2.0}
_NOMINAL_SECONDS[SCRIPT_ROUTE] = 0.1
_NOMINAL_MINIMIZING_SECONDS = 2.0


@dataclass
class Search:
    """All of its state is plain data, stored with the campaign."""

    choice: Choice
    seeds: Sequence[str]
    guided: bool = True
    repeatable: bool = False
    aims: Sequence[Sequence[str]] = ()  # the spellings of each operator that mutants are to contain
    arms: dict[str, list[float]] = field(default_factory=dict)  # reward, seconds, tests, wasted tests
    pool: list[Recipe] = field(default_factory=list)  # mutants that reached something new
    spent: dict[str, float] = field(default_factory=dict)  # seconds on each kind of test

    def _worth(self, arm: str) -> float:
        """An arm's reward per second against the average, less its share of unsupported and known cases."""
        if not self.guided or "all" not in self.arms:
            return 1.0
        reward, seconds, tests, wasted = self.arms.get(arm, [0.0] * 4)
        overall = self.arms["all"]
        average = (overall[0] + 1) / (overall[1] + 1)
        rate = (reward + average * 3) / (seconds + 3) / average
        novelty = 1 + 4 / (2 + tests)
        return novelty * min(3.0, max(0.33, rate)) * math.pow(max(0.03, 1 - wasted / (tests + 1)), 1.5)

    def _pick(self, rng: random.Random, kind: str, priors: dict[Any, float]) -> Any:
        return rng.choices(list(priors), [prior * self._worth(f"{kind}:{key}") for key, prior in priors.items()])[0]

    def _step(self, rng: random.Random, mutations: dict[str, float]) -> RecipeStep:
        mutation = self._pick(rng, "mutation", mutations)
        names = []  # the family is the best of a few draws, which is cheaper than weighing them all
        if mutation in TAKE_FAMILY:
            names = rng.choices(list(FAMILIES), _FAMILY_PRIORS, k=6)
        elif mutation in BY_PATTERN:
            names = rng.choices(BY_PATTERN[mutation], k=3)
        family = self._pick(rng, "family", dict(Counter(names))) if names else None
        return RecipeStep(mutation, rng.getrandbits(31), family)

    def plan(self, rng: random.Random, kind: str, most: int) -> Plan:
        """A mutant and up to `most` configurations. `kind` is one of `HOST_KINDS`, or the name of another target."""
        backends = [backend for backend in map(registry.named, self.choice.backends) if self._serves(backend, kind)]
        lead = rng.choice(backends)  # its patterns are grown, and all test the mutant
        recipe = self._recipe(rng, kind, lead)
        backends.sort(key=lambda backend: backend is not lead)
        configs = [config for backend in backends for config in self._configs(rng, kind, backend, recipe, most)]
        avoids = rng.random() < _AVOID_KNOWN or recipe.whole
        return Plan(recipe, tuple(dict.fromkeys(configs))[:most], avoids, recipe.native or bool(_feed(lead, recipe)))

    def _serves(self, backend: Backend, kind: str) -> bool:
        return kind in HOST_KINDS or kind in backend.targets

    def _configs(self, rng: random.Random, kind: str, backend: Backend, recipe: Recipe, most: int) -> list[Config]:
        if feed := _feed(backend, recipe):
            return self._fed(rng, kind, backend, recipe, feed)[:most]
        ways, configs = self._ways(backend, recipe, backend.space.WAY_SHARES), []
        for _ in range(min(most, len(backend.space.WAY_SHARES), 3 if kind == "window" else 1)):
            route, decompose = self._pick(rng, "way", ways)
            ways[route, decompose] *= _AGAIN
            configs.append(self._config(rng, Config(route, backend=backend.name, decompose=decompose), kind))
        return configs

    def _mutation(self, rng: random.Random, backend: Backend) -> RecipeStep:
        return self._step(rng, {**MUTATIONS, **TORCH_MUTATIONS, **backend.about.mutations})

    def _recipe(self, rng: random.Random, kind: str, backend: Backend) -> Recipe:
        if self.guided and self.pool and kind != "whole" and rng.random() < _FROM_POOL:
            recipe, depth = (self.pool[max(rng.randrange(len(self.pool)) for _ in range(2))], rng.choice([1, 1, 2]))
            return replace(recipe, steps=(*recipe.steps, *(self._mutation(rng, backend) for _ in range(depth))))
        recipe = self._fresh(rng, kind, backend)
        return aimed(recipe, rng.choice(rng.choice(self.aims)), rng) if self.aims else recipe

    def _fresh(self, rng: random.Random, kind: str, backend: Backend) -> Recipe:
        patterns = pattern_priors(backend, kind)
        recipe = Recipe(rng.choice(self.seeds), rng.getrandbits(31), kind == "whole")
        depth = rng.choice([3, 5, 8] if recipe.whole else [1, 1, 2, 2, 3, 4])
        if patterns and rng.random() < backend.about.pattern_share:
            recipe = replace(recipe, steps=(self._step(rng, patterns),))
            depth = depth if recipe.whole else rng.choices([0, 1, 2], [0.75, 0.2, 0.05])[0]
        depth += 0 if recipe.whole else backend.about.extra_mutations
        return replace(recipe, steps=(*recipe.steps, *(self._mutation(rng, backend) for _ in range(depth))))

    def _fed(self, rng: random.Random, kind: str, backend: Backend, recipe: Recipe, feed: Feed) -> list[Config]:
        """The steps that a pattern is for, on each of a few ways in. One export and one import serve a whole way."""
        intact = {way: share for way, share in feed.ways.items() if way[0] in (self._routes(backend) or way[:1])}
        ways, configs = self._ways(backend, recipe, intact or backend.space.WAY_SHARES), list[Config]()
        pipelines = self._pipelines(rng, kind, feed)
        while ways and len(configs) < _MOST_WAYS * len(pipelines):
            route, decompose = way = self._pick(rng, "way", ways)
            del ways[way]
            start = Config(route, backend=backend.name, decompose=decompose)
            shared = self._config(rng, start, kind, 0)
            is_dynamic = shared.dynamic or (feed.is_symbolic and not (self.choice["opt"] or self.choice["route"]))
            exporting = {"dynamic": is_dynamic, "opset": shared.opset, "fold": shared.fold}
            configs += [
                self._config(rng, start.but(passes=passes), kind, opt).but(**exporting) for opt, passes in pipelines
            ]
        return configs

    def _pipelines(self, rng: random.Random, kind: str, feed: Feed) -> list[tuple[int | None, tuple[str, ...]]]:
        """Levels, each with the passes to run ahead of it."""
        if self.choice["opt"] or self.choice["passes"]:  # who names a pipeline gets exactly that one
            return [(None, ())]
        drawn: list[tuple[int | None, tuple[str, ...]]]
        drawn = [(opt, ()) for opt, chance in feed.levels.items() if rng.random() < chance]
        if kind not in HOST_KINDS:
            return drawn or [(opt, ()) for opt in list(feed.levels)[-1:]]
        for names, chance in feed.passes.items():
            if rng.random() < chance or not drawn:
                after = rng.choice(list(feed.passes)) if rng.random() < _SECOND_PASS_SHARE else ""
                drawn.append((0, tuple(dict.fromkeys(f"{names} {after}".split()))))
        return drawn or [(None, ())]

    def _routes(self, backend: Backend) -> Sequence[str]:
        """Those that the user named for a model of PyTorch's."""
        return [route for route in self.choice.routes_of(backend.name) if route in self.choice["route"]]

    def _ways(self, backend: Backend, recipe: Recipe, shares: Mapping[Way, float]) -> dict[Way, float]:
        """The ways in, weighted by how the mutant's seed, pattern and new operators have fared on each."""
        parts = [_origin(recipe), *(step.family for step in recipe.steps if step.family)]
        ways = {
            way: prior * math.prod(self._worth(f"support:{part}:{way}") for part in parts)
            for way, prior in shares.items()
            if way[0] in (self._routes(backend) or way[:1])
        }
        if not ways:
            raise MutfuzzError(f"--route: {backend.name} takes none of {', '.join(self.choice['route'])}")
        return ways

    def _config(self, rng: random.Random, config: Config, kind: str, opt: int | None = None) -> Config:
        """What the user chose, drawn from; and now and then a variation of what was left open."""
        choice, backend = self.choice, backend_of(config)
        levels = backend.space.LEVEL_SHARES
        if opt is None:
            opt = self._pick(rng, "opt", {level: levels.get(level, 1.0) for level in choice["opt"] or levels})
        named = [text for text in choice["target"] if kind in ("whole", kind_for(backend.target(text)))]
        config = within_reach(config.but(opt=opt, target=self._target(rng, backend, kind, named)))
        is_quick = config.target in backend.targets
        for variation in backend.space.VARIATIONS:
            name, arm = variation.option.name, f"extra:{variation.option.name}"
            is_chosen = any(choice[key] for key in (name, *variation.unless))
            is_open = not is_chosen and (name != "target" or backend.target(config.target).is_host)
            is_open = is_open and config[variation.option] == variation.option.default and variation.only_if(config)
            if is_open and rng.random() < variation.share * (self._worth(arm) if arm in self.arms else 1):
                config = variation.along(config.with_value(variation.option, variation.draw(rng)))
                is_quick = is_quick and not variation.as_users_do
        return self._as_chosen(rng, quick(config) if is_quick else config)

    def _target(self, rng: random.Random, backend: Backend, kind: str, named: Sequence[str]) -> str:
        """Who gives a target as JSON gets exactly that one. Its name stands for its variants too, half of the time."""
        text = rng.choice(named or [HOST.name if kind in HOST_KINDS else kind])
        variants = backend.targets[text].variants if text in backend.targets else ()
        return rng.choice(variants) if variants and rng.random() < _VARIANT_SHARE else text

    def _plain(self, rng: random.Random, config: Config) -> Config:
        """With what the user chose, and no variation."""
        opt, target = (
            rng.choice(self.choice["opt"] or [config.opt]),
            rng.choice(self.choice["target"] or [config.target]),
        )
        return self._as_chosen(rng, quick(config.but(opt=opt, target=target)))

    def _as_chosen(self, rng: random.Random, config: Config) -> Config:
        for option in backend_of(config).options:
            if self.choice[option.name] and option not in (Config.opt, Config.target):
                config = config.with_value(option, rng.choice(self.choice[option.name]))
        return within_reach(config)

    def _arms_of(self, recipe: Recipe, config: Config) -> set[str]:
        way = config.route, config.decompose
        arms = {"all", f"way:{way}", f"support:{_origin(recipe)}:{way}", f"opt:{config.opt}"}
        arms |= {f"extra:{name}" for name, _ in config.options if name in (Config.passes.name, Config.dynamic.name)}
        for step in (*recipe.steps[:1], *recipe.steps[-3:]):
            arms.add(f"mutation:{step.mutation}")
            if step.family:
                arms |= {f"family:{step.family}", f"support:{step.family}:{way}"}
        return arms

    def cost(self, tested: Tested) -> float:
        return _NOMINAL_SECONDS[tested.config.route] * (1 + tested.operators / 8) if self.repeatable else tested.seconds

    def minimizing_cost(self, seconds: float) -> float:
        return _NOMINAL_MINIMIZING_SECONDS if self.repeatable else seconds

    def learn(self, tested: Tested, news: Sequence[str]) -> None:
        """`news` are the features that no test had reached."""
        says_nothing = tested.verdict in (None, Verdict.UNSUPPORTED, Verdict.INVALID, Verdict.INCONCLUSIVE)
        is_wasted = says_nothing or bool(tested.known)
        kinds = {feature.partition(":")[0] for feature in news}
        reward = 0.0 if is_wasted else sum(worth for kind, worth in _FEATURE_REWARDS.items() if kind in kinds)
        if not tested.recipe.whole:
            for arm in self._arms_of(tested.recipe, tested.config):
                before = self.arms.get(arm, [0.0] * 4)
                now = (reward, self.cost(tested), 1.0, float(is_wasted))
                self.arms[arm] = [old * _DECAY + new for old, new in zip(before, now, strict=True)]
        is_fertile = reward and not tested.failure and not tested.recipe.whole and len(tested.recipe.steps) < _DEEPEST
        if is_fertile and tested.recipe not in self.pool[-1:]:
            self.pool.append(tested.recipe)
            del self.pool[:-_POOL_SIZE]

    def credit(self, recipe: Recipe, config: Config, new: Sequence[Finding], seconds: float) -> None:
        """A failure was minimized: a new finding pays, and a known one was an expense."""
        for arm in self._arms_of(recipe, config) & self.arms.keys():
            self.arms[arm][0] += sum(map(worth_of, new))
            self.arms[arm][1] += 0 if new else self.minimizing_cost(seconds)

    def dump(self) -> dict[str, Any]:
        return {"arms": self.arms, "pool": [dump_recipe(recipe) for recipe in self.pool], "spent": self.spent}

    def restore(self, saved: dict[str, Any]) -> None:
        self.arms, self.spent = saved["arms"], saved["spent"]
        self.pool = list(map(load_recipe, saved["pool"]))
        self.keep_pool()

    def keep_pool(self) -> None:
        """Only what this run's seeds and operators allow."""
        aims: set[str | None] = {spelling for spellings in self.aims for spelling in spellings} or {None}
        self.pool = [recipe for recipe in self.pool if recipe.seed in self.seeds and recipe.aim in aims]


def kind_for(target: Target) -> str:
    """The kind of test that tests a window on this target."""
    return "window" if target.is_host else target.name


def pattern_priors(backend: Backend, kind: str) -> dict[str, float]:
    feeds = backend.space.FEEDS
    return {name: PATTERNS[name] * (1 if kind in HOST_KINDS else feed.off_host) for name, feed in feeds.items()}


def _feed(backend: Backend, recipe: Recipe) -> Feed | None:
    return None if recipe.whole else backend.space.FEEDS.get(recipe.steps[0].mutation)


def _origin(recipe: Recipe) -> str:
    """What most of a mutant is made of: its pattern, or else its seed."""
    return next((step.mutation for step in recipe.steps[:1] if step.mutation in PATTERNS), recipe.seed)


def worth_of(finding: Finding) -> float:
    is_silent = finding.verdict == Verdict.WRONG_RESULT
    return _SEVERITY_REWARDS[finding.severity] * (_DEEP_AND_SILENT if finding.is_deep and is_silent else 1)


# A family with many spellings and arguments has more to get wrong.
_FAMILY_PRIORS = [sum(1 + len(s.optional) + len(s.args) / 2 for s in specs) ** 0.5 for specs in FAMILIES.values()]
