"""One test, from model to verdict. This runs inside the sandbox."""

import errno
import functools
import importlib
import os
from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import cast

import onnx
import torch
from torch import Tensor

from mutfuzz.backends.base import Backend, DeepEnough, Executable, Monitor
from mutfuzz.backends.tvm import errors as failures
from mutfuzz.config import Config
from mutfuzz.dialects.subject import Subject
from mutfuzz.errors import MutfuzzError, brief, without_paths
from mutfuzz.model.edit import fingerprint
from mutfuzz.model.graph import Model
from mutfuzz.oracle.judge import judge
from mutfuzz.oracle.layers import Tracker
from mutfuzz.oracle.reference import InvalidModelError, Reference
from mutfuzz.routes.exporters import Exported, export, export_key
from mutfuzz.verdict import EXPORTER, IMPORTER, REFERENCE, RUNTIME, Layer, Outcome, Symptom, Verdict

_KEPT_TRIALS = 3
_trials: OrderedDict[str, "Trial"] = OrderedDict()


@functools.cache
def backend() -> Backend:
    return cast(Backend, importlib.import_module(os.environ.get("MUTFUZZ_BACKEND", "mutfuzz.backends.tvm.compiler")))


class Stopped(Exception):
    """The test has its verdict before there is any output to compare."""

    def __init__(self, outcome: Outcome) -> None:
        self.outcome = outcome


def _rule_out_environment(error: BaseException) -> None:
    is_full = isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EMFILE, errno.EDQUOT)
    if isinstance(error, MutfuzzError):
        raise error
    if is_full or (isinstance(error, ImportError) and not (error.name or "").startswith("tvm.")):
        raise MutfuzzError(f"the installation or machine is at fault: {brief(error)}. Run `mutfuzz doctor`")


class Trial:
    """A model under test. Its reference and exports are made once and serve every configuration."""

    def __init__(self, subject: Subject) -> None:
        self.subject = subject
        self._exports: dict[tuple[object, ...], Exported] = {}

    @cached_property
    def reference(self) -> Reference:
        return Reference(self.subject.net, self.subject.inputs)

    def export(self, config: Config, monitor: Monitor) -> Exported:
        monitor.enter(EXPORTER)
        key = export_key(config)
        if key not in self._exports:
            try:
                self._exports[key] = export(self.subject, config)
            except Exception as error:
                _rule_out_environment(error)
                raise Stopped(Outcome(Verdict.UNSUPPORTED, EXPORTER, message=without_paths(brief(error)))) from None
        return self._exports[key]

    def compile(self, config: Config, monitor: Monitor) -> Executable:
        try:
            self.reference  # noqa: B018
        except InvalidModelError as error:
            raise Stopped(Outcome(Verdict.INVALID, REFERENCE, message=without_paths(str(error)))) from None
        exported = self.export(config, monitor)
        try:
            return backend().compile(exported, config, monitor)
        except DeepEnough:
            raise Stopped(Outcome(Verdict.NOT_RUN)) from None
        except Exception as error:
            raise Stopped(self._failed(error, config, monitor)) from None

    def execute(
        self, executable: Executable, inputs: Sequence[Tensor], config: Config, monitor: Monitor
    ) -> list[Tensor]:
        if not executable.runnable:
            raise Stopped(Outcome(Verdict.NOT_RUN, message="compiled, but this machine cannot run that target"))
        try:
            return executable.run(inputs)
        except Exception as error:
            raise Stopped(self._failed(error, config, monitor)) from None

    def _failed(self, error: Exception, config: Config, monitor: Monitor) -> Outcome:
        _rule_out_environment(error)
        message = failures.message_of(type(error).__name__, str(error))
        verdict = failures.classify(message)
        outcome = Outcome(verdict, monitor.stage, Symptom.RAISED, message, failures.site_of(error))
        return self._blame(outcome, self.reference, None, config, monitor) if verdict == Verdict.CRASH else outcome

    def compare(self, reference: Reference, actual: list[Tensor], config: Config, monitor: Monitor) -> Outcome:
        monitor.enter(REFERENCE)
        outcome = judge(reference, actual, config)
        if outcome.verdict != Verdict.WRONG_RESULT:
            return outcome
        return self._blame(replace(outcome, stage=RUNTIME), reference, actual, config, monitor)

    def _blame(
        self, outcome: Outcome, reference: Reference, actual: list[Tensor] | None, config: Config, monitor: Monitor
    ) -> Outcome:
        """Leave a failure with the compiler only if the graph that it was given is right."""
        if outcome.stage != IMPORTER and (misuse := config.misuse()):
            return Outcome(Verdict.UNSUPPORTED, outcome.stage, message=misuse)
        if isinstance(self.subject.net, onnx.ModelProto):
            return outcome
        exported = self.export(config, monitor)
        monitor.enter(REFERENCE)
        if flaw := exported.flaw():
            return Outcome(Verdict.UNSUPPORTED, EXPORTER, message=f"the exported file is not valid ONNX: {flaw}")
        opinions = []
        for second in (False, True)[: 1 + (config.frontend == "onnx")]:
            try:
                opinions.append(judge(reference, exported.run(reference.inputs, second_opinion=second), Config()))
            except Exception:
                opinions.append(Outcome(Verdict.UNSUPPORTED))
            if opinions[-1].verdict in (Verdict.PASS, Verdict.INCONCLUSIVE):
                return outcome
        if opinions[0].verdict == Verdict.WRONG_RESULT:
            return replace(opinions[0], verdict=Verdict.EXPORTER_BUG, stage=EXPORTER)
        return Outcome(
            Verdict.INCONCLUSIVE, EXPORTER, message="nothing here can run the exported graph to vouch for it"
        )

    @torch.no_grad()
    def layers(self, config: Config, monitor: Monitor, executable: Executable | None = None) -> list[Layer]:
        """The error at each layer; empty if the model has no graph or does not run."""
        try:
            tracker = Tracker(self.subject.graph)
            (executable or self.compile(config, monitor)).run(self.subject.inputs, tracker.observe)
        except Exception:
            return []
        return tracker.layers()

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
        _trials[key] = Trial(Subject.of(model))
        if len(_trials) > _KEPT_TRIALS:
            _trials.popitem(last=False)
    return _trials[key]
