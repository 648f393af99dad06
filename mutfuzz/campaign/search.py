"""Choosing what to test next: effort goes to what has lately paid, for each CPU-second."""

import math
import random
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from mutfuzz.backends import registry
from mutfuzz.backends.choice import Choice, quick
from mutfuzz.backends.registry import Backend, backend_of
from mutfuzz.campaign.tasks import Plan, Tested
from mutfuzz.config import Config
from mutfuzz.dialects.torch.catalog import FAMILIES
from mutfuzz.errors import MutfuzzError
from mutfuzz.mutate.recipe import MUTATIONS, TAKE_FAMILY, Recipe, Step
from mutfuzz.verdict import Verdict

_AGAIN = 0.2  # how much less likely a way in is once the mutant has taken it
_FROM_POOL, _AVOID_KNOWN = 0.3, 0.85
_DEEPEST, _POOL_SIZE = 7, 1000
_DECAY = 0.995  # of an arm's record, each time that it is played
_FINDING_REWARD = 10.0
# Costs by route for a repeatable campaign, whose choices must not depend on a clock.
_NOMINAL_SECONDS = {"export": 0.25, "onnx": 0.08, "fx": 0.06, "torchscript": 0.45, "onnx-dynamo": 0.35}


@dataclass
class Search:
    """All of its state is plain data, stored with the campaign."""

    choice: Choice
    seeds: Sequence[str]
    guided: bool = True
    repeatable: bool = False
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

    def _step(self, rng: random.Random) -> Step:
        mutation = self._pick(rng, "mutation", MUTATIONS)
        family = None
        if mutation in TAKE_FAMILY:  # the best of a few draws, which is cheaper than weighing them all
            names = rng.choices(list(FAMILIES), _FAMILY_PRIORS, k=6)
            family = self._pick(rng, "family", dict.fromkeys(names, 1.0))
        return Step(mutation, rng.getrandbits(31), family)

    def plan(self, rng: random.Random, kind: str, most: int) -> Plan:
        """A mutant and up to `most` configurations. `kind` is `window`, `whole` or `cuda`."""
        if self.guided and self.pool and kind != "whole" and rng.random() < _FROM_POOL:
            recipe, depth = (self.pool[max(rng.randrange(len(self.pool)) for _ in range(2))], rng.choice([1, 1, 2]))
        else:
            recipe = Recipe(rng.choice(self.seeds), rng.getrandbits(31), kind == "whole")
            depth = rng.choice([3, 5, 8] if recipe.whole else [1, 1, 2, 2, 3, 4])
        recipe = replace(recipe, steps=(*recipe.steps, *(self._step(rng) for _ in range(depth))))
        backend = registry.named(rng.choice(self.choice.backends))
        ways, configs = self._ways(backend, recipe), []
        for _ in range(min(most, 3 if kind == "window" else 1)):
            route, decompose = self._pick(rng, "way", ways)
            ways[route, decompose] *= _AGAIN
            configs.append(self._config(rng, Config(route, backend=backend.name, decompose=decompose), kind))
        return Plan(recipe, tuple(dict.fromkeys(configs)), rng.random() < _AVOID_KNOWN or recipe.whole)

    def _ways(self, backend: Backend, recipe: Recipe) -> dict[tuple[str, bool], float]:
        """The ways in, weighted by how the mutant's seed and new operators have fared on each."""
        parts = [recipe.seed, *(step.family for step in recipe.steps if step.family)]
        ways = {
            way: prior * math.prod(self._worth(f"support:{part}:{way}") for part in parts)
            for way, prior in backend.space.WAY_SHARES.items()
            if way[0] in (self.choice["route"] or way[:1])
        }
        if not ways:
            raise MutfuzzError(f"--route: {backend.name} takes none of {', '.join(self.choice['route'])}")
        return ways

    def _config(self, rng: random.Random, config: Config, kind: str) -> Config:
        """What the user chose, drawn from; and now and then a variation of what was left open."""
        choice, backend = self.choice, backend_of(config)
        levels = backend.space.LEVEL_SHARES
        targets = [t for t in choice["target"] if Config(target=t).cuda == (kind == "cuda") or kind == "whole"]
        config = config.but(
            opt=self._pick(rng, "opt", {opt: levels.get(opt, 1.0) for opt in choice["opt"] or levels}),
            target=rng.choice(targets or ["cuda" if kind == "cuda" else "cpu"]),
        )
        is_quick = config.target in ("cpu", "cuda")
        for variation in backend.space.VARIATIONS:
            name, arm = variation.option.name, f"extra:{variation.option.name}"
            is_open = not any(choice[key] for key in (name, *variation.unless)) and not (
                config.cuda and name == "target"
            )
            if is_open and rng.random() < variation.share * (self._worth(arm) if arm in self.arms else 1):
                config = config.with_value(variation.option, variation.draw(rng))
                is_quick = is_quick and not variation.as_users_do
        config = quick(config) if is_quick else config
        for option in backend.options:
            if choice[option.name] and option not in (Config.opt, Config.target):
                config = config.with_value(option, rng.choice(choice[option.name]))
        return config

    def _arms_of(self, recipe: Recipe, config: Config) -> set[str]:
        way = config.route, config.decompose
        arms = {"all", f"way:{way}", f"support:{recipe.seed}:{way}", f"opt:{config.opt}"}
        arms |= {f"extra:{name}" for name, _ in config.options if name in (Config.passes.name, Config.dynamic.name)}
        for step in recipe.steps[-3:]:
            arms.add(f"mutation:{step.mutation}")
            if step.family:
                arms |= {f"family:{step.family}", f"support:{step.family}:{way}"}
        return arms

    def cost(self, tested: Tested) -> float:
        return _NOMINAL_SECONDS[tested.config.route] * (1 + tested.operators / 8) if self.repeatable else tested.seconds

    def learn(self, tested: Tested, news: Sequence[str]) -> None:
        """`news` are the features that no test had reached."""
        says_nothing = tested.verdict in (None, Verdict.UNSUPPORTED, Verdict.INVALID, Verdict.INCONCLUSIVE)
        is_wasted = says_nothing or bool(tested.known)
        lines = sum(not feature.startswith("argument:") for feature in news)
        reward = 0.0 if is_wasted else (lines > 0) + 0.2 * (len(news) > lines)
        if not tested.recipe.whole:
            for arm in self._arms_of(tested.recipe, tested.config):
                before = self.arms.get(arm, [0.0] * 4)
                now = (reward, self.cost(tested), 1.0, float(is_wasted))
                self.arms[arm] = [old * _DECAY + new for old, new in zip(before, now, strict=True)]
        is_fertile = reward and not tested.crash and not tested.recipe.whole and len(tested.recipe.steps) < _DEEPEST
        if is_fertile and tested.recipe not in self.pool[-1:]:
            self.pool.append(tested.recipe)
            del self.pool[:-_POOL_SIZE]

    def credit(self, recipe: Recipe, config: Config, is_new: bool, seconds: float) -> None:
        """A failure was minimized: a new finding pays, and a known one was an expense."""
        for arm in self._arms_of(recipe, config) & self.arms.keys():
            self.arms[arm][0] += _FINDING_REWARD * is_new
            self.arms[arm][1] += 0 if is_new else 2.0 if self.repeatable else seconds

    def dump(self) -> dict[str, Any]:
        return {"arms": self.arms, "pool": [dump_recipe(recipe) for recipe in self.pool], "spent": self.spent}

    def restore(self, saved: dict[str, Any]) -> None:
        self.arms, self.spent = saved["arms"], saved["spent"]
        self.pool = [recipe for recipe in map(load_recipe, saved["pool"]) if recipe.seed in self.seeds]


# A family with many spellings and arguments has more to get wrong.
_FAMILY_PRIORS = [sum(1 + len(s.optional) + len(s.args) / 2 for s in specs) ** 0.5 for specs in FAMILIES.values()]


def dump_recipe(recipe: Recipe) -> list[Any]:
    return [recipe.seed, recipe.number, recipe.whole, [[s.mutation, s.number, s.family] for s in recipe.steps]]


def load_recipe(saved: Sequence[Any]) -> Recipe:
    return Recipe(saved[0], saved[1], saved[2], tuple(Step(*step) for step in saved[3]))
