"""Calling a model, compiled or not, and writing down all that a caller could see."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor, nn

from mutfuzz.model.memory import copies, overlap
from mutfuzz.model.values import tensors_in
from mutfuzz.model.verdict import Kind, Part

Differentiable = tuple[bool, ...] | None  # for each input, whether its gradient is taken; None for no backward pass


@dataclass(frozen=True)
class Callee:
    """A model that has not been called yet."""

    run: Callable[[Sequence[Tensor]], list[Tensor]]  # takes and gives the very tensors that a caller holds
    buffers: Callable[[], Mapping[str, Tensor]] = dict
    weights: Callable[[], Mapping[str, Tensor]] = dict
    copy: Callable[[Sequence[Tensor]], tuple[Tensor, ...]] = copies  # makes the arguments of one call

    @classmethod
    def of(cls, module: nn.Module, keeps_state: bool, function: Callable[..., object] | None = None) -> "Callee":
        """`function` is what a compiler has made of the module."""
        call = module if function is None else function
        return cls(
            lambda arguments: tensors_in(call(*arguments)),
            lambda: dict(module.named_buffers()) if keeps_state else {},
            lambda: {name: weight for name, weight in module.named_parameters() if weight.requires_grad},
        )

    def outputs(self, inputs: Sequence[Tensor]) -> list[Tensor]:
        return [y.detach().clone() for y in self.run(self.copy(inputs))]


Observer = Callable[[Callee, Sequence[Tensor]], list[Tensor]]  # makes calls with these inputs, and gives what it saw


@dataclass
class Observation:
    values: dict[Part, Tensor] = field(default_factory=dict)
    shared: set[tuple[Part, Part]] = field(default_factory=set)  # the pairs that overlap in memory

    def of(self, call: int, kind: Kind) -> dict[Part, Tensor]:
        return {part: value for part, value in self.values.items() if (part.call, part.kind) == (call, kind)}

    def outputs(self, call: int) -> list[Tensor]:
        return list(self.of(call, Kind.OUTPUT).values())


def cotangent(y: Tensor) -> Tensor:
    """The gradient that reaches an output. Ones would hide a transposition, and cancel behind a softmax."""
    return (torch.arange(y.numel()).reshape(y.shape) % 7 - 2).to(y.dtype)


COTANGENT_SOURCE = "(torch.arange(y.numel()).reshape(y.shape) % 7 - 2).to(y.dtype)"


class Caller:
    def __init__(self, callee: Callee, differentiable: Differentiable = None) -> None:
        self.callee, self.differentiable = callee, differentiable
        self.record, self.calls = Observation(), 0
        self._first_outputs: list[Tensor] = []

    def call(self, inputs: Sequence[Tensor]) -> list[Tensor]:
        """The outputs, as they are right after the call."""
        arguments = self.callee.copy(inputs)
        sources: dict[int | str, Tensor] = {
            i: arguments[i].requires_grad_() for i, is_wanted in enumerate(self.differentiable or ()) if is_wanted
        }
        with torch.set_grad_enabled(self.differentiable is not None):
            outputs = self.callee.run(arguments)
        visible = {
            **self._note(Kind.OUTPUT, dict(enumerate(outputs))),
            **self._note(Kind.INPUT, dict(enumerate(arguments))),
            **self._note(Kind.BUFFER, dict(self.callee.buffers().items())),
        }
        pairs = itertools.combinations(visible, 2)
        self.record.shared.update(pair for pair in pairs if overlap(visible[pair[0]], visible[pair[1]]))
        if self.calls == 0:
            self._first_outputs = outputs
        elif self.calls == 1:
            self._note(Kind.EARLIER, dict(enumerate(self._first_outputs)))
        if self.differentiable is not None:
            self._note(Kind.GRADIENT, _gradients(outputs, sources | dict(self.callee.weights())))
        self.calls += 1
        return self.record.outputs(self.calls - 1)

    def _note(self, kind: Kind, tensors: Mapping[int | str, Tensor]) -> dict[Part, Tensor]:
        parts = {Part(self.calls, kind, key): tensor for key, tensor in tensors.items()}
        self.record.values.update((part, tensor.detach().clone()) for part, tensor in parts.items())
        return parts


def _gradients(outputs: list[Tensor], sources: Mapping[int | str, Tensor]) -> dict[int | str, Tensor]:
    results = [y for y in outputs if y.requires_grad]
    if not (results and sources):
        return {key: torch.zeros_like(x) for key, x in sources.items()}
    seeds = list(map(cotangent, results))
    gradients = torch.autograd.grad(results, list(sources.values()), seeds, materialize_grads=True)
    return {key: gradient.to_dense() for key, gradient in zip(sources, gradients, strict=True)}
