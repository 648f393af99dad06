"""Where a mutation is made."""

import random
from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, TypeVar

from torch import Tensor

from mutfuzz.model.edit import resized
from mutfuzz.model.graph import Model, Node, Ref
from mutfuzz.model.matches import Tree
from mutfuzz.mutate.draft import Draft
from mutfuzz.mutate.recipe import Ask

DraftT = TypeVar("DraftT", bound=Draft, covariant=True)


def with_activations(noise: Tensor, seen: Tensor) -> Tensor:
    """Values for a new input: real activations, cut to the shape of `noise` and scaled to at most 1, on top of it."""
    activations = resized(seen.flatten().float(), [noise.numel()]).reshape(noise.shape)
    return activations / activations.abs().max().clamp_min(1e-6) + noise


@dataclass(frozen=True)
class Site(Generic[DraftT]):
    draft: DraftT
    rng: random.Random
    node: Node  # an operator with one tensor as its result; new nodes go right after it
    family: str
    donor: Callable[[], Model]  # a window of another seed
    detail: Ask | Tree | None = None

    @property
    def source(self) -> str:
        """The node's first operand that is not a constant."""
        return next(name for name in self.node.operands if name not in self.draft.model.constants)

    def bring(self, source: str) -> tuple[Node, str]:
        """An operator of the family, and the tensor that comes of it."""
        return self.draft.bring(self.family, source)

    def merge(self, name: str) -> str:
        """Join another value to the node's result, for the node's readers."""
        own = self.node.name
        other = self.draft.conform(name, self.draft.values[own])
        how = self.rng.choice(["add", "add", "mul", "cat"])
        if how == "cat":
            joined = self.draft.add(Node("cat", "torch.cat", ([Ref(own), Ref(other)], 1)))
        else:
            joined = self.draft.call(f"operator.{how}", own, Ref(other))
        self.draft.redirect(own, joined)
        return how
