"""From a recipe to a mutant."""

import random
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor

from mutfuzz.dialects.any import dialect_of, evaluate
from mutfuzz.dialects.onnx.catalog import VERSIONS
from mutfuzz.dialects.torch.catalog import FAMILIES
from mutfuzz.model.graph import Model, Values
from mutfuzz.mutate import torch_mutations
from mutfuzz.mutate.draft import MISFITS, Draft
from mutfuzz.mutate.mutations import ON_WHOLE_MODEL
from mutfuzz.mutate.native import mutations as native
from mutfuzz.mutate.native.draft import OnnxDraft
from mutfuzz.mutate.native.seeds import is_native
from mutfuzz.mutate.recipe import CALL, GROW, NATIVE_PATTERNS, Recipe, RecipeStep, SeedSpec
from mutfuzz.mutate.seeds import build_seed
from mutfuzz.mutate.site import Site
from mutfuzz.mutate.torch_draft import TorchDraft
from mutfuzz.mutate.windows import Seed
from mutfuzz.support.errors import MutfuzzError, Rejected
from mutfuzz.support.log import dropping

_ATTEMPTS = 10
_FOCUS = 0.6  # how often a mutation goes where the previous one brought something in
_LAST_RESORTS = 3  # insertions of the operator that is aimed at, if no step has brought it in


@dataclass(frozen=True)
class _Editor:
    """How the graphs of one dialect are mutated."""

    draft: type[Draft]
    mutations: Mapping[str, Callable[[Site[Any]], str]]
    families: list[str]  # of the operators that a mutation may bring in
    keeps_values: bool  # a finished draft holds the values of its model


_EDITORS = {
    "torch": _Editor(TorchDraft, torch_mutations.BY_NAME, sorted(FAMILIES), keeps_values=False),
    "onnx": _Editor(OnnxDraft, native.BY_NAME, sorted(VERSIONS), keeps_values=True),
}


@dataclass(frozen=True)
class Mutant:
    model: Model
    history: tuple[str, ...]


class Mutator:
    """Makes mutants of the given seeds, each of which is built when it is first needed."""

    def __init__(
        self,
        specs: Mapping[str, SeedSpec],
        built: Mapping[str, Model] | None = None,
        build: Callable[[SeedSpec], Model] = build_seed,
    ) -> None:
        self._specs, self._build = specs, build
        self._seeds: dict[str, Seed] = {name: Seed(model) for name, model in (built or {}).items()}

    def seed(self, name: str) -> Seed:
        if name not in self._seeds:
            self._seeds[name] = Seed(self._build(self._specs[name]))
        if (dialect := self._seeds[name].model.dialect) not in _EDITORS:
            raise MutfuzzError(f"{name}: the {dialect} dialect has no mutations; `check` and `minimize` take it")
        return self._seeds[name]

    def native_among(self, names: Iterable[str]) -> tuple[str, ...]:
        return tuple(name for name in names if is_native(self.seed(name).model))

    @torch.no_grad()
    def make(self, recipe: Recipe) -> Mutant:
        """Raises Rejected if the seed cannot be exported, or has no place for the operator that is aimed at."""
        seed = self.seed(recipe.seed)
        model, values = seed.part(recipe.number, recipe.whole, recipe.native)
        part = "whole" if recipe.whole else f"window {model.nodes[0].name} to {model.nodes[-1].name}"
        history = [f"seed {recipe.seed.rsplit('/', 1)[-1]}, {part}"]
        fresh: set[str] = set()
        last_resorts = [
            RecipeStep("insert", recipe.number + i, recipe.aim) for i in range(_LAST_RESORTS if recipe.aim else 0)
        ]
        for position, step in enumerate((*recipe.steps, *last_resorts)):
            kept = recipe.aim if contains(model, recipe.aim) else None
            if kept and position >= len(recipe.steps):
                break
            if result := self._mutate(model, values, step, fresh, kept):
                fresh = {node.name for node in result[0].nodes} - {node.name for node in model.nodes} or fresh
                model, values = result[:2]
                history.append(result[2])
            elif step.mutation in (CALL, GROW):
                raise Rejected(f"no valid call of {step.family or step.detail}")
        if not contains(model, recipe.aim):
            raise Rejected(f"no place for {recipe.aim}")
        return Mutant(model, tuple(history))

    def _donor(self, rng: random.Random, as_onnx: bool) -> Model:
        names = [name for name, spec in sorted(self._specs.items()) if as_onnx or not spec.is_native]
        seed = self.seed(rng.choice(names))
        if is_native(seed.model) and not as_onnx:
            raise ValueError("of another dialect")
        return seed.part(rng.getrandbits(31), False, as_onnx)[0]

    def _mutate(
        self, model: Model, values: Values, step: RecipeStep, fresh: set[str], kept: str | None
    ) -> tuple[Model, Values, str] | None:
        rng = random.Random(step.number)
        torch.default_generator.manual_seed(step.number)
        editor, is_size = _EDITORS[model.dialect], dialect_of(model).is_size
        family = step.family or rng.choice(editor.families)
        tensors = [
            node for node in model.operators if isinstance(values[node.name], Tensor) and node.label != "Constant"
        ]
        sites = [node for node in tensors if not is_size(values[node.name])] or tensors or list(model.nodes)
        focus = [node for node in sites if node.name in fresh][-2:]
        mutation, donor = editor.mutations[step.mutation], partial(self._donor, rng, is_native(model))
        for _ in range(_ATTEMPTS):
            node = rng.choice(focus if focus and step.mutation != "replace" and rng.random() < _FOCUS else sites)
            draft = editor.draft(model, values, rng)
            draft.after(node.name)
            with dropping(f"{step.mutation} does not apply", *MISFITS):
                note = mutation(Site(draft, rng, node, family, donor, step.detail))
                mutated = draft.finish()
                if contains(mutated, kept):
                    place = "" if step.mutation in (*ON_WHOLE_MODEL, *NATIVE_PATTERNS, CALL, GROW) else f"{node.name}: "
                    return mutated, draft.values if editor.keeps_values else evaluate(mutated), place + note
        return None


def contains(model: Model, op: str | None) -> bool:
    return op is None or any(node.op == op for node in model.nodes)
