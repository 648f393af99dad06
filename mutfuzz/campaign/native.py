"""The search among ONNX graphs, which meet no exporter and have one way in."""

import random
from collections import Counter
from collections.abc import Mapping

from mutfuzz.backends.registry import Backend
from mutfuzz.campaign.search import Search, pattern_priors
from mutfuzz.campaign.sweep import NATIVE_WAY
from mutfuzz.dialects.onnx import catalog
from mutfuzz.model.change import Way
from mutfuzz.model.config import Config
from mutfuzz.mutate.recipe import (
    MUTATIONS,
    NATIVE_MUTATIONS,
    NATIVE_PATTERNS,
    PATTERNS,
    TAKE_FAMILY,
    Recipe,
    RecipeStep,
)

_OPERATORS = list(catalog.VERSIONS)
_OPERATOR_PRIORS = list(map(catalog.breadth, _OPERATORS))
_MUTATIONS = MUTATIONS | NATIVE_MUTATIONS
_UNDISPUTED = {name: share for name, share in NATIVE_PATTERNS.items() if name != "disputed_operator"}
_SYMBOLIC_SHARE, _SECOND_LEVEL_SHARE = 0.25, 0.1


class NativeSearch(Search):
    def _serves(self, backend: Backend, kind: str) -> bool:
        return NATIVE_WAY in backend.space.WAY_SHARES and super()._serves(backend, kind)

    def _configs(self, rng: random.Random, kind: str, backend: Backend, recipe: Recipe, most: int) -> list[Config]:
        """An importer's mistakes show at every level, so mostly one will do. Symbolic sizes take other code."""
        configs = [config.for_lowered_graph() for config in super()._configs(rng, kind, backend, recipe, most)]
        if recipe.steps[0].mutation not in backend.space.FEEDS:
            first, configs = configs[0], configs[: 2 if rng.random() < _SECOND_LEVEL_SHARE else 1]
            if kind == "window" and not (self.choice["dynamic"] or first.is_tuned) and rng.random() < _SYMBOLIC_SHARE:
                configs.append(first.but(dynamic=True))
        return configs

    def _fresh(self, rng: random.Random, kind: str, backend: Backend) -> Recipe:
        patterns = pattern_priors(backend, kind)
        beginning = self._pick(rng, "beginning", dict(backend.onnx_graphs.beginnings))
        if kind == "whole":
            steps, depth = [], rng.choice([3, 5, 8])
        elif beginning == "call":
            calls = NATIVE_PATTERNS if backend.about.is_a_reference else _UNDISPUTED
            steps, depth = [self._step(rng, calls)], rng.choices([0, 1, 2], [0.85, 0.12, 0.03])[0]
        elif beginning == "pattern" and patterns:
            steps, depth = [self._step(rng, patterns)], rng.choices([0, 1], [0.8, 0.2])[0]
        else:
            steps, depth = [], rng.choice([1, 1, 2, 2, 3])
        steps += [self._mutation(rng, backend) for _ in range(depth)]
        return Recipe(rng.choice(self.seeds), rng.getrandbits(31), kind == "whole", tuple(steps), native=True)

    def _mutation(self, rng: random.Random, backend: Backend) -> RecipeStep:
        return self._step(rng, _MUTATIONS)

    def _step(self, rng: random.Random, mutations: dict[str, float]) -> RecipeStep:
        mutation = self._pick(rng, "mutation", mutations)
        names = rng.choices(_OPERATORS, _OPERATOR_PRIORS, k=6) if mutation in TAKE_FAMILY else []
        return RecipeStep(
            mutation, rng.getrandbits(31), self._pick(rng, "family", dict(Counter(names))) if names else None
        )

    def _ways(self, backend: Backend, recipe: Recipe, shares: Mapping[Way, float]) -> dict[Way, float]:
        return {NATIVE_WAY: 1.0}

    def _arms_of(self, recipe: Recipe, config: Config) -> set[str]:
        first = recipe.steps[0].mutation if recipe.steps else ""
        beginning = "call" if first in NATIVE_PATTERNS else "pattern" if first in PATTERNS else "window"
        return super()._arms_of(recipe, config) | {f"beginning:{beginning}"}
