"""One test, from model to verdict. This runs inside the sandbox."""

import errno
import logging
from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import torch
from torch import Tensor

from mutfuzz.backends.base import Executable
from mutfuzz.backends.monitor import DeepEnough, Monitor
from mutfuzz.backends.registry import backend_of
from mutfuzz.config import Config
from mutfuzz.dialects.any import subject_of
from mutfuzz.dialects.base import Subject
from mutfuzz.errors import MutfuzzError, Rejected, brief, rejecting, without_paths
from mutfuzz.log import dropping
from mutfuzz.model.edit import fingerprint
from mutfuzz.model.graph import Model
from mutfuzz.model.values import snapshot
from mutfuzz.oracle.judge import judge
from mutfuzz.oracle.layers import Tracker
from mutfuzz.oracle.reference import InvalidModelError, Reference
from mutfuzz.raised import Raised
from mutfuzz.routes.exported import Exported
from mutfuzz.routes.exporters import export, export_key
from mutfuzz.verdict import EXPORTER, IMPORTER, REFERENCE, RUNTIME, Layer, Outcome, Verdict

_log = logging.getLogger(__name__)
_KEPT_TRIALS = 3
_trials: OrderedDict[str, "Trial"] = OrderedDict()


class Stopped(Exception):
    """The test has its verdict before there is any output to compare."""

    def __init__(self, outcome: Outcome) -> None:
        self.outcome = outcome


def _rule_out_environment(error: BaseException, config: Config) -> None:
    is_full = isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EMFILE, errno.EDQUOT)
    own_modules = f"{backend_of(config).about.modules[0]}."  # the compiler's own mistake
    if isinstance(error, MutfuzzError):
        raise error
    if is_full or (isinstance(error, ImportError) and not (error.name or "").startswith(own_modules)):
        raise MutfuzzError(f"the installation or machine is at fault: {brief(error)}. Run `mutfuzz doctor`")


def precision(config: Config, monitor: Monitor) -> float:
    """The epsilon at which to judge what was compiled under `monitor`."""
    return max(backend_of(config).space.precision(config), monitor.precision)


class Trial:
    """A model under test. Its reference and exports are made once and serve every configuration."""

    def __init__(self, subject: Subject) -> None:
        self.subject = subject
        self._exports: dict[tuple[object, ...], Exported] = {}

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

    def compile(self, config: Config, monitor: Monitor) -> Executable:
        try:
            self.reference  # noqa: B018
        except InvalidModelError as error:
            raise Stopped(Outcome(Verdict.INVALID, REFERENCE, message=without_paths(str(error)))) from None
        exported = self.export(config, monitor)
        try:
            return backend_of(config).compiler.compile(exported.own_copy(), config, monitor)
        except DeepEnough:
            raise Stopped(Outcome(Verdict.NOT_RUN)) from None
        except Exception as error:
            raise Stopped(self._failed(error, config, monitor)) from error

    def execute(
        self, executable: Executable, inputs: Sequence[Tensor], config: Config, monitor: Monitor
    ) -> list[Tensor]:
        if not executable.runnable:
            raise Stopped(Outcome(Verdict.NOT_RUN, message="compiled, but this machine cannot run that target"))
        try:
            return executable.run(snapshot(tuple(inputs)))
        except Exception as error:
            raise Stopped(self._failed(error, config, monitor)) from error

    def _failed(self, error: Exception, config: Config, monitor: Monitor) -> Outcome:
        _rule_out_environment(error, config)
        _log.debug("the compiler raised in %s", monitor.stage, exc_info=error)
        outcome = replace(backend_of(config).errors.read(Raised.of(error)), stage=monitor.stage)
        if not outcome.verdict.is_finding:
            return outcome
        return self._vouch(outcome, self.reference, config, monitor)

    def compare(self, reference: Reference, actual: list[Tensor], config: Config, monitor: Monitor) -> Outcome:
        monitor.enter(REFERENCE)
        outcome = judge(reference, actual, precision(config, monitor))
        if outcome.verdict != Verdict.WRONG_RESULT:
            return outcome
        return self._vouch(replace(outcome, stage=RUNTIME), reference, config, monitor)

    def _vouch(self, outcome: Outcome, reference: Reference, config: Config, monitor: Monitor) -> Outcome:
        """Leave a failure with the compiler only if the graph that it was given is right."""
        if outcome.stage != IMPORTER and (misuse := backend_of(config).space.misuse(config)):
            return Outcome(Verdict.UNSUPPORTED, outcome.stage, message=misuse)
        exported = self.export(config, monitor)
        monitor.enter(REFERENCE)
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
        message = "nothing here can run the exported graph to vouch for it"
        return Outcome(
            Verdict.INCONCLUSIVE, EXPORTER, message=f"{outcome.message}; but {message}", advice="Try another --route"
        )

    @torch.no_grad()
    def layers(self, config: Config, monitor: Monitor, executable: Executable | None = None) -> list[Layer]:
        """The error at each layer; empty if the model has no graph or does not run."""
        with dropping("no error by depth", Rejected), rejecting():
            tracker = Tracker(self.subject.graph)
            (executable or self.compile(config, monitor)).run(snapshot(self.subject.inputs), tracker.observe)
            return tracker.layers()
        return []

    @torch.no_grad()
    def test(self, config: Config, monitor: Monitor) -> Outcome:
        try:
            actual = self.execute(self.compile(config, monitor), self.subject.inputs, config, monitor)
            outcome = self.compare(self.reference, actual, config, monitor)
        except Stopped as stopped:
            outcome = stopped.outcome
        monitor.enter(REFERENCE)
        return replace(outcome, features=frozenset(monitor.features), seconds=monitor.seconds)


def trial_of(model: Model) -> Trial:
    key = fingerprint(model, with_values=True)
    if key not in _trials:
        _trials[key] = Trial(subject_of(model))
        if len(_trials) > _KEPT_TRIALS:
            _trials.popitem(last=False)
    return _trials[key]
