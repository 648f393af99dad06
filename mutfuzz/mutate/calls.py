"""A mutant that is one call of a PyTorch operator, with an argument that makes a difference to its result."""

import math
import random
from dataclasses import replace

import torch

from mutfuzz.dialects.torch.catalog import SPECS
from mutfuzz.dialects.torch.catalog.spec import Shape, Spec
from mutfuzz.dialects.torch.execute import apply
from mutfuzz.model.graph import Node
from mutfuzz.model.text import describe
from mutfuzz.model.values import snapshot, tensors_in
from mutfuzz.mutate.draft import MISFITS
from mutfuzz.mutate.patterns.grower import LONG
from mutfuzz.mutate.recipe import Ask
from mutfuzz.mutate.site import Site, with_activations
from mutfuzz.mutate.torch_draft import TorchDraft
from mutfuzz.support.log import dropping

_RANKS = (1, 2, 2, 2, 3, 3, 3, 4, 4)
_SIZES = (2, 3, 4, 4, 5, 6, 6, 7, 8, 9)
_GAINS = (1, 1, 1, 1, 3, 3, 12, 0.05)  # thresholds show on large values, and an epsilon on small ones
_ROUNDED_SHARE = 0.15  # of inputs: in steps of a half, which gives zeros and ties
_MOST_ELEMENTS = 60_000
_TRIES = 8
_VISIBLE = 0.01  # of the largest value: by so much an argument has to change some element
_OTHER_ARGUMENTS = (0.0, 0.3, 0.3, 0.7)  # shares; a converter may refuse one, and another may matter only in company


def call(site: Site[TorchDraft]) -> str:
    """If no draw makes the argument matter, the last valid one serves: a converter may still misread it."""
    draft, ask = site.draft, site.detail
    assert isinstance(ask, Ask)
    spec, seen = _asking(SPECS[site.family][ask.version], ask), draft.values[site.node.name]
    best = None
    for _ in range(_TRIES):
        draft.model, draft.position = replace(draft.model, inputs={}, constants={}, nodes=(), outputs=()), 0
        x = with_activations(torch.randn(_shape(spec, ask, site.rng)), seen) * site.rng.choice(_GAINS)
        source = draft.input((x * 2).round() / 2 + 0.0 if site.rng.random() < _ROUNDED_SHARE else x, "x").name
        if spec.op.endswith("_") or ask.argument == "inplace":  # few compilers keep a write to an input
            source = draft.call("torch.neg", source)
        with dropping("the draw is not valid", *MISFITS):
            node, result = draft.instantiate(spec, source, site.rng.choice(_OTHER_ARGUMENTS))
            best = replace(draft.model, outputs=(result, *draft.model.outputs)), dict(draft.values), node
            if ask.argument not in SPECS[site.family][ask.version].optional or _matters(draft, node, ask.argument):
                break
    if best is None:
        raise ValueError("no valid call")
    draft.model, draft.values, node = best
    draft.changed, draft.expected = set(), dict(draft.values)
    return f"call {describe(node)}"


def _asking(spec: Spec, ask: Ask) -> Spec:
    """The entry with the argument as a required one."""
    if not ask.argument:
        return spec
    domain = [ask.value] if ask.value else {**spec.required, **spec.optional}[ask.argument]
    optional = {key: other for key, other in spec.optional.items() if key != ask.argument}
    return replace(spec, required={**spec.required, ask.argument: domain}, optional=optional)


def _shape(spec: Spec, ask: Ask, rng: random.Random) -> Shape:
    """Sizes mostly differ, so that two swapped axes show."""
    shape = rng.sample(_SIZES, spec.rank or rng.choice(_RANKS))
    if len(shape) > 3:
        shape[0] = rng.choice([1, 2])
    if rng.random() < 0.15:
        shape[rng.randrange(len(shape))] = 1
    if ask.is_large:
        axis = rng.choice([-1, rng.randrange(len(shape))])
        room = _MOST_ELEMENTS * shape[axis] // math.prod(shape)
        shape[axis] = rng.choice([size for size in LONG if size <= room][-12:])
    return tuple(shape)


def _matters(draft: TorchDraft, node: Node, argument: str) -> bool:
    if argument not in node.kwargs:  # its default was drawn
        return False
    plain = replace(node, kwargs={key: value for key, value in node.kwargs.items() if key != argument})
    with dropping("the call is not even valid without it", *MISFITS):
        without = apply(plain, {name: snapshot(draft.values[name]) for name in node.operands})
        pairs = zip(tensors_in(draft.values[node.name]), tensors_in(without), strict=True)
        return any(x.shape != y.shape or x.dtype != y.dtype or _differ(x.double(), y.double()) for x, y in pairs)
    return True


def _differ(x: torch.Tensor, y: torch.Tensor) -> bool:
    return bool((x - y).abs().max() > _VISIBLE * x.abs().max())
