"""From a recipe to a mutant."""

import random
from collections.abc import Mapping
from dataclasses import dataclass

import torch
from torch import Tensor

from mutfuzz.dialects.any import window
from mutfuzz.dialects.sizes import capped
from mutfuzz.dialects.torch.catalog import FAMILIES
from mutfuzz.dialects.torch.execute import evaluate
from mutfuzz.errors import Rejected
from mutfuzz.log import dropping
from mutfuzz.model.edit import consumers
from mutfuzz.model.graph import PICK, Model, Values
from mutfuzz.mutate.draft import Draft
from mutfuzz.mutate.mutations import BY_NAME, ON_WHOLE_MODEL, Site
from mutfuzz.mutate.recipe import Recipe, SeedSpec, Step
from mutfuzz.mutate.seeds import build_seed

_ATTEMPTS = 10
# What a draw raises that does not fit its place: an axis or an operand that is not there, or PyTorch's refusal.
_MISFITS = (ValueError, LookupError, StopIteration, AttributeError, TypeError, RuntimeError, ZeroDivisionError)
_WINDOW_SIZES = (1, 1, 2, 2, 2, 3, 3, 4, 6)
_WIDTHS = (4, 6, 7, 8, 8, 9, 12, 16, 32, 64)
_FOCUS = 0.6  # how often a mutation goes where the previous one brought something in
_FAMILY_NAMES = sorted(FAMILIES)


@dataclass(frozen=True)
class Mutant:
    model: Model
    history: tuple[str, ...]


class Seed:
    def __init__(self, model: Model) -> None:
        self.model = model
        self.values = evaluate(self.model)
        self._neighbours = {name: [n.name for n in readers] for name, readers in consumers(self.model).items()}
        self._nodes = {node.name: node for node in self.model.nodes}
        self._by_op: dict[str, list[str]] = {}
        for node in self.model.operators:
            self._by_op.setdefault(node.op, []).append(node.name)

    def window(self, rng: random.Random) -> Model:
        """A few connected operators with their real activations, cropped to fewer channels where they allow it.

        Nothing before a mutation changes, so these are also the activations of the whole mutant.
        """
        names = [rng.choice(rng.choice(list(self._by_op.values())))]
        for _ in range(rng.choice(_WINDOW_SIZES) - 1):
            near = [n for name in names for n in (*self._nodes[name].operands, *self._neighbours[name])]
            names += rng.sample(fresh, 1) if (fresh := [n for n in near if n in self._nodes and n not in names]) else []
        names += [self._nodes[name].operands[0] for name in names if self._nodes[name].op == PICK]
        piece = window(self.model, names, self.values)
        with dropping("the window has its sizes built in", Rejected):
            narrow = capped(piece, rng.choice(_WIDTHS))
            evaluate(narrow)
            return narrow
        return piece


class Mutator:
    """Makes mutants of the given seeds, each of which is built when it is first needed."""

    def __init__(self, specs: Mapping[str, SeedSpec], built: Mapping[str, Model] | None = None) -> None:
        self._specs = specs
        self._seeds: dict[str, Seed] = {name: Seed(model) for name, model in (built or {}).items()}

    def seed(self, name: str) -> Seed:
        if name not in self._seeds:
            self._seeds[name] = Seed(build_seed(self._specs[name]))
        return self._seeds[name]

    @torch.no_grad()
    def make(self, recipe: Recipe) -> Mutant:
        seed = self.seed(recipe.seed)
        model = seed.model if recipe.whole else seed.window(random.Random(recipe.number))
        part = "whole" if recipe.whole else f"window {model.nodes[0].name} to {model.nodes[-1].name}"
        history = [f"seed {recipe.seed.rsplit('/', 1)[-1]}, {part}"]
        values = seed.values if recipe.whole else evaluate(model)
        fresh: set[str] = set()
        for step in recipe.steps:
            if result := self._mutate(model, values, step, fresh):
                fresh = {node.name for node in result[0].nodes} - {node.name for node in model.nodes} or fresh
                model, values = result[:2]
                history.append(result[2])
        return Mutant(model, tuple(history))

    def _mutate(self, model: Model, values: Values, step: Step, fresh: set[str]) -> tuple[Model, Values, str] | None:
        rng = random.Random(step.number)
        torch.default_generator.manual_seed(step.number)
        family = step.family or rng.choice(_FAMILY_NAMES)
        sites = [node for node in model.operators if isinstance(values[node.name], Tensor)] or list(model.nodes)
        focus = [node for node in sites if node.name in fresh][-2:]

        def donor() -> Model:
            return self.seed(rng.choice(sorted(self._specs))).window(rng)

        for _ in range(_ATTEMPTS):
            node = rng.choice(focus if focus and step.mutation != "replace" and rng.random() < _FOCUS else sites)
            draft = Draft(model, values, rng)
            draft.after(node.name)
            with dropping(f"{step.mutation} does not apply", *_MISFITS):
                note = BY_NAME[step.mutation](Site(draft, rng, node, family, donor))
                mutated = draft.finish()
                place = "" if step.mutation in ON_WHOLE_MODEL else f"{node.name}: "
                return mutated, evaluate(mutated), place + note
        return None
