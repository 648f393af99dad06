"""What all patterns are made of: sizes, ranks, axes and operands, drawn to be what a pass's author did not expect."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from mutfuzz.dialects.torch.catalog.spec import Shape
from mutfuzz.model.graph import Node, Ref
from mutfuzz.mutate.draft import MISFITS, Draft
from mutfuzz.mutate.site import Site, with_activations
from mutfuzz.support.log import dropping

_SMALL = (1, 1, 2, 2, 3, 3, 4, 4, 5, 6, 7, 8)
# Primes, and sizes around the length of a vector, a warp or a block.
LONG = (9, 12, 13, 15, 16, 17, 24, 31, 32, 33, 48, 63, 64, 65, 96, 127, 128, 129, 255, 256, 257, 512, 1025)
_ARITHMETIC = ("operator.add", "operator.add", "operator.mul", "operator.sub")
_ACTIVATIONS = ("F.relu", "F.relu", "F.gelu", "F.silu", "torch.sigmoid", "torch.tanh", "torch.neg")
_MOST_ELEMENTS = 8192  # of a new operand
_TRIES = 6
_SMALL_MODEL = 20  # nodes; a larger one is a whole network, which is never cut short


class Grower:
    """Builds one pattern at a site. Values go by their names.

    Most patterns keep to one or two sizes, so that a wrong rewrite still has the right type. Each also has its own
    share of weights, since passes match several operands of a kind.
    """

    def __init__(self, site: Site[Draft]) -> None:
        self.draft, self.rng, self._site = site.draft, site.rng, site
        self._before = {node.name for node in self.draft.model.nodes}
        self._signal: Tensor = self.draft.values[site.node.name]
        self._dtype = self._signal.dtype if self._signal.is_floating_point() else torch.float32
        usual = self.rng.choice([2, 2, 3, 3, 3, 4, 4, 4, 8])
        self._sizes = self.rng.choice([[usual], [usual], [usual, usual, self.rng.choice(_SMALL)], _SMALL])
        self.weight_share = self.rng.choice([0.1, 0.5, 0.9])
        self.oddness = 1.0  # a long pattern lowers it, or none of its instances would be in the usual form
        self._family: str | None = site.family
        self._operands: list[str] = []

    def chance(self, share: float) -> bool:
        return self.rng.random() < share

    def departs(self, share: float) -> bool:
        """From the form that an optimizer expects."""
        return self.chance(share * self.oddness)

    @property
    def grown(self) -> list[Node]:
        return [node for node in self.draft.model.operators if node.name not in self._before]

    def shape_of(self, name: str) -> Shape:
        return tuple(self.draft.values[name].shape)

    def size(self, long: float = 0.03) -> int:
        """`long` is the chance of a size that schedules branch on."""
        if self.chance(long):
            return self.rng.choice(LONG)
        return self.rng.choice(self._sizes if self.chance(0.92) else _SMALL)

    def shape(self, ranks: Sequence[int], long: float = 0.03) -> Shape:
        return tuple(self.size(long) for _ in range(self.rng.choice(ranks)))

    def broadcastable(self, shape: Shape) -> Shape:
        """The shape itself, or one with fewer axes or some of length 1."""
        if self.chance(0.45):
            return shape
        kept = shape[self.rng.randint(0, len(shape)) :] if self.chance(0.6) else shape
        return tuple(1 if self.chance(0.3) else size for size in kept)

    def axis(self, axis: int, rank: int) -> int:
        return axis - rank if self.chance(0.4) else axis

    def _numbers(self, shape: Shape) -> Tensor:
        if math.prod(shape) > _MOST_ELEMENTS:
            raise ValueError("too large")
        return torch.randn(shape).to(self._dtype)

    def signal(self, shape: Shape) -> str:
        """The site's result in this shape: cut to it by operators of the model, or as a new input."""
        noise = self._numbers(shape)
        if self.chance(0.12):
            name = self.draft.conform(self._site.node.name, noise)
        else:
            name = self.draft.input(with_activations(noise, self._signal).to(self._dtype)).name
        self._operands.append(name)
        return name

    def weight(self, shape: Shape) -> str:
        self._operands.append(self.draft.constant(self._numbers(shape)).name)
        return self._operands[-1]

    def number(self, value: float, shape: Shape = ()) -> str:
        return self.draft.constant(torch.full(shape, value, dtype=self._dtype)).name

    def operand(self, shape: Shape) -> str:
        """A weight, an input, or a value that has another role in the pattern already."""
        names = [*self._operands, *(node.name for node in self.grown)]
        twins = [name for name in names if getattr(self.draft.values[name], "shape", None) == shape]
        if twins and self.chance(0.2):
            return self.rng.choice(twins)
        if self.chance(self.weight_share):
            return self.weight(shape)
        self._operands.append(self.draft.input(self._numbers(shape)).name)
        return self._operands[-1]

    def call(self, op: str, *args: Any, **kwargs: Any) -> str:
        return self.draft.add(Node(op.split(".")[1].lower(), op, args, kwargs))

    def permutation(self, rank: int) -> Shape:
        """As often that of a matrix's transpose as any other."""
        if rank > 1 and self.chance(0.5):
            return (*range(rank - 2), rank - 1, rank - 2)
        return tuple(self.rng.sample(range(rank), rank))

    def permuted(self, name: str, order: Shape | None = None) -> str:
        rank = len(self.shape_of(name))
        order = self.permutation(rank) if order is None else order
        is_negative = self.chance(0.08)
        return self.call("Tensor.permute", Ref(name), tuple(axis - rank * is_negative for axis in order))

    def activated(self, name: str, activation: str | None = None) -> str:
        return self.call(activation or self.activation(), Ref(name))

    def activation(self) -> str:
        return self.rng.choice(_ACTIVATIONS)

    def combined(self, name: str, other: str | None = None) -> str:
        """Elementwise, with a new operand unless `other` is given, on either side."""
        pair = [Ref(name), Ref(other or self.operand(self.broadcastable(self.shape_of(name))))]
        self.rng.shuffle(pair)
        return self.call(self.rng.choice(_ARITHMETIC), *pair)

    def elementwise(self, name: str) -> str:
        return self.activated(name) if self.chance(0.4) else self.combined(name)

    def family(self, families: Sequence[str]) -> str:
        """The one that the search has asked for, the first time that it is among them."""
        if self._family not in families:
            return self.rng.choice(families)
        asked, self._family = str(self._family), None
        return asked

    def any_of(self, families: Sequence[str], name: str) -> str:
        """An operator of the catalog that takes the value as it is."""
        draft = self.draft
        before = draft.model, draft.position
        family = self.family(families)
        for _ in range(_TRIES):
            with dropping("the operator does not fit", *MISFITS):
                return draft.bring(family, name, as_it_is=True)[1]
            draft.model, draft.position = before
        raise ValueError("no operator fits")

    def attach(self, results: list[str]) -> None:
        """The main result takes the site's place, or ends the model. Now and then a value between is used twice."""
        draft = self.draft
        between = [node.name for node in self.grown if isinstance(draft.values[node.name], Tensor)]
        main, *others = results
        if self.chance(0.15):
            others.append(self.rng.choice(between))
        if len(draft.model.nodes) > _SMALL_MODEL + len(self.grown) or self.chance(0.15):
            draft.redirect(self._site.node.name, main)
        else:
            draft.model = replace(draft.model, outputs=(main,))
        for name in others:
            draft.expose(name)
