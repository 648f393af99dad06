"""From a model to all of its findings: isolate one defect, triage it, take it out, and look again."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto

from mutfuzz.backends import choice
from mutfuzz.backends.registry import backend_of, target_of
from mutfuzz.backends.target import GPUS
from mutfuzz.dialects.any import dialect_of, runs
from mutfuzz.inputs.crashfile import Crash
from mutfuzz.model.config import Config
from mutfuzz.model.finding import DefectPattern, Entry
from mutfuzz.model.graph import Model, Node
from mutfuzz.model.severity import Exposure, Severity
from mutfuzz.model.verdict import Outcome, Verdict
from mutfuzz.runner import interrupts
from mutfuzz.runner.sandbox import OutOfTime
from mutfuzz.triage import confirm
from mutfuzz.triage.anonymize.search import Anonymized, anonymize
from mutfuzz.triage.explain.cause import Explanation, explain, unexplained
from mutfuzz.triage.explain.details import details, trigger_of
from mutfuzz.triage.explain.trigger.measure import Trigger
from mutfuzz.triage.identify.rules import id_of
from mutfuzz.triage.known import patterns
from mutfuzz.triage.known.knowledge import Knowledge
from mutfuzz.triage.known.suspects import Lineup, Suspect, of_any_operator, without
from mutfuzz.triage.record.entry import Triaged, write_up
from mutfuzz.triage.reduce import order
from mutfuzz.triage.reduce.pieces import pieces
from mutfuzz.triage.reduce.problem import SMALL, Prober, Problem
from mutfuzz.triage.reduce.refusals import refused
from mutfuzz.triage.restate import restated

LEAST_EXCESS = 2.0  # a campaign stores no error that is within twice the tolerance
_FLAKY_ATTEMPTS = 3
_CHEAP_WHOLE = 100  # operators, for a compiler to which their number makes little difference
_SETTLED = (Verdict.PASS, Verdict.NOT_RUN)


class Fate(Enum):
    """What becomes of one failure."""

    STORED = auto()
    KNOWN = auto()
    NEAR_NOISE = auto()
    DISPUTED = auto()  # another implementation of the device does not show it
    UNCONFIRMED = auto()  # it did not repeat, or its script does not show it


@dataclass(frozen=True)
class _Remains:
    """What is left of one failure, by the names of the model that it came from."""

    fate: Fate
    pattern: DefectPattern
    culprit: Node  # the operator to take out
    operators: frozenset[str]


@dataclass
class Minimizer:
    """Each new finding goes to `emit` as soon as it is ready.

    On Ctrl-C or at the prober's deadline, the one in hand is anonymized and emitted as it stands.
    """

    prober: Prober
    emit: Callable[[Entry], None]
    knowledge: Knowledge = field(default_factory=Knowledge)  # what is found is added to it
    least_excess: float = 1.0  # an error nearer to the tolerance than this is let go
    is_brief: bool = False  # spare the tests that seldom add anything to a write-up
    is_public: bool = False  # the models hold nothing of a user's, so they are stored as they are
    is_hurried: bool = False  # try few edits of the compiler's lines
    most_turns: float = math.inf  # defects to take out of a large model, after which its rest is left untested

    hits: set[str] = field(default_factory=set, init=False)  # the known findings that it met
    met: list[DefectPattern] = field(default_factory=list, init=False)  # each defect as the model had it
    unconfirmed: list[Outcome] = field(default_factory=list, init=False)
    _culprits: set[str] = field(default_factory=set, init=False)  # names of nodes

    def run(self, crash: Crash, config: Config) -> None:
        """Triage a failure that a campaign saw."""
        try:
            self._drain(crash, crash.model, config)
        except OutOfTime:
            self.unconfirmed.append(Outcome(Verdict.INCONCLUSIVE, message="time ran out"))

    def search(self, crash: Crash, configs: Sequence[Config], last_resort: Sequence[Config] = ()) -> bool:
        """Look for defects level by level, each level without the culprits of those below it.

        `last_resort` is tried only if nothing fails. False if time ran out.
        """
        model: Model | None = crash.model
        try:
            for level in sorted({config.opt for config in configs}):
                for config in (config for config in configs if config.opt == level):
                    self._drain(crash, model, config)
                model = without(crash.model, self._culprits) if self._culprits else model
            for config in () if self._culprits else last_resort:
                self._drain(crash, crash.model, config)
        except OutOfTime:
            return False
        return True

    def _drain(self, crash: Crash, model: Model | None, config: Config) -> None:
        """Take one defect after another out of the model, until what is left succeeds."""
        turns = 0
        with self.prober.sandbox.cutting_short(True):
            while model is not None and runs(model) and (turns < self.most_turns or len(model.operators) <= SMALL):
                problem = self._isolate(model, config, is_rest=turns > 0)
                if problem is None:
                    unsupported = refused(self.prober, model, config)
                    model = without(model, unsupported) if unsupported else None
                elif self.is_brief and (finding := self._of_any_operator(problem)):
                    # A user may want the rest looked at, so only a brief search ends here.
                    self.hits.add(finding)
                    return
                elif guilty := self._recognized(model, problem):
                    self.hits.update(suspect.known.pattern.finding for suspect in guilty)
                    model = Lineup(model, problem.config, [suspect.known for suspect in guilty]).without(guilty)
                else:
                    model = self._resolve(problem, replace(crash, config=config), model)
                turns += 1

    def _isolate(self, model: Model, config: Config, is_rest: bool) -> Problem | None:
        """Compile time grows with size, so small pieces go first; if none fails, the whole model is tested.

        What is left after a defect was taken out most likely succeeds, and one test of it all settles that.
        """

        def whole() -> Outcome:
            self.prober.report(f"{config.flags()}: all {len(model.operators)} operators")
            return self.prober.test(model, config)

        most = _CHEAP_WHOLE if backend_of(config).about.costs_by_level else SMALL
        if len(model.operators) > most and (not is_rest or whole().verdict not in _SETTLED):
            quick = choice.quick(config)
            for i, piece in enumerate(pieces(model), 1):
                self.prober.report(f"{config.flags()}: small piece {i}")
                if is_clear(outcome := self.prober.test(piece, quick)):
                    return Problem(self.prober, piece, quick, outcome)
        outcome = whole()
        return Problem(self.prober, model, config, outcome) if outcome.verdict.is_finding else None

    def _recognized(self, model: Model, problem: Problem) -> list[Suspect]:
        """The operators of `model` that fail as the problem does, each for a reason that is known."""
        knowns = self.knowledge.explaining(problem.outcome.verdict, len(model.operators))
        return Lineup(model, problem.config, knowns).guilty(problem.outcome, self.prober)

    def _of_any_operator(self, problem: Problem) -> str | None:
        knowns = self.knowledge.explaining(problem.outcome.verdict, len(problem.model.operators))
        return of_any_operator(problem.model, problem.config, problem.outcome, knowns)

    def _resolve(self, problem: Problem, crash: Crash, whole: Model) -> Model | None:
        """Triage one failure. Gives what is left of `whole` without it."""
        model, config, outcome = problem.model, problem.config, problem.outcome
        problem.attempts = 2 if outcome.is_corruption else 1
        remains = self._triage(problem, crash)
        if remains.fate == Fate.UNCONFIRMED and (again := self._carefully(model, config)):
            remains = self._triage(again, crash)
        pattern, culprit = remains.pattern, remains.culprit
        if remains.fate in (Fate.UNCONFIRMED, Fate.NEAR_NOISE, Fate.DISPUTED):
            self.unconfirmed.append(outcome)
            return without(whole, set(remains.operators))
        if remains.fate == Fate.KNOWN:
            self.hits.add(pattern.finding)
        names = {culprit.name} & {node.name for node in whole.operators} or _holders(model, culprit)
        self._culprits |= names
        self.met.append(patterns.as_met(pattern, culprit.name, remains.operators, whole, config, outcome))
        self.knowledge.learn(pattern)
        lineup = Lineup(whole, config, [self.knowledge.learn(self.met[-1])])
        guilty = lineup.guilty(outcome, self.prober)
        return lineup.without(guilty) if guilty else without(whole, names)

    def _carefully(self, model: Model, config: Config) -> Problem | None:
        """Start over for a failure that comes and goes, or whose reduction the quick values misled."""
        careful = Prober(self.prober.sandbox, self.prober.deadline, True, self.prober.report)
        for tried in dict.fromkeys([choice.as_users_do(config), config]):
            for _ in range(_FLAKY_ATTEMPTS):
                if (outcome := careful.test(model, tried, again=True)).verdict.is_finding:
                    return Problem(careful, model, tried, outcome, _FLAKY_ATTEMPTS)
        return None

    def _triage(self, problem: Problem, crash: Crash) -> _Remains:
        """Reduce, explain, identify and record. A failure leaves as soon as it turns out to be known."""
        case, explanation = None, None
        try:
            for _ in order.steps(problem):
                if guilty := self._recognized(problem.model, problem):
                    operators = frozenset(node.name for node in problem.model.operators)
                    return _Remains(Fate.KNOWN, guilty[0].known.pattern, guilty[0].node, operators)
            case = self._anonymized(problem, self.prober.deadline)
            explanation = self._kept_apart(explain(order.with_lowered(case.problem)))
            pattern = patterns.pattern_of(case.problem, explanation)
            fate, pattern = self._record(case, explanation, pattern, crash)
        except (OutOfTime, KeyboardInterrupt):
            self._record_in_haste(case or self._anonymized(problem, time.monotonic()), explanation, crash)
            raise
        culprit = replace(explanation.culprit, name=case.own_name(explanation.culprit))
        return _Remains(fate, pattern, culprit, frozenset(map(case.own_name, case.problem.model.operators)))

    def _kept_apart(self, explanation: Explanation) -> Explanation:
        if id_of(explanation.evidence) not in self.knowledge.old_ids:
            return explanation
        return replace(explanation, evidence=explanation.evidence.model_copy(update={"is_beside_an_old_one": True}))

    def _anonymized(self, problem: Problem, deadline: float) -> Anonymized:
        return Anonymized(problem, {}, is_private=False) if self.is_public else anonymize(problem, deadline)

    def _is_known(self, problem: Problem, explanation: Explanation, pattern: DefectPattern) -> bool:
        operators, severity = len(problem.model.operators), _least_severity(problem, explanation, pattern)
        return self.knowledge.is_known(pattern.finding, problem.outcome.verdict, operators, severity)

    def _record(
        self, case: Anonymized, explanation: Explanation, pattern: DefectPattern, crash: Crash
    ) -> tuple[Fate, DefectPattern]:
        """Only a new failure gets these tests. They narrow its pattern."""
        if self._is_known(case.problem, explanation, pattern):
            return Fate.KNOWN, pattern
        problem = order.polished(case.problem)
        if problem.outcome.symptom.is_measured and problem.outcome.excess < self.least_excess:
            return Fate.NEAR_NOISE, pattern
        opinion = confirm.second_opinion(problem.prober, problem.model, problem.config, problem.outcome)
        if not opinion.verdict.is_finding:
            return Fate.DISPUTED, pattern
        self.prober.report("measuring the trigger")
        problem, trigger = self._with_trigger(problem, case.problem, pattern)
        pattern = patterns.with_trigger(pattern, trigger)
        # This comes before the fresh processes, while exports are cached.
        found = details(problem, explanation, trigger, is_brief=self.is_brief, is_hurried=self.is_hurried)
        self.prober.report("confirming in a fresh process")
        if not (confirmed := confirm.confirm(problem)):
            return Fate.UNCONFIRMED, pattern
        second = restated(problem.prober, problem.model, problem.config, problem.outcome, explanation.blame)
        self._emit(case, Triaged(problem, explanation, pattern, confirmed, found, second, opinion.confirmed_by), crash)
        return Fate.STORED, pattern

    def _with_trigger(self, polished: Problem, reduced: Problem, pattern: DefectPattern) -> tuple[Problem, Trigger]:
        """The polished case, unless it fails even without what the reduced one needs: it has met another defect."""
        trigger = trigger_of(polished, is_brief=self.is_brief)
        has_stayed = any(each.change.traits & pattern.traits for each in trigger.neighbours if not each.succeeds)
        if polished.model is not reduced.model and has_stayed and not trigger.traits & pattern.traits:
            other = trigger_of(reduced, is_brief=self.is_brief)
            if other.traits & pattern.traits:
                return reduced, other
        return polished, trigger

    def _record_in_haste(self, case: Anonymized, explanation: Explanation | None, crash: Crash) -> None:
        explanation = explanation or unexplained(case.problem)
        pattern = patterns.pattern_of(case.problem, explanation)
        if not self._is_known(case.problem, explanation, pattern) and (confirmed := confirm.in_haste(case.problem)):
            self._emit(case, Triaged(case.problem, explanation, pattern, confirmed, None), crash)

    def _emit(self, case: Anonymized, triaged: Triaged, crash: Crash) -> None:
        entry = write_up(triaged, crash if self.is_public else None, is_private=case.is_private)
        if not self.is_public:
            special = [node for node in triaged.problem.model.operators if not node.stand_in]
            shown = special or [triaged.explanation.culprit]
            entry = replace(entry, layers=tuple(f"{case.own_name(node)} ({node.label})" for node in shown))
        with interrupts.deferred():
            self.knowledge.standings[entry.finding.id] = entry.finding.standing
            self.emit(entry)


def is_clear(outcome: Outcome) -> bool:
    """Whether a failure is far enough from the noise to be worth reducing."""
    return outcome.verdict.is_finding and (not outcome.symptom.is_measured or outcome.excess >= LEAST_EXCESS)


def _least_severity(problem: Problem, explanation: Explanation, pattern: DefectPattern) -> Severity:
    """That which the finding would have, however rare its trigger turns out to be. It is stored as users compile it."""
    outcome, form, traits = problem.outcome, explanation.evidence.written, patterns.narrowest(pattern).traits
    config = target_of(problem.config).as_shipped(choice.as_users_do(problem.config))
    routes = [config.route]
    return Exposure(
        outcome.verdict,
        outcome.symptom,
        form.hints,
        config,
        target_of(config).family == GPUS,
        routes,
        form.families,
        traits,
    ).severity


def _holders(model: Model, culprit: Node) -> set[str]:
    """For a culprit from inside a branch: the operators that may hold it; all of them if none is seen to."""
    holders = [node for node in model.operators if culprit.family in dialect_of(model).nested(node)]
    return {node.name for node in holders or model.operators}
