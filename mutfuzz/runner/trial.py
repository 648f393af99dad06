"""One test, from model to verdict. This runs inside the sandbox."""

import errno
import logging
from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import torch
from torch import Tensor

from mutfuzz.backends.base import Executable, Watchable
from mutfuzz.backends.choice import is_unoptimized, quick, unless_discarded, unoptimized
from mutfuzz.backends.lines import watching
from mutfuzz.backends.monitor import DeepEnough, Monitor
from mutfuzz.backends.registry import backend_of
from mutfuzz.dialects.any import subject_of
from mutfuzz.dialects.base import Subject
from mutfuzz.model.config import Config
from mutfuzz.model.edit import fingerprint
from mutfuzz.model.evidence import Blame
from mutfuzz.model.graph import Model
from mutfuzz.model.values import snapshot
from mutfuzz.model.verdict import EXPORTER, IMPORTER, REFERENCE, RUNTIME, Hint, Layer, Outcome, Symptom, Verdict
from mutfuzz.oracle.judge import judge
from mutfuzz.oracle.layers import Tracker
from mutfuzz.oracle.reference import InvalidModelError, Reference
from mutfuzz.routes.exported import Exported
from mutfuzz.routes.exporters import export, export_key
from mutfuzz.runner import excuses
from mutfuzz.runner.calls import Calls, Stopped, callee_of, misuse, precision
from mutfuzz.runner.umpire import third_opinion
from mutfuzz.support.errors import MutfuzzError, Rejected, brief, rejecting, without_paths
from mutfuzz.support.log import dropping
from mutfuzz.support.raised import Raised

_log = logging.getLogger(__name__)
_KEPT_TRIALS = 3
_trials: OrderedDict[str, "Trial"] = OrderedDict()


def _rule_out_environment(error: BaseException, config: Config) -> None:
    is_full = isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EMFILE, errno.EDQUOT)
    own_modules = f"{backend_of(config).about.modules[0]}."  # the compiler's own mistake
    if isinstance(error, MutfuzzError):
        raise error
    if is_full or (isinstance(error, ImportError) and not (error.name or "").startswith(own_modules)):
        raise MutfuzzError(f"the installation or machine is at fault: {brief(error)}. Run `mutfuzz doctor`")


def _ill_formed(config: Config, monitor: Monitor) -> Outcome | None:
    """Reported only where all else went well, since a failure that follows from it says more."""
    if not monitor.ill_formed or misuse(config, monitor):
        return None
    step, raised = monitor.ill_formed
    outcome = backend_of(config).errors.read(raised)
    return replace(outcome, verdict=Verdict.CRASH, stage=step.name, hints=frozenset({Hint.ILL_FORMED}))


class Trial:
    """A model under test. Its reference and exports are made once and serve every configuration."""

    def __init__(self, subject: Subject, usual: "Trial | None" = None) -> None:
        self.subject = subject
        self._usual = usual  # the same model with its usual reference, if this one has another
        self._exports: dict[tuple[object, ...], Exported] = {}

    @cached_property
    def _second_source(self) -> "Trial":
        subject = self.subject.second_source()
        return self if subject is self.subject else Trial(subject, self)

    def under(self, config: Config) -> "Trial":
        """The trial to use for this configuration: no compiler is its own reference."""
        return self._second_source if backend_of(config).about.is_a_reference else self

    @cached_property
    def reference(self) -> Reference:
        return Reference(self.subject)

    def export(self, config: Config, monitor: Monitor) -> Exported:
        monitor.enter(EXPORTER)
        key = export_key(config)
        if key not in self._exports:
            try:
                self._exports[key] = export(self.subject, config)
            except Exception as error:
                _rule_out_environment(error, config)
                raise Stopped(Outcome(Verdict.UNSUPPORTED, EXPORTER, message=without_paths(brief(error)))) from error
        return self._exports[key]

    def _require_reference(self, verdict: Verdict) -> None:
        try:
            self.reference  # noqa: B018
        except InvalidModelError as error:
            advice = "Check the PyTorch model that it came from" if self._usual else ""
            raise Stopped(Outcome(verdict, REFERENCE, message=without_paths(str(error)), advice=advice)) from None

    def compile(self, config: Config, monitor: Monitor) -> Executable:
        if self._usual:
            self._usual._require_reference(Verdict.INVALID)
        self._require_reference(Verdict.INCONCLUSIVE if self._usual else Verdict.INVALID)
        if config.route not in (backend := backend_of(config)).routes:
            message = f"{backend.about.title} does not take the {config.route} route"
            raise Stopped(Outcome(Verdict.UNSUPPORTED, EXPORTER, message=message))
        exported = self.export(config, monitor)
        if monitor.probe.watched:
            exported.memo.clear()  # or the importer would not run again
        try:
            own_copy = exported.own_copy()
            with watching(monitor):
                return backend_of(config).compiler.compile(own_copy, config, monitor)
        except DeepEnough:
            raise Stopped(Outcome(Verdict.NOT_RUN)) from None
        except Exception as error:
            raise Stopped(self.failed(error, config, monitor)) from error

    def execute(
        self, executable: Executable, inputs: Sequence[Tensor], config: Config, monitor: Monitor
    ) -> list[Tensor]:
        """The outputs of one call, from the state that the model starts in."""
        callee = callee_of(executable)
        try:
            return callee.outputs(inputs)
        except Exception as error:
            raise Stopped(self.failed(error, config, monitor)) from error

    def failed(self, error: Exception, config: Config, monitor: Monitor, reference: Reference | None = None) -> Outcome:
        _rule_out_environment(error, config)
        _log.debug("the compiler raised in %s", monitor.stage, exc_info=error)
        raised = Raised.of(error)
        outcome = replace(backend_of(config).errors.read(raised), stage=monitor.stage, frames=raised.frames)
        outcome = unless_discarded(outcome, config)
        if not outcome.verdict.is_finding:
            return outcome
        return self._vouch(outcome, reference or self.reference, config, monitor)

    def compare(self, reference: Reference, actual: list[Tensor], config: Config, monitor: Monitor) -> Outcome:
        monitor.enter(REFERENCE)
        about = backend_of(config).about
        if monitor.saturation and (strict := judge(reference, actual)).verdict != Verdict.PASS:
            hints = frozenset({Hint.SATURATES})
            return Outcome(
                Verdict.UNSUPPORTED, RUNTIME, message=monitor.saturation, hints=hints, metrics=strict.metrics
            )
        outcome = judge(reference, actual, precision(config, monitor), about.promises.nan)
        if reference.subject.is_its_own_reference and (not reference.outputs or is_unoptimized(config)):
            seen = "would be compared with itself" if reference.outputs else "gives no result to compare with"
            advice = "Name a --pass or a --schedule" if reference.outputs else "Try it with --opt 0"
            return Outcome(Verdict.INCONCLUSIVE, RUNTIME, message=f"{reference.name} {seen}", advice=advice)
        if outcome.if_upheld and about.is_a_reference and self._is_upheld(reference):
            outcome = outcome.if_upheld
        if outcome.verdict != Verdict.WRONG_RESULT:
            return outcome
        return self._vouch(replace(outcome, stage=RUNTIME), reference, config, monitor)

    def _is_upheld(self, reference: Reference) -> bool:
        """Whether an independent implementation gives the result that the compiler under test disputes."""
        outputs = third_opinion(reference.subject)
        return outputs is not None and judge(reference, outputs).verdict == Verdict.PASS

    def _vouch(self, outcome: Outcome, reference: Reference, config: Config, monitor: Monitor) -> Outcome:
        """Leave a failure with the compiler only if the graph that it was given is right."""
        if outcome.stage != IMPORTER and (how := misuse(config, monitor)):
            return Outcome(Verdict.UNSUPPORTED, outcome.stage, message=how, hints=frozenset({Hint.MISUSE}))
        exported = self.export(config, monitor)
        monitor.enter(REFERENCE)
        # Such a compiler checks more of a graph's rules than the second source does.
        is_refused = outcome.symptom == Symptom.RAISED and backend_of(config).about.is_a_reference
        if is_refused and self._unoptimized(config, reference.inputs) is None:
            if Hint.NO_KERNEL in outcome.hints:
                return replace(outcome, verdict=Verdict.UNSUPPORTED)
            message = f"{outcome.message}; but it refuses the graph unoptimized too, so the graph may be at fault"
            return Outcome(Verdict.INCONCLUSIVE, outcome.stage, message=message, advice="Read the operator's schema")
        if exported.is_original:
            return outcome
        if flaw := exported.flaw():
            return Outcome(Verdict.UNSUPPORTED, EXPORTER, message=flaw)
        first_opinion = None
        for i, run in enumerate(exported.runners()):
            with dropping("the exported graph does not run", Rejected):
                opinion = judge(reference, run(reference.inputs))
                if opinion.verdict != Verdict.WRONG_RESULT:
                    return outcome
                first_opinion = first_opinion if i else opinion
        if first_opinion:
            return replace(first_opinion, verdict=Verdict.EXPORTER_BUG, stage=EXPORTER)
        if self._is_right_unoptimized(reference, config):
            return outcome
        message = "nothing here can run the exported graph to vouch for it"
        return Outcome(
            Verdict.INCONCLUSIVE, EXPORTER, message=f"{outcome.message}; but {message}", advice="Try another --route"
        )

    def _unoptimized(self, config: Config, inputs: Sequence[Tensor]) -> list[Tensor] | None:
        """None if the compiler raises even so."""
        plain = unoptimized(config)
        with dropping("it fails unoptimized too", Rejected), rejecting():
            executable = backend_of(plain).compiler.compile(self.export(plain, Monitor()).own_copy(), plain, Monitor())
            return callee_of(executable).outputs(inputs)
        return None

    def _is_right_unoptimized(self, reference: Reference, config: Config) -> bool:
        """Then the compiler itself vouches for the exported graph."""
        outputs = None if unoptimized(config) == quick(config) else self._unoptimized(config, reference.inputs)
        return outputs is not None and judge(reference, outputs).verdict == Verdict.PASS

    def examined(self, outcome: Outcome, config: Config, monitor: Monitor) -> Outcome:
        """A failure, or what it is instead if the compiler is not at fault."""
        if not outcome.verdict.is_finding:
            return outcome
        return excuses.examined(
            outcome, monitor, self.reference, lambda probe: self.test(config, Monitor(monitor.announce, probe=probe))
        )

    def examine_schedule(self, config: Config, outcome: Outcome, monitor: Monitor) -> Blame | None:
        with dropping("the schedule cannot be examined", Stopped, Rejected), rejecting():
            exported = self.export(config, monitor).own_copy()
            return backend_of(config).schedule_examiner.examine_schedule(exported, config, outcome)
        return None

    def calls(
        self, executable: Executable, config: Config, monitor: Monitor, reference: Reference | None = None
    ) -> Calls:
        return Calls(self, reference or self.reference, executable, config, monitor)

    @torch.no_grad()
    def layers(self, config: Config, monitor: Monitor, executable: Executable | None = None) -> list[Layer]:
        """The error at each layer; empty if the model has no graph or does not run, or kernels cannot be watched."""
        with dropping("no error by depth", Rejected), rejecting():
            tracker = Tracker(self.subject.graph)
            executable = executable or self.compile(config, monitor)
            if isinstance(executable, Watchable):
                executable.run_watched(snapshot(self.subject.inputs), tracker.observe)
                return tracker.layers()
        return []

    def _interpreted(self, executable: Executable, config: Config, monitor: Monitor) -> Outcome:
        """`not-run` if the graph cannot be interpreted. Only machine code can show that a result is wrong."""
        monitor.enter(REFERENCE)
        with dropping("the graph cannot be interpreted", Rejected), rejecting():
            seen = judge(self.reference, executable.run(snapshot(self.reference.inputs)), precision(config, monitor))
            is_right = seen.verdict == Verdict.PASS and not misuse(config, monitor)
            return seen if is_right else Outcome(Verdict.INCONCLUSIVE, message=seen.message)
        return Outcome(Verdict.NOT_RUN)

    @torch.no_grad()
    def test(self, config: Config, monitor: Monitor) -> Outcome:
        try:
            executable = self.compile(config, monitor)
            if monitor.probe.interpreted:
                outcome = self._interpreted(executable, config, monitor)
            else:
                outcome = self.calls(executable, config, monitor).judge()
            if outcome.verdict == Verdict.PASS:
                outcome = _ill_formed(config, monitor) or outcome
        except Stopped as stopped:
            outcome = stopped.outcome
        outcome = self.examined(outcome, config, monitor)
        monitor.enter(REFERENCE)
        outcome = replace(outcome, precision=monitor.precision)
        return replace(outcome, features=frozenset(monitor.features), seconds=monitor.seconds, runs_on=monitor.runs_on)


def trial_of(model: Model, config: Config) -> Trial:
    key = fingerprint(model, with_values=True)
    if key not in _trials:
        _trials[key] = Trial(subject_of(model))
        if len(_trials) > _KEPT_TRIALS:
            _trials.popitem(last=False)
    return _trials[key].under(config)
