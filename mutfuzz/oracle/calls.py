"""The sequence of calls that a test makes, and the comparison of all that they leave for a caller to see.

It is the model's own inputs, then others, then its own again.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property

import torch
from torch import Tensor

from mutfuzz.dialects.axes import Axes, grown
from mutfuzz.dialects.base import Subject
from mutfuzz.model.calls import Callee, Caller, Differentiable, Observation
from mutfuzz.model.memory import are_identical, copies
from mutfuzz.model.verdict import LATER, RUNTIME, Kind, Outcome, Part, Symptom, Verdict
from mutfuzz.oracle.judge import judge
from mutfuzz.oracle.promises import Promises
from mutfuzz.oracle.reference import InvalidModelError, Reference
from mutfuzz.oracle.tolerance import NOISE_FACTOR
from mutfuzz.support.errors import Rejected
from mutfuzz.support.log import dropping

Inputs = tuple[Tensor, ...]
FIRST, OTHER, AGAIN = range(3)  # the calls
_CLOSE = 32 * torch.finfo(torch.float32).eps
_SYMPTOMS = {Kind.INPUT: Symptom.WRITE, Kind.BUFFER: Symptom.WRITE, Kind.GRADIENT: Symptom.GRADIENT}


def _other_floats(x: Tensor) -> Tensor:
    return x.roll(1) * 0.75 if x.is_floating_point() else x  # a sum would not notice the new order alone


def _other_values(x: Tensor) -> Tensor:
    if x.is_floating_point():
        return _other_floats(x)
    return ~x if x.dtype == torch.bool else (x.long().roll(1) // 2).to(x.dtype)


def later_inputs(subject: Subject, outputs: list[Tensor], axes: Axes | None) -> Inputs:
    """Others that the model takes: with other sizes along `axes`, and if possible with other `outputs`.

    Integers may be sizes or indices, so they change only where the floats make no difference.
    """
    fallback = subject.inputs
    for change in (_other_floats, _other_values):
        same_sizes = copies(subject.inputs, change)
        if axes and (larger := tuple(map(grown, same_sizes, axes))) and _shapes(larger) != _shapes(same_sizes):
            with dropping("the model takes no such sizes", Rejected):
                subject.run(larger)
                return larger
        with dropping("the model takes no such values", Rejected):
            others = subject.run(same_sizes)
            if _shapes(others) == _shapes(outputs):
                if not all(map(are_identical, others, outputs)):
                    return same_sizes
                fallback = same_sizes if fallback is subject.inputs else fallback
    return fallback


def _shapes(tensors: Sequence[Tensor]) -> list[torch.Size]:
    return [tensor.shape for tensor in tensors]


class Expected:
    """What the reference does in the sequence. With no `later` inputs, that ends after the first call."""

    def __init__(self, reference: Reference, later: Inputs | None, differentiable: Differentiable) -> None:
        self.reference, self.subject = reference, reference.subject
        self.later, self.differentiable = later, differentiable
        self.record, self.calls = Observation(), 0

        def note(callee: Callee, inputs: Sequence[Tensor]) -> list[Tensor]:
            caller = Caller(callee, differentiable)
            self.record = caller.record
            for arguments in self.sequence(inputs):
                caller.call(arguments)
                self.calls = caller.calls
            return []

        with dropping("the model takes no further call, as when its cache is full", Rejected):
            self.subject.observing(note).run(reference.inputs)

    def sequence(self, inputs: Sequence[Tensor]) -> list[Sequence[Tensor]]:
        return [inputs] if self.later is None else [inputs, self.later, inputs]

    def reference_for(self, parts: list[Part]) -> Reference:
        """One whose outputs are these parts, so that their rounding is measured as that of any output is."""

        def observe(callee: Callee, inputs: Sequence[Tensor]) -> list[Tensor]:
            caller = Caller(callee, self.differentiable)
            for arguments in self.sequence(inputs)[: parts[-1].call + 1]:
                caller.call(arguments)
            return [caller.record.values[part] for part in parts]

        return Reference(self.subject.observing(observe))

    def is_written(self, part: Part) -> bool:
        """Of an input."""
        assert isinstance(part.key, int)
        given = self.sequence(self.reference.inputs)[part.call][part.key]
        return not are_identical(self.record.values[part], given)

    @cached_property
    def written(self) -> list[Part]:
        """The inputs that the first call changes."""
        return list(filter(self.is_written, self.record.of(FIRST, Kind.INPUT)))

    @property
    def resizes(self) -> bool:
        return self.later is not None and _shapes(self.later) != _shapes(self.reference.inputs)

    @property
    def writes_through_an_overlap(self) -> bool:
        pairs = (pair for pair in self.record.shared if {part.kind for part in pair} == {Kind.INPUT})
        return any(part in self.written for pair in pairs for part in pair)

    @property
    def shows_state(self) -> bool:
        """Whether the same inputs give other outputs the second time."""
        if not self.subject.keeps_state or self.later is None:
            return False
        first, again = self.record.outputs(FIRST), self.record.outputs(AGAIN)
        return len(first) != len(again) or not all(map(are_identical, first, again))


def damage(symptom: Symptom, part: Part | None = None) -> Outcome:
    """Memory has changed that the model does not write to."""
    messages = {
        Symptom.OVERRUN: "a kernel writes outside its tensors",
        Symptom.INPUT: "the call changes its input, which the model does not",
        Symptom.EARLIER: "a later call changes the output of an earlier one",
        Symptom.STATE: "the first call is right, and a later one with the same input is not",
    }
    stage = LATER if part and part.call else RUNTIME
    return Outcome(Verdict.WRONG_RESULT, stage, symptom, messages[symptom], parts=(part,) if part else ())


class Comparison:
    """Of two records whose first outputs have been judged. `judge_outputs` does that for a call without history."""

    def __init__(
        self,
        expected: Expected,
        actual: Observation,
        promises: Promises,
        epsilon: float,
        judge_outputs: Callable[[Reference, list[Tensor]], Outcome],
    ) -> None:
        self.expected, self.actual, self.promises, self.epsilon = expected, actual, promises, epsilon
        self._judge_outputs = judge_outputs

    def failure(self, calls: Sequence[int]) -> Outcome | None:
        """The first in these calls. Of the first call, it may also be a difference that cannot be judged."""
        doubt = None
        for call in calls:
            for outcome in filter(None, self._outcomes(call)):
                if outcome.verdict == Verdict.WRONG_RESULT:
                    return outcome
                if call == FIRST and outcome.verdict == Verdict.INCONCLUSIVE and outcome.excess > 1:
                    doubt = doubt or outcome
        return doubt

    def _outcomes(self, call: int) -> Iterator[Outcome | None]:
        if call != FIRST:
            yield self._outputs(call)
        for part in self.expected.record.of(call, Kind.INPUT):
            is_unchanged = are_identical(self.actual.values[part], self.expected.record.values[part])
            if call == FIRST and not is_unchanged and not self.expected.is_written(part):
                yield damage(Symptom.INPUT, part)
        if self.promises.writes:
            yield self._values(call, Kind.INPUT)
            yield self._values(call, Kind.BUFFER)
        yield self._values(call, Kind.GRADIENT)
        if self.promises.aliases:
            yield self._aliases(call)

    def overwritten_output(self) -> Outcome | None:
        if self.expected.subject.keeps_state and not self.promises.aliases:
            return None  # the model's own may be its buffer
        outcome = self._values(OTHER, Kind.EARLIER)
        is_wrong = outcome and outcome.verdict == Verdict.WRONG_RESULT
        return damage(Symptom.EARLIER, outcome.parts[0]) if outcome and is_wrong else None

    def _outputs(self, call: int) -> Outcome | None:
        subject, outputs = self.expected.subject, self.actual.outputs(call)
        if subject.keeps_state:
            return self._values(call, Kind.OUTPUT)
        if len(outputs) == len(self.expected.record.outputs(call)) and not self._suspects(call, Kind.OUTPUT):
            return None
        if call == AGAIN:
            outcome = self._judge_outputs(self.expected.reference, outputs)
            is_wrong = outcome.verdict == Verdict.WRONG_RESULT
            return damage(Symptom.STATE, Part(call, Kind.OUTPUT, outcome.output)) if is_wrong else None
        with dropping("the reference does not stand by its result", InvalidModelError):
            outcome = self._judge_outputs(Reference(subject.on(self.expected.later or ())), outputs)
            return self._placed(outcome, (Part(call, Kind.OUTPUT, outcome.output),), outcome.message)
        return None

    def _suspects(self, call: int, kind: Kind) -> list[Part]:
        parts = self.expected.record.of(call, kind)
        return [part for part in parts if part in self.actual.values and not self._is_close(part)]

    def _is_close(self, part: Part) -> bool:
        """So close that measuring the noise would be a waste: as close as the first call was, which has passed."""
        expected, actual = self.expected.record.values[part], self.actual.values[part]
        if expected.shape != actual.shape or not (expected.is_floating_point() and actual.is_floating_point()):
            return are_identical(expected, actual)
        first = Part(FIRST, Kind.OUTPUT if part.kind == Kind.EARLIER else part.kind, part.key)
        slack = NOISE_FACTOR * self._largest_error(first) if part.call != FIRST else 0.0
        is_typed_alike = actual.dtype in (expected.dtype, self.actual.values.get(first, expected).dtype)
        return is_typed_alike and torch.allclose(actual.double(), expected.double(), _CLOSE, slack, equal_nan=True)

    def _largest_error(self, part: Part) -> float:
        expected, actual = self.expected.record.values.get(part), self.actual.values.get(part)
        if expected is None or actual is None or expected.shape != actual.shape or not expected.numel():
            return 0.0
        return float((actual.double() - expected.double()).abs().nan_to_num(0, 0, 0).max())

    def _values(self, call: int, kind: Kind) -> Outcome | None:
        if not (parts := self._suspects(call, kind)):
            return None
        with dropping("the reference does not stand by its result", InvalidModelError):
            actual = [self.actual.values[part] for part in parts]
            outcome = judge(self.expected.reference_for(parts), actual, self.epsilon, self.promises.nan)
            part = parts[outcome.output]
            outcome = replace(outcome, output=part.key if kind == Kind.OUTPUT and isinstance(part.key, int) else 0)
            if outcome.verdict == Verdict.WRONG_RESULT:
                outcome = replace(outcome, symptom=_SYMPTOMS.get(kind, outcome.symptom))
            afterwards = " after the call" if kind in (Kind.INPUT, Kind.BUFFER) else ""
            return self._placed(outcome, (part,), f"{part}{afterwards}: {outcome.message}")
        return None

    def _aliases(self, call: int) -> Outcome | None:
        known = list(self.expected.record.values)
        differences = self.expected.record.shared ^ self.actual.shared
        pairs = [pair for pair in differences if pair[0].call == call and all(p in known for p in pair)]
        pairs = [pair for pair in pairs if all(part in self.actual.values for part in pair)]
        if not pairs:
            return None
        pair = min(pairs, key=lambda pair: list(map(known.index, pair)))
        is_shared = pair in self.actual.shared
        how = "share memory, and the model's do not" if is_shared else "share no memory, and the model's do"
        outcome = Outcome(Verdict.WRONG_RESULT, symptom=Symptom.ALIAS, excess=math.inf)
        return self._placed(outcome, pair, f"{pair[0]} and {pair[1]} {how}")

    def _placed(self, outcome: Outcome, parts: tuple[Part, ...], message: str) -> Outcome:
        call = parts[0].call
        if call == FIRST:
            return replace(outcome, stage=RUNTIME, parts=parts, message=message)
        return replace(outcome, stage=LATER, parts=parts, message=f"{message} {in_a_later_call(self.expected, call)}")


def in_a_later_call(expected: Expected, call: int) -> str:
    if call == OTHER and expected.later and expected.resizes:
        return f"(in a later call, with the sizes {', '.join(str(tuple(x.shape)) for x in expected.later)})"
    return f"(in a later call, with {'other' if call == OTHER else 'the same'} inputs)"
