"""Telling a failure that the user's work has brought from one that was there before."""

from dataclasses import replace

from mutfuzz.backends.monitor import RAN, Probe
from mutfuzz.campaign.focus.subject import Focus
from mutfuzz.dialects.any import evaluate, window
from mutfuzz.model.config import ROUTES, Config
from mutfuzz.model.graph import Model
from mutfuzz.model.verdict import CODEGEN, EXPORTER, LATER, RUNTIME, Hint, Outcome, Symptom, Verdict
from mutfuzz.runner.remote import jobs
from mutfuzz.runner.sandbox import START_SECONDS, Died, Sandbox
from mutfuzz.support.errors import MutfuzzError, Rejected
from mutfuzz.support.log import dropping

_TRIED_ROUTES = ("onnx", "export", "fx")
_FLAKY_RUNS = 3


class Baseline:
    """The base build, in a sandbox of its own; or the build under test, without the user's passes."""

    def __init__(self, focus: Focus, head: Sandbox, backend: str) -> None:
        self._focus, self._head, self._backend = focus, head, backend
        warmed = [f"{route}?" for route in ROUTES]
        self.sandbox = Sandbox(warmed, head.limits, focus.base.env, [backend]) if focus.base else head
        self.sandbox.on_wait = head.on_wait
        self._has_pass: dict[str, bool] = {}

    def require_usable(self) -> None:
        """A base that gets one convolution wrong on every route would make every failure look old."""
        if not self._focus.base:
            return
        configs = (Config(route, backend=self._backend) for route in _TRIED_ROUTES)
        tests = (self.sandbox.judge(jobs.self_test, config, seconds=START_SECONDS) for config in configs)
        try:
            first = next(tests)
            if first.verdict == Verdict.PASS or any(other.verdict == Verdict.PASS for other in tests):
                return
            problem = f"a single convolution fails: {first.message}"
        except MutfuzzError as error:
            problem = self.sandbox.problem or str(error)
        raise MutfuzzError(f"--base: {self._focus.base.given}: it does not work: {problem}")

    def screen(self, model: Model, config: Config, probe: Probe, outcome: Outcome) -> Outcome:
        """An old failure becomes `inconclusive`. To refuse what the baseline gets right is a crash."""
        if outcome.verdict.is_finding and not self._is_new(model, config, probe, outcome):
            return replace(outcome, verdict=Verdict.INCONCLUSIVE, hints=outcome.hints | {Hint.OLD})
        is_refused = outcome.verdict == Verdict.UNSUPPORTED and outcome.symptom == Symptom.RAISED
        is_unaffected = probe.scouting and not has_run_a_change(outcome)
        if is_refused and outcome.stage != EXPORTER and not is_unaffected and self._concerns(config):
            is_new = self._before(model, config, probe).verdict == Verdict.PASS
            return replace(outcome, verdict=Verdict.CRASH) if is_new else outcome
        return outcome

    def differs(self, model: Model, config: Config) -> bool:
        """False only if both sides are seen to hand the same module to the code generator."""
        with dropping("there is no module to compare", Died):
            ours = self._head.call(jobs.digest, model, config)
            return ours is None or ours != self.sandbox.call(jobs.digest, model, self._config(config))
        return True

    def failing_alone(self, model: Model, config: Config) -> set[str]:
        """The operators that fail in the baseline with no other around them."""
        pieces = alone(model)
        return {name for name, piece in pieces.items() if _has_failed(self._before(piece, config, Probe()))}

    def _concerns(self, config: Config) -> bool:
        return bool(self._focus.base or config.own_passes)

    def _is_new(self, model: Model, config: Config, probe: Probe, outcome: Outcome) -> bool:
        if outcome.verdict == Verdict.EXPORTER_BUG or not self._concerns(config):
            return False
        before = self._before(model, config, probe)
        if before.verdict == Verdict.UNSUPPORTED and self._focus.base:  # the change may have added an operator
            return len(model.operators) == 1 or not self.failing_alone(model, config)
        has_compiled = before.verdict == Verdict.NOT_RUN and outcome.stage not in (RUNTIME, LATER)
        if not (before.verdict == Verdict.PASS or has_compiled):
            return False
        # A read out of bounds shows in one process and not in another, so one success of the baseline may be luck.
        is_late = outcome.stage in (CODEGEN, RUNTIME, LATER)
        if is_late and self._focus.shapes_the_module and not self.differs(model, config):
            return False
        may_be_luck = is_late and (outcome.is_corruption or not self._focus.shapes_the_module)
        for _ in range(_FLAKY_RUNS - 1 if may_be_luck else 0):
            if outcome.is_corruption:
                self.sandbox.refresh()
            if _has_failed(self._before(model, config, probe)):
                return False
        return True

    def _before(self, model: Model, config: Config, probe: Probe) -> Outcome:
        return self.sandbox.test(model, self._config(config), Probe(skipped=probe.skipped), glance=1.0)

    def _config(self, config: Config) -> Config:
        """Without the passes that the baseline lacks."""
        if not self._focus.base:
            return config.without_own_passes
        for name in set(config.passes) - self._has_pass.keys():
            self._has_pass[name] = False
            with dropping("the change adds this pass", MutfuzzError):
                self.sandbox.call(jobs.validate, [config.but(passes=(name,))])
                self._has_pass[name] = True
        return config.but(passes=tuple(name for name in config.passes if self._has_pass[name]))


def has_run_a_change(outcome: Outcome) -> bool:
    return any(feature.startswith(RAN) for feature in outcome.features)


def alone(model: Model) -> dict[str, Model]:
    """Each operator with its real operands, by its name."""
    values, pieces = evaluate(model), {}
    for node in model.operators:
        with dropping("the operator cannot stand alone", Rejected):
            piece = window(model, [node.name], values, expose=True)
            if piece.inputs and piece.outputs:
                pieces[node.name] = piece
    return pieces


def _has_failed(outcome: Outcome) -> bool:
    return outcome.verdict.is_finding or Hint.OLD in outcome.hints
