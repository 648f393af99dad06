"""Choosing what to test next: effort goes to what has lately paid, for each CPU-second."""

import json
import math
import random
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from mutfuzz.campaign.tasks import Plan, Tested
from mutfuzz.config import Choice, Config
from mutfuzz.dialects.torch.catalog import FAMILIES
from mutfuzz.mutate.recipe import MUTATIONS, TAKE_FAMILY, Recipe, Step
from mutfuzz.verdict import Verdict

# How often each choice is made before anything is learnt.
# A way in is a route, and whether its graph is decomposed: each has converters of its own.
_WAYS = {
    ("export", True): 2.5,
    ("export", False): 2.5,
    ("onnx", True): 3.5,
    ("fx", True): 3.5,
    ("onnx-dynamo", True): 1.0,
    ("torchscript", True): 0.25,
    ("torchscript", False): 0.05,
}
_AGAIN = 0.2  # how much less likely a way is once the mutant has taken it
_LEVELS = {0: 6.0, 1: 0.5, 2: 2.0, 3: 1.0, 4: 1.0}
# Passes with no precondition that a freshly imported module could break, so any order of them is fair.
PASSES = [
    "AdjustMatmulOrder",
    "CanonicalizeBindings",
    "CombineParallelMatmul",
    "ConvertLayout",
    "ConvertLayout",
    "ConvertLayout",
    "DataflowUseInplaceCalls",
    "DeadCodeElimination",
    "DecomposeOpsForInference",
    "EliminateCommonSubexpr",
    "ExpandMatmulOfSum",
    "FastMathTransform",
    "FoldBatchnormToConv2D",
    "FoldConstant",
    "FuseTransposeMatmul",
    "RemoveRedundantReshape",
    "ReorderPermuteDimsAfterConcat",
    "ReorderTakeAfterMatmul",
    "ToMixedPrecision",
    "TopologicalSort",
]
_PROCESSORS = [json.dumps({"kind": "llvm", "mcpu": name}) for name in ("nehalem", "haswell", "skylake-avx512")]
_OPSETS = (11, 13, 14, 17, 20)
_SHARES = {"passes": 0.15, "dynamic": 0.05, "processor": 0.02, "opset": 0.15, "unfolded": 0.1}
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
        ways, configs = self._ways(recipe), []
        for _ in range(min(most, 3 if kind == "window" else 1)):
            route, decompose = self._pick(rng, "way", ways)
            ways[route, decompose] *= _AGAIN
            configs.append(self._config(rng, route, decompose, kind))
        return Plan(recipe, tuple(dict.fromkeys(configs)), rng.random() < _AVOID_KNOWN or recipe.whole)

    def _ways(self, recipe: Recipe) -> dict[tuple[str, bool], float]:
        """The ways in, weighted by how the mutant's seed and new operators have fared on each."""
        parts = [recipe.seed, *(step.family for step in recipe.steps if step.family)]
        return {
            way: prior * math.prod(self._worth(f"support:{part}:{way}") for part in parts)
            for way, prior in _WAYS.items()
            if not self.choice.routes or way[0] in self.choice.routes
        }

    def _config(self, rng: random.Random, route: str, decompose: bool, kind: str) -> Config:
        choice = self.choice
        opt = self._pick(rng, "opt", {opt: _LEVELS[opt] for opt in choice.opts or _LEVELS})
        targets = [t for t in choice.targets if Config(target=t).cuda == (kind == "cuda") or kind == "whole"]
        target = rng.choice(targets or ["cuda" if kind == "cuda" else "cpu"])
        config = Config(route, opt, tuple(choice.passes), target, decompose=decompose)

        def sometimes(name: str) -> bool:
            arm = f"extra:{name}"
            return rng.random() < _SHARES[name] * (self._worth(arm) if arm in self.arms else 1)

        changes: dict[str, Any] = {}
        if choice.dynamic and rng.random() < 0.5:
            changes["dynamic"] = True
        if not (choice.opts or choice.passes):  # who names a pipeline gets exactly that one
            if sometimes("passes"):
                changes["passes"] = tuple(dict.fromkeys(rng.choices(PASSES, k=rng.choice([1, 2, 3, 5]))))
            if not choice.routes and sometimes("dynamic"):
                changes["dynamic"] = True
            if not choice.targets and kind != "cuda" and sometimes("processor"):
                changes["target"] = rng.choice(_PROCESSORS)
        if config.route == "onnx" and sometimes("opset"):
            changes["opset"] = rng.choice(_OPSETS)
        if config.route == "onnx" and sometimes("unfolded"):
            changes["fold"] = False
        return replace(config, **changes)

    def _arms_of(self, recipe: Recipe, config: Config) -> set[str]:
        extras = {"passes": config.passes, "dynamic": config.dynamic}
        way = config.route, config.decompose
        arms = {"all", f"way:{way}", f"support:{recipe.seed}:{way}", f"opt:{config.opt}"}
        arms |= {f"extra:{name}" for name, is_set in extras.items() if is_set}
        for step in recipe.steps[-3:]:
            arms.add(f"mutation:{step.mutation}")
            if step.family:
                arms |= {f"family:{step.family}", f"support:{step.family}:{way}"}
        return arms

    def cost(self, tested: Tested) -> float:
        return _NOMINAL_SECONDS[tested.config.route] * (1 + tested.operators / 8) if self.repeatable else tested.seconds

    def learn(self, tested: Tested, news: Sequence[str]) -> None:
        """`news` are the features that no test had reached."""
        is_wasted = tested.verdict in (None, Verdict.UNSUPPORTED, Verdict.INVALID, Verdict.INCONCLUSIVE) or bool(
            tested.known
        )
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
