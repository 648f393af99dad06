"""What a model should compute, and how much of that is rounding."""

import itertools
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from mutfuzz.dialects.base import Exact, Subject
from mutfuzz.dialects.noise import JITTER_ULPS, Noise
from mutfuzz.dialects.undefined import SHARES, Filler
from mutfuzz.support.errors import Rejected
from mutfuzz.support.log import dropping

_DIRECTIONS = (0, 0, 1, -1, *[0] * 12)  # of the jittered runs


class InvalidModelError(Exception):
    """The reference rejects the model, or does not repeat its own output."""


class Reference:
    """A model run by its own dialect. All but the plain run is done on demand."""

    def __init__(self, subject: Subject) -> None:
        self.subject, self.inputs = subject, subject.inputs
        self.sequences: dict[object, Any] = {}  # what it does in several calls, for all configurations to share
        self._jittered: dict[tuple[float, int], list[Tensor] | None] = {}
        try:
            self.outputs, again = subject.run(self.inputs), subject.run(self.inputs)
        except Rejected as error:
            raise InvalidModelError(f"{self.name} rejects the model: {error}") from error
        if any(tensor.is_complex() or tensor.is_quantized for tensor in self.outputs):
            raise InvalidModelError("complex and quantized outputs cannot be compared")
        if not all(bool(_same(a, b, 0).all()) for a, b in zip(self.outputs, again, strict=False)):
            raise InvalidModelError(f"{self.name} does not repeat its own output; is a dropout still active?")

    @property
    def name(self) -> str:
        return self.subject.reference

    @cached_property
    def exact(self) -> Exact:
        return self.subject.exact(self.outputs)

    def jittered(self, epsilon: float) -> Iterator[list[Tensor]]:
        """The outputs of runs that round differently, with ULPs no finer than `epsilon`. Each is made when needed."""
        for seed, direction in enumerate(_DIRECTIONS):
            if (epsilon, seed) not in self._jittered:
                self._jittered[epsilon, seed] = None
                with dropping("a nudge made the model fail", Rejected):
                    self._jittered[epsilon, seed] = self.subject.jittered(Noise(seed, direction, epsilon))
            if (outputs := self._jittered[epsilon, seed]) is not None:
                yield outputs

    def has_unsteady_shapes(self, epsilon: float) -> bool:
        """Whether rounding decides how many results there are, as at the threshold of a detector."""
        shapes = [tensor.shape for tensor in self.outputs]
        return any([y.shape for y in run] != shapes for run in itertools.islice(self.jittered(epsilon), 4))

    def undefined(self, with_nan: bool) -> list[Tensor] | None:
        """For each output, the elements that depend on an undefined value. None if there is no such value."""
        masks = [torch.zeros(y.shape, dtype=torch.bool) for y in self.outputs]
        for share in SHARES:
            filler, outputs = Filler(share, with_nan), []
            with dropping("the model fails on other values there", Rejected):
                outputs = self.subject.filled(filler)
            if not filler.has_filled:
                return None
            if len(outputs) != len(masks):
                return [torch.ones_like(mask) for mask in masks]
            masks = [mask | ~_same(a, b, 0) for mask, a, b in zip(masks, self.outputs, outputs, strict=True)]
        return masks

    def _changes(self, inputs: Sequence[Tensor]) -> list[Tensor]:
        """For each output, the elements that are different with these inputs."""
        with dropping("the model rejects other inputs", Rejected):
            others = self.subject.run(inputs)
            if len(others) == len(self.outputs):
                return [~_same(a, b, JITTER_ULPS) for a, b in zip(self.outputs, others, strict=True)]
        return [torch.ones(y.shape, dtype=torch.bool) for y in self.outputs]

    @cached_property
    def varying(self) -> list[Tensor]:
        """For each output, the elements that other inputs change."""
        changes = self._changes(other_inputs(self.inputs, 1.0))
        if not any(bool(mask.any()) for mask in changes):
            changes = self._changes(other_inputs(self.inputs, -4.0))
        return changes

    @cached_property
    def ignores_input(self) -> bool:
        """Whether the input reaches the output and yet leaves no trace there, as in an untrained network.

        A NaN shows if it does reach it. An output that depends on shapes alone is as good a test as any.
        """
        if any(bool(mask.any()) for mask in self.varying):
            return False
        poisoned = [torch.full_like(x, torch.nan) if x.is_floating_point() else x for x in self.inputs]
        return any(
            bool(mask.any())
            for mask, y in zip(self._changes(poisoned), self.outputs, strict=True)
            if y.is_floating_point()
        )


def other_inputs(inputs: Sequence[Tensor], gain: float) -> list[Tensor]:
    generator = torch.Generator().manual_seed(1)

    def other(x: Tensor) -> Tensor:
        if x.dtype == torch.bool:
            return ~x
        if not x.is_floating_point():
            return (x.long().flatten().roll(1).reshape(x.shape) // int(abs(gain))).to(x.dtype)
        spread = float(x.double().abs().nan_to_num(0, 0, 0).median().nan_to_num(0)) or 1.0
        change = torch.randn(x.shape, generator=generator) * spread * gain
        return (change + x if gain > 0 else change).to(x.dtype)

    return list(map(other, inputs))


def _same(a: Tensor, b: Tensor, ulps: float) -> Tensor:
    """Element by element, each within some of its own ULPs."""
    if a.shape != b.shape:
        return torch.zeros(a.shape or (), dtype=torch.bool)
    if a.dtype == b.dtype and not a.is_floating_point():
        return a == b
    slack = ulps * torch.finfo(torch.float32).eps
    return torch.isclose(b.double(), a.double(), rtol=slack, atol=0, equal_nan=True)
