"""Taking a compiled model through the sequence of calls, and coming to one verdict."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Protocol

from torch import Tensor

from mutfuzz.backends.base import Copying, Executable, Stateful
from mutfuzz.backends.monitor import Monitor
from mutfuzz.backends.registry import backend_of
from mutfuzz.dialects.any import dialect_of
from mutfuzz.model.calls import Callee, Caller
from mutfuzz.model.config import Config
from mutfuzz.model.verdict import LATER, REFERENCE, RUNTIME, Kind, Outcome, Part, Symptom, Verdict
from mutfuzz.oracle.calls import AGAIN, FIRST, OTHER, Comparison, Expected, damage, in_a_later_call, later_inputs
from mutfuzz.oracle.reference import InvalidModelError, Reference
from mutfuzz.routes.exported import Exported
from mutfuzz.support.errors import Rejected, rejecting
from mutfuzz.support.log import dropping

_SLOW_SECONDS = 0.02  # a campaign calls a model that takes longer only once


class Stopped(Exception):
    """The test has its verdict before there is any output to compare."""

    def __init__(self, outcome: Outcome) -> None:
        self.outcome = outcome


class Judge(Protocol):
    """What is needed here of a `Trial`."""

    def export(self, config: Config, monitor: Monitor) -> Exported: ...
    def compare(self, reference: Reference, actual: list[Tensor], config: Config, monitor: Monitor) -> Outcome: ...
    def failed(
        self, error: Exception, config: Config, monitor: Monitor, reference: Reference | None = None
    ) -> Outcome: ...


def precision(config: Config, monitor: Monitor) -> float:
    """The epsilon at which to judge what was compiled under `monitor`."""
    return max(backend_of(config).precision(config), monitor.precision)


def misuse(config: Config, monitor: Monitor) -> str | None:
    return monitor.misuse or backend_of(config).misuse(config)


def callee_of(executable: Executable) -> Callee:
    """Raises Stopped if this machine cannot run it."""
    if not executable.runnable:
        raise Stopped(Outcome(Verdict.NOT_RUN, message="compiled, but this machine cannot run that target"))
    return executable.fresh() if isinstance(executable, Stateful) else Callee(executable.run)


class Calls:
    """`outputs` are those of the first call, once `judge` has made it."""

    def __init__(
        self, trial: Judge, reference: Reference, executable: Executable, config: Config, monitor: Monitor
    ) -> None:
        self.trial, self.reference, self.executable = trial, reference, executable
        self.config, self.monitor = config, monitor
        self.about = backend_of(config).about
        self.promises = self.about.promises
        takes_gradients = config.backward and self.promises.gradients
        self.caller = Caller(callee_of(executable), reference.subject.differentiable if takes_gradients else None)
        self.outputs: list[Tensor] = []

    def judge(self) -> Outcome:
        """Raises Stopped if the first call fails."""
        try:
            self.outputs = self.caller.call(self.reference.inputs)
        except Exception as error:
            raise Stopped(self.trial.failed(error, self.config, self.monitor, self.reference)) from error
        outcome = self.trial.compare(self.reference, self.outputs, self.config, self.monitor)
        if outcome.verdict.is_finding:
            return outcome if self.promises.writes else self._unless_beyond_its_promises(outcome)
        if outcome.verdict not in (Verdict.PASS, Verdict.INCONCLUSIVE) or misuse(self.config, self.monitor):
            return outcome
        expected = self._expected()
        if not self.outputs and self.promises.writes and (expected.written or expected.subject.keeps_state):
            outcome = Outcome(Verdict.PASS)  # its writes are its result
        if failure := self._effects_of_the_first_call(expected):
            return failure
        if outcome.verdict != Verdict.PASS:
            return outcome
        if expected.shows_state and not self.promises.writes:
            message = f"its first call is right, but the model keeps state between calls, and {self.about.title} none"
            return Outcome(Verdict.UNSUPPORTED, LATER, message=message)
        return self._later_calls(expected) or replace(outcome, notes=(*outcome.notes, *self._notes(expected)))

    def _expected(self) -> Expected:
        monitor, subject = self.monitor, self.reference.subject
        is_slow = monitor.probe.coverage and monitor.seconds.get(RUNTIME, 0.0) > _SLOW_SECONDS
        is_once, resizes = is_slow and not self.promises.writes, self.promises.other_sizes(self.config)
        key = is_once, resizes, self.caller.differentiable
        if key not in self.reference.sequences:
            later = (
                None if is_once else later_inputs(subject, self.reference.outputs, subject.axes if resizes else None)
            )
            self.reference.sequences[key] = Expected(self.reference, later, self.caller.differentiable)
        expected: Expected = self.reference.sequences[key]
        return expected

    def _unless_beyond_its_promises(self, outcome: Outcome) -> Outcome:
        subject = self.reference.subject
        if subject.keeps_state and outcome.verdict == Verdict.EXPORTER_BUG:  # tracing has moved the state on
            return Outcome(Verdict.UNSUPPORTED, outcome.stage, message="this exporter does not keep the model's state")
        if Expected(self.reference, None, None).writes_through_an_overlap:
            message = f"the model writes to inputs that overlap, and {self.about.title} takes copies of them"
            return Outcome(Verdict.UNSUPPORTED, outcome.stage, message=message)
        return outcome

    def _comparison(self, expected: Expected) -> Comparison:
        def judge_outputs(reference: Reference, outputs: list[Tensor]) -> Outcome:
            return self.trial.compare(reference, outputs, self.config, self.monitor)

        epsilon = precision(self.config, self.monitor)
        return Comparison(expected, self.caller.record, self.promises, epsilon, judge_outputs)

    def _effects_of_the_first_call(self, expected: Expected) -> Outcome | None:
        if isinstance(self.executable, Copying):
            if self.executable.has_overrun():
                return damage(Symptom.OVERRUN)
            if self.executable.has_changed_inputs() and not expected.written:
                return damage(Symptom.INPUT)
        return self._comparison(expected).failure([FIRST])

    def _later_calls(self, expected: Expected) -> Outcome | None:
        if expected.later is None or (expected.resizes and not self._does_the_graph_take(expected.later)):
            return None
        calls = range(OTHER, expected.calls)
        for call in calls:
            try:
                with self.monitor.later_call():
                    self.caller.call(expected.sequence(self.reference.inputs)[call])
            except Exception as error:  # noqa: BLE001 (it is the answer)
                return self._failed_later(error, expected, call)
            if call == OTHER and isinstance(self.executable, Copying):
                earlier = enumerate(self.executable.first_outputs())
                self.caller.record.values.update((Part(OTHER, Kind.EARLIER, i), y) for i, y in earlier)
        self.monitor.enter(REFERENCE)
        comparison = self._comparison(expected)
        # Another result for the same inputs says the most, unless new sizes have led to new code.
        order = calls if expected.subject.keeps_state or expected.resizes else calls[::-1]
        failure = comparison.overwritten_output() or comparison.failure(order)
        return None if failure and failure.needs_other_inputs and self._is_disputed(expected.later) else failure

    def _does_the_graph_take(self, inputs: Sequence[Tensor]) -> bool:
        """An exporter may have pinned a size."""
        exported = self.trial.export(self.config, self.monitor)
        self.monitor.enter(REFERENCE)
        with dropping("the exported graph takes no other sizes", Rejected):
            return exported.declares(inputs) and exported.run(inputs) is not None
        return False

    def _failed_later(self, error: Exception, expected: Expected, call: int) -> Outcome | None:
        inputs = expected.sequence(self.reference.inputs)[call]
        with dropping("the reference does not stand by its result", InvalidModelError):
            reference = self.reference if call == AGAIN else Reference(expected.subject.on(inputs))
            outcome = self.trial.failed(error, self.config, self.monitor, reference)
            if outcome.verdict.is_finding and outcome.verdict != Verdict.EXPORTER_BUG and not self._is_disputed(inputs):
                return replace(outcome, stage=LATER, message=f"{outcome.message} {in_a_later_call(expected, call)}")
        return None

    def _is_disputed(self, inputs: Sequence[Tensor]) -> bool:
        """Nobody has chosen these inputs, so they may be beyond what an operator is defined for."""
        subject = self.reference.subject
        with dropping("the model has no graph", Rejected), rejecting():
            graph = subject.on(inputs).graph if subject.has_two_runtimes else None
            return graph is not None and dialect_of(graph).is_disputed(graph)
        return False

    def _notes(self, expected: Expected) -> list[str]:
        notes = []
        if expected.written and not self.promises.writes:
            notes.append(f"The model writes to its inputs. {self.about.title} does not, so only outputs were compared.")
        if self.config.backward and self.promises.gradients and self.caller.differentiable is None:
            notes.append("Gradients were not compared: PyTorch itself gives none for this model.")
        return notes
