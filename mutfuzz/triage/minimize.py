"""From a model to all of its findings: isolate one defect, reduce it, take it out, and look again."""

import math
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto

from mutfuzz.backends import choice
from mutfuzz.backends.registry import backend_of
from mutfuzz.dialects.any import dialect_of, evaluate, runs
from mutfuzz.inputs.crashfile import Crash
from mutfuzz.model.config import Config
from mutfuzz.model.finding import ANY_FRONTEND, ANY_OPERATOR, Entry, Pattern
from mutfuzz.model.graph import Model, Node
from mutfuzz.model.verdict import Outcome, Verdict
from mutfuzz.runner import interrupts
from mutfuzz.runner.sandbox import OutOfTime
from mutfuzz.triage import confirm, record
from mutfuzz.triage.anonymize.search import Anonymized, anonymize
from mutfuzz.triage.identify.gather import Identity, identify
from mutfuzz.triage.localize.neighbours import nearest_pass
from mutfuzz.triage.masking.facts import facts, operator_key
from mutfuzz.triage.masking.lessons import Known, Lessons
from mutfuzz.triage.masking.suspects import Lineup, Suspect, without
from mutfuzz.triage.reduce import passes
from mutfuzz.triage.reduce.pieces import pieces
from mutfuzz.triage.reduce.problem import SMALL, Prober, Problem
from mutfuzz.triage.reduce.refusals import refused

LEAST_EXCESS = 2.0  # a campaign stores no error that is within twice the tolerance
_FLAKY_ATTEMPTS = 3
_CHEAP_WHOLE = 100  # operators, for a compiler to which their number makes little difference
_SETTLED = (Verdict.PASS, Verdict.NOT_RUN)


class Fate(Enum):
    """What becomes of one failure."""

    STORED = auto()
    KNOWN = auto()  # the corpus has it, with a repro that is no larger
    NEAR_NOISE = auto()
    UNCONFIRMED = auto()  # it did not repeat, or its script does not show it


@dataclass(frozen=True)
class _Reduced:
    """What is left of one failure, by the names of the model that it came from."""

    fate: Fate
    pattern: Pattern
    culprit: Node  # the operator to take out
    operators: frozenset[str]


@dataclass
class Minimizer:
    """Each new finding goes to `emit` as soon as it is ready.

    On Ctrl-C or at the prober's deadline, the one in hand is anonymized and emitted as it stands.
    """

    prober: Prober
    emit: Callable[[Entry], None]
    sizes: Mapping[str, float] = field(default_factory=dict)  # operators in each known finding's repro
    knowns: list[Known] = field(default_factory=list)
    least_excess: float = 1.0  # an error nearer to the tolerance than this is let go
    is_brief: bool = False  # spare the tests that seldom add anything to a write-up
    is_public: bool = False  # the models hold nothing of a user's, so they are stored as they are

    hits: set[str] = field(default_factory=set, init=False)  # the known findings that it met
    met: list[Pattern] = field(default_factory=list, init=False)  # each defect as the model had it
    unconfirmed: list[Outcome] = field(default_factory=list, init=False)
    _culprits: set[str] = field(default_factory=set, init=False)  # names of nodes
    _emitted: set[str] = field(default_factory=set, init=False)

    def run(self, crash: Crash, config: Config) -> None:
        """Reduce a failure that a campaign saw."""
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
        is_rest = False
        while model is not None and runs(model):
            problem = self._isolate(model, config, is_rest)
            if problem is None:
                unsupported = refused(self.prober, model, config)
                model, is_rest = without(model, unsupported) if unsupported else None, True
                continue
            lineup = Lineup(model, problem.config, self.knowns)
            if guilty := lineup.guilty(problem.outcome, self.prober):
                self.hits.update(suspect.known.pattern.finding for suspect in guilty)
                model = lineup.without(guilty)
            else:
                model = self._resolve(problem, replace(crash, config=config), model)
            is_rest = True

    def _isolate(self, model: Model, config: Config, is_rest: bool) -> Problem | None:
        """Compile time grows with size, so small pieces go first; if none fails, the whole model is tested.

        What is left after a defect was taken out most likely passes, and one test of it all settles that.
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

    def _resolve(self, problem: Problem, crash: Crash, whole: Model) -> Model | None:
        """Reduce and record one failure. Gives what is left of `whole` without it."""
        model, config, outcome = problem.model, problem.config, problem.outcome
        problem.attempts = 2 if outcome.is_corruption else 1
        reduced = self._reduce(problem, crash)
        if reduced.fate == Fate.UNCONFIRMED and (again := self._carefully(model, config)):
            reduced = self._reduce(again, crash)
        pattern, culprit = reduced.pattern, reduced.culprit
        if reduced.fate in (Fate.UNCONFIRMED, Fate.NEAR_NOISE):
            self.unconfirmed.append(outcome)
            return without(whole, set(reduced.operators))
        if reduced.fate == Fate.KNOWN:
            self.hits.add(pattern.finding)
        names = {culprit.name} & {node.name for node in whole.operators} or _holders(model, culprit)
        self._culprits |= names
        self.met.append(_as_met(reduced, whole, config, outcome))
        self.knowns += map(Lessons().about, (pattern, self.met[-1]))
        lineup = Lineup(whole, config, self.knowns[-1:])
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

    def _reduce(self, problem: Problem, crash: Crash) -> _Reduced:
        case, identity = None, None
        try:
            for _ in passes.steps(problem, passes.ESSENCE):
                if suspect := self._recognized(problem):
                    operators = frozenset(node.name for node in problem.model.operators)
                    return _Reduced(Fate.KNOWN, suspect.known.pattern, suspect.node, operators)
            case = self._anonymized(problem, self.prober.deadline)
            identity = identify(case.problem)
            if self._is_news(identity, case.problem):
                identity = _polish(case.problem, identity)
            fate = self._settle(case, identity, crash)
        except (OutOfTime, KeyboardInterrupt):
            if not (identity and identity.id in self._emitted):
                case = case or self._anonymized(problem, time.monotonic())
                if confirmed := confirm.in_haste(case.problem):
                    self._emit(case, identity or identify(case.problem, settled=False), confirmed, crash)
            raise
        culprit = replace(identity.culprit, name=case.own_name(identity.culprit))
        return _Reduced(fate, identity.pattern, culprit, frozenset(map(case.own_name, case.problem.model.operators)))

    def _anonymized(self, problem: Problem, deadline: float) -> Anonymized:
        return Anonymized(problem, {}, is_private=False) if self.is_public else anonymize(problem, deadline)

    def _recognized(self, problem: Problem) -> Suspect | None:
        """A failure that has turned into a known one needs no further reduction, unless its repro would be smaller."""
        size = len(problem.model.operators)
        knowns = [known for known in self.knowns if self.sizes.get(known.pattern.finding) == size]
        return next(iter(Lineup(problem.model, problem.config, knowns).guilty(problem.outcome, self.prober)), None)

    def _settle(self, case: Anonymized, identity: Identity, crash: Crash) -> Fate:
        problem = case.problem
        if not self._is_news(identity, problem):
            return Fate.KNOWN
        if problem.outcome.symptom.is_measured and problem.outcome.excess < self.least_excess:
            return Fate.NEAR_NOISE
        place = record.localize(problem, identity, is_brief=self.is_brief)  # first, while the exports are at hand
        self.prober.report("confirming in a fresh process")
        if not (confirmed := confirm.confirm(problem)):
            return Fate.UNCONFIRMED
        self._emit(case, identity, confirmed, crash, place)
        return Fate.STORED

    def _emit(
        self,
        case: Anonymized,
        identity: Identity,
        confirmed: confirm.Confirmed,
        crash: Crash,
        place: record.Place | None = None,
    ) -> None:
        original = crash if self.is_public else None
        entry = record.write_up(case.problem, identity, confirmed, original, place, is_private=case.is_private)
        if not self.is_public:
            telling = [node for node in case.problem.model.operators if not node.stand_in] or [identity.culprit]
            entry = replace(entry, layers=tuple(f"{case.own_name(node)} ({node.label})" for node in telling))
        with interrupts.deferred():
            self._emitted.add(identity.id)
            self.emit(entry)

    def _is_news(self, identity: Identity, problem: Problem) -> bool:
        is_smaller = len(problem.model.operators) < self.sizes.get(identity.id, math.inf)
        return is_smaller and identity.id not in self._emitted


def is_clear(outcome: Outcome) -> bool:
    """Whether a failure is far enough from the noise to be worth reducing."""
    return outcome.verdict.is_finding and (not outcome.symptom.is_measured or outcome.excess >= LEAST_EXCESS)


def _holders(model: Model, culprit: Node) -> set[str]:
    """For a culprit from inside a branch: the operators that may hold it; all of them if none is seen to."""
    holders = [node for node in model.operators if culprit.family in dialect_of(model).nested(node)]
    return {node.name for node in holders or model.operators}


def _polish(problem: Problem, identity: Identity) -> Identity:
    """Shrink sizes and values. If the model that passed no longer does, that slid into another defect."""
    before = problem.model, problem.config, problem.outcome
    passed = nearest_pass(problem, identity)
    for polish in passes.POLISH:
        polish(problem)
    if len(problem.model.operators) > 1:  # smaller sizes can make an operator needless
        passes.run(problem, [passes.bypass, passes.cut, passes.arguments, passes.plain_operators])
    polished = identify(problem) if len(problem.model.operators) < len(before[0].operators) else identity
    if passed and not nearest_pass(problem, polished):
        problem.restore(*before)
        return identity
    return polished


def _as_met(reduced: _Reduced, model: Model, config: Config, outcome: Outcome) -> Pattern:
    """The defect's pattern for the importer, the spelling and the symptom that it was met with."""
    pattern, name = reduced.pattern, reduced.culprit.name
    nodes = {node.name: node for node in model.operators}
    frontend = ANY_FRONTEND if pattern.frontend == ANY_FRONTEND else config.frontend
    changes: dict[str, object] = {"frontend": frontend, "failure": outcome.failure, "examples": ()}
    changes["needs"] = pattern.needs & choice.needs(config)
    if culprit := nodes.get(name):
        changes["examples"] = (facts(model, culprit, evaluate(model)),)
    if culprit and pattern.operator != ANY_OPERATOR:
        changes["operator"] = operator_key(culprit, frontend)
    if pattern.beside:
        others = (nodes[other] for other in reduced.operators - {name} if other in nodes)
        changes["beside"] = frozenset(operator_key(node, frontend) for node in others)
    return pattern.model_copy(update=changes)
