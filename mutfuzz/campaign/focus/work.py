"""A worker's part of a focused campaign."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from mutfuzz.backends.monitor import IMPORTED, RAN, Probe
from mutfuzz.campaign.focus.baseline import Baseline, alone, has_run_a_change
from mutfuzz.campaign.focus.commits import brought_by, fails_at
from mutfuzz.campaign.focus.subject import Focus
from mutfuzz.campaign.tasks import Minimize, Plan, Prepare, Setup, TaskResult, Tested
from mutfuzz.campaign.tester import Tester
from mutfuzz.campaign.watchdog import Pulse
from mutfuzz.campaign.work import Worker
from mutfuzz.inputs import crashfile
from mutfuzz.model.config import Config
from mutfuzz.model.finding import Entry
from mutfuzz.model.graph import Model
from mutfuzz.model.reach import FIRED
from mutfuzz.model.verdict import Hint, Outcome, Symptom, Verdict
from mutfuzz.mutate.mutant import Mutant
from mutfuzz.runner.remote import jobs
from mutfuzz.runner.sandbox import Died, Sandbox
from mutfuzz.support.errors import MutfuzzError
from mutfuzz.support.log import dropping
from mutfuzz.triage.known.lessons import Known
from mutfuzz.triage.known.suspects import without

_MOST_TO_TAKE_APART = 12  # operators
_GLANCE = 0.5  # of the time limit; whether a test really hangs is settled when it is minimized
_MOST_LOOKS = 3  # behind one old failure of one set of operators


def _reach(outcome: Outcome) -> frozenset[str]:
    return frozenset(feature for feature in outcome.features if feature.startswith((RAN, FIRED, IMPORTED)))


class FocusedTester(Tester):
    def __init__(self, sandbox: Sandbox, focus: Focus, baseline: Baseline) -> None:
        super().__init__(sandbox)
        self._focus, self._baseline = focus, baseline
        self.probe = Probe(coverage=True, watched=focus.watched)
        self._looks: Counter[tuple[object, ...]] = Counter()

    def test(
        self, mutant: Mutant, plan: Plan, config: Config, knowns: Sequence[Known]
    ) -> tuple[Tested, Outcome | None]:
        tested, outcome = super().test(mutant, plan, config, knowns)
        if outcome is None:
            return tested, None
        reach = _reach(outcome)
        if plan.scouts and outcome.verdict == Verdict.NOT_RUN and not has_run_a_change(outcome):
            return replace(tested, verdict=None), outcome  # it was only a look, and is not counted as a test
        is_compared = plan.compares and outcome.verdict == Verdict.PASS and not tested.masked
        differs = self._baseline.differs(mutant.model, config) if is_compared else None
        return replace(tested, reach=reach, differs=differs), outcome

    def _without_refusals(self, model: Model, plan: Plan, config: Config) -> Model:
        """A refusal may be the very thing that has changed."""
        return model

    def run(self, model: Model, config: Config, plan: Plan) -> tuple[Model, Outcome]:
        outcome = self.sandbox.test(model, config, replace(self.probe, scouting=plan.scouts), glance=_GLANCE)
        may_be_affected = has_run_a_change(outcome) or outcome.symptom == Symptom.DIED or not self._focus.can_be_watched
        if Hint.OLD in outcome.hints and may_be_affected and 1 < len(model.operators) <= _MOST_TO_TAKE_APART:
            kind = outcome.failure, config.frontend, frozenset(node.op for node in model.operators)
            self._looks[kind] += 1
            if self._looks[kind] <= _MOST_LOOKS:
                return self._behind_an_old_failure(model, config) or (model, outcome)
        return model, outcome

    def _behind_an_old_failure(self, model: Model, config: Config) -> tuple[Model, Outcome] | None:
        """The model without the operators that fail anyway; or, if it takes several to fail, one of its operators."""
        if old := self._baseline.failing_alone(model, config):
            rest = without(model, old)
            return (rest, self.sandbox.test(rest, config, self.probe)) if rest else None
        probe = replace(self.probe, scouting=self._focus.can_be_watched)
        tests = ((piece, self.sandbox.test(piece, config, probe)) for piece in alone(model).values())
        return next(((piece, outcome) for piece, outcome in tests if outcome.verdict.is_finding), None)


class FocusedWorker(Worker):
    def __init__(self, setup: Setup, sandbox: Sandbox, pulse: Pulse) -> None:
        super().__init__(setup, sandbox, pulse)
        assert setup.focus
        self._focus, self._baseline = setup.focus, Baseline(setup.focus, sandbox, setup.backends[0])
        self.tester = self._tester = FocusedTester(sandbox, setup.focus, self._baseline)
        sandbox.screen = self._baseline.screen

    def _clock(self) -> float:
        return super()._clock() + (self._baseline.sandbox.cpu_seconds() if self._focus.base else 0.0)

    def _prepare(self, task: Prepare, result: TaskResult) -> None:
        super()._prepare(task, result)
        self._baseline.require_usable()
        for name in task.passes:
            with dropping("it is no pass that a campaign can run", MutfuzzError, Died):
                result.matches[name] = self.sandbox.call(jobs.matches, name, task.configs[0])

    def _minimize(self, task: Minimize, result: TaskResult) -> None:
        try:
            super()._minimize(task, result)
        finally:  # what was found before an error is stored too
            label = self._focus.base.label if self._focus.base else None
            result.entries = [_updated(entry, base=label) for entry in result.entries]
        result.entries = [self._with_its_origin(entry, task, result) for entry in result.entries]

    def _with_its_origin(self, entry: Entry, task: Minimize, result: TaskResult) -> Entry:
        model = crashfile.loads(entry.files["minimal.pt"]).model
        config, base = entry.finding.config.but(**task.local), self._focus.base
        outcome = self.sandbox.test(model, config, self._tester.probe)
        reach = result.reach[entry.finding.id] = _reach(outcome)
        if not (base and base.is_a_revision):
            return entry
        ran = {feature.removeprefix(RAN).rpartition(":")[0] for feature in reach if feature.startswith(RAN)}
        files = {each.file for each in self._focus.changes if each.path and str(each.path.resolve()) in ran}
        suspects = sorted(files) if self._focus.can_be_watched else []
        return _updated(
            entry, commit=brought_by(base, suspects, partial(fails_at, base, self.sandbox, model, config, outcome))
        )


def _updated(entry: Entry, **fields: str | None) -> Entry:
    return replace(entry, finding=entry.finding.model_copy(update=fields))
