"""What a model should compute, and how much of that is rounding."""

from collections.abc import Sequence
from functools import cached_property

import torch
from torch import Tensor

from mutfuzz.dialects.base import Exact, Subject
from mutfuzz.dialects.torch.modes import JITTER_ULPS
from mutfuzz.errors import Rejected


class InvalidModelError(Exception):
    """The reference rejects the model, or does not repeat its own output."""


class Reference:
    """A model run by its own dialect. All but the plain run is done on demand."""

    def __init__(self, subject: Subject) -> None:
        self.subject, self.inputs, self.name = subject, subject.inputs, subject.reference
        self._jittered: dict[float, list[list[Tensor]]] = {}
        try:
            self.outputs, again = self.run(self.inputs), self.run(self.inputs)
        except Rejected as error:
            raise InvalidModelError(f"{self.name} rejects the model: {error}") from error
        if not self.outputs:
            raise InvalidModelError("the model returns no tensor")
        if any(tensor.is_complex() or tensor.is_quantized for tensor in self.outputs):
            raise InvalidModelError("complex and quantized outputs cannot be compared")
        if not all(_same(a, b, 0) for a, b in zip(self.outputs, again, strict=True)):
            raise InvalidModelError(f"{self.name} does not repeat its own output; is a dropout still active?")

    def run(self, inputs: Sequence[Tensor]) -> list[Tensor]:
        return self.subject.run(inputs)

    @cached_property
    def exact(self) -> Exact:
        return self.subject.exact(self.outputs)

    def jittered(self, epsilon: float) -> list[list[Tensor]]:
        """The outputs of runs that round differently, with ULPs no finer than `epsilon`."""
        if epsilon not in self._jittered:
            shapes = [tensor.shape for tensor in self.outputs]
            runs = (self.outputs, *self.subject.jittered(epsilon))
            self._jittered[epsilon] = [run for run in runs if [tensor.shape for tensor in run] == shapes]
        return self._jittered[epsilon]

    @cached_property
    def ignores_input(self) -> bool:
        generator = torch.Generator().manual_seed(1)

        def other(x: Tensor, gain: float) -> Tensor:
            if not x.is_floating_point():
                return ~x if x.dtype == torch.bool else x.flatten().roll(1).reshape(x.shape) // int(abs(gain))
            spread = float(x.double().abs().nan_to_num(0, 0, 0).mean()) or 1.0
            return (torch.randn(x.shape, generator=generator) * spread * gain + x * (gain > 0)).to(x.dtype)

        for gain in (1.0, -4.0):
            try:
                outputs = self.run([other(x, gain) for x in self.inputs])
            except Rejected:
                return False
            if not all(_same(a, b, JITTER_ULPS) for a, b in zip(self.outputs, outputs, strict=False)):
                return False
        return True


def _same(a: Tensor, b: Tensor, ulps: float) -> bool:
    if a.shape != b.shape or not (a.is_floating_point() and a.numel()):
        return torch.equal(a, b)
    slack = (
        ulps * torch.finfo(torch.promote_types(a.dtype, torch.float32)).eps * float(a.abs().nan_to_num(0, 0, 0).max())
    )
    return torch.allclose(a.double(), b.double(), rtol=0, atol=slack, equal_nan=True)
