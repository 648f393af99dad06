"""From a model to all of its findings: isolate one defect, reduce it, take it out, and look again."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from mutfuzz.config import Config
from mutfuzz.finding import ANY_OPERATOR, Entry, Pattern
from mutfuzz.inputs.crashfile import Crash
from mutfuzz.model.graph import Model
from mutfuzz.runner.sandbox import OutOfTime
from mutfuzz.triage import record
from mutfuzz.triage.identify.gather import Signature, signature
from mutfuzz.triage.known import mask, operator_key, without
from mutfuzz.triage.localize.neighbours import nearest_pass
from mutfuzz.triage.reduce import passes
from mutfuzz.triage.reduce.pieces import pieces
from mutfuzz.triage.reduce.problem import Prober, Problem
from mutfuzz.verdict import Outcome, Symptom, Verdict

LEAST_EXCESS = 2.0  # a campaign stores no error that is within twice the tolerance
_FLAKY_ATTEMPTS = 3
_SETTLED = (Verdict.PASS, Verdict.NOT_RUN)


@dataclass
class Minimizer:
    """`known` findings are recognized and not reduced further; `patterns` grow with what is learnt.

    Each new finding goes to `emit` as soon as it is ready. On Ctrl-C or at the prober's deadline, the one
    in hand is emitted as it stands.
    """

    prober: Prober
    emit: Callable[[Entry], None]
    known: Mapping[str, float] = field(default_factory=dict)  # operators in each one's repro
    patterns: list[Pattern] = field(default_factory=list)
    least_excess: float = 1.0  # an error nearer to the tolerance than this is let go
    hits: set[str] = field(default_factory=set)
    culprits: set[str] = field(default_factory=set)  # names of nodes
    unconfirmed: list[Outcome] = field(default_factory=list)
    _emitted: set[str] = field(default_factory=set)

    def run(self, crash: Crash, config: Config) -> None:
        """Reduce a failure that a campaign saw. Known defects are taken out once one of their kind shows."""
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
                    self._drain(crash, model and mask(model, config, self.patterns)[0], config)
                model = without(crash.model, self.culprits) if self.culprits else model
            for config in () if self.culprits else last_resort:
                self._drain(crash, crash.model, config)
        except OutOfTime:
            return False
        return True

    def _drain(self, crash: Crash, model: Model | None, config: Config) -> None:
        is_rest = False
        while model is not None:
            piece, outcome = self._isolate(model, config, is_rest)
            if not outcome.verdict.is_finding:
                return
            rest, matched = mask(model, config, self.patterns, outcome.verdict)
            if matched and rest is not model:
                self.hits |= matched
            else:
                rest = self._resolve(Problem(self.prober, piece, config, outcome), replace(crash, config=config), model)
            model, is_rest = rest, True

    def _isolate(self, model: Model, config: Config, is_rest: bool) -> tuple[Model, Outcome]:
        """Compile time grows with size, so small pieces go first; if none fails, the whole model is tested.

        What is left after a defect was taken out most likely passes, and one test of it all settles that.
        """

        def whole() -> Outcome:
            self.prober.report(f"{config.flags()}: all {len(model.operators)} operators")
            return self.prober.test(model, config)

        if len(model.operators) > passes.SMALL and (not is_rest or whole().verdict not in _SETTLED):
            for i, piece in enumerate(pieces(model), 1):
                self.prober.report(f"{config.flags()}: small piece {i}")
                outcome = self.prober.test(piece, config)
                if is_clear(outcome):
                    return piece, outcome
        return model, whole()

    def _resolve(self, problem: Problem, crash: Crash, whole: Model) -> Model | None:
        """Reduce and record one failure. Gives what is left of `whole` without it."""
        config, start = problem.config, (problem.model, problem.config, problem.outcome)
        problem.attempts = 2 if problem.outcome.is_corruption else 1
        found = self._reduce(problem, crash)
        if found is None and not self.prober.careful:
            # The failure comes and goes, or the shortcuts of quick probing misled the reduction.
            careful = Prober(self.prober.sandbox, self.prober.deadline, True, self.prober.report)
            outcomes = (careful.test(start[0], config, again=True) for _ in range(_FLAKY_ATTEMPTS))
            if again := next((outcome for outcome in outcomes if outcome.verdict.is_finding), None):
                problem = Problem(careful, start[0], config, again, _FLAKY_ATTEMPTS)
                found = self._reduce(problem, crash)
        if found is None:
            self.unconfirmed.append(start[2])
            culprit = {node.name for node in problem.model.operators}
        else:
            culprit = {found.culprit.name}
            self.culprits |= culprit
            for pattern in dict.fromkeys([found.pattern, _as_met(found, problem, whole, config)]):
                if pattern not in self.patterns:
                    self.patterns.append(pattern)
            rest, matched = mask(whole, config, self.patterns)
            if matched:
                return rest
        return without(whole, culprit)

    def _reduce(self, problem: Problem, crash: Crash) -> Signature | None:
        """The failure's signature, unless it cannot be confirmed."""
        found = None
        try:
            passes.run(problem, passes.ESSENCE)
            found = signature(problem)
            if self._is_news(found, problem):
                found = _polish(problem, found)
        except (OutOfTime, KeyboardInterrupt):
            self._record(problem, found or signature(problem, settled=False), crash, minimized=False)
            raise
        if not self._is_news(found, problem):
            self.hits.add(found.id)
            return found
        if problem.outcome.symptom == Symptom.VALUES and problem.outcome.excess < self.least_excess:
            self.unconfirmed.append(problem.outcome)
            return found
        return found if self._record(problem, found, crash, minimized=True) else None

    def _is_news(self, found: Signature, problem: Problem) -> bool:
        return found.id not in self._emitted and len(problem.model.operators) < self.known.get(found.id, math.inf)

    def _record(self, problem: Problem, found: Signature, crash: Crash, minimized: bool) -> bool:
        self.prober.report("confirming in a fresh process")
        failed, runs = record.confirm(problem, in_haste=not minimized)
        if not failed or (minimized and not record.script_fails(problem, runs)):
            return False
        try:
            entry = record.write_up(problem, found, crash, (failed, runs), minimized)
        except KeyboardInterrupt:
            self.emit(record.write_up(problem, found, crash, (failed, runs), False))
            raise
        self._emitted.add(found.id)
        self.emit(entry)
        return True


def is_clear(outcome: Outcome) -> bool:
    """Whether a failure is far enough from the noise to be worth reducing."""
    return outcome.verdict.is_finding and (outcome.symptom != Symptom.VALUES or outcome.excess >= LEAST_EXCESS)


def _polish(problem: Problem, found: Signature) -> Signature:
    """Shrink sizes and values. If the model that passed no longer does, that slid into another defect."""
    before = problem.model, problem.config, problem.outcome
    passed = nearest_pass(problem, found)
    for polish in passes.POLISH:
        polish(problem)
    if len(problem.model.operators) > 1:  # smaller sizes can make an operator needless
        passes.run(problem, [passes.bypass, passes.cut, passes.arguments, passes.plain_operators])
    polished = signature(problem) if len(problem.model.operators) < len(before[0].operators) else found
    if passed and not nearest_pass(problem, polished):
        problem.restore(*before)
        return found
    return polished


def _as_met(found: Signature, problem: Problem, model: Model, config: Config) -> Pattern:
    """The defect's pattern for the importer and the spelling that it was met in."""
    nodes = {node.name: node for node in model.operators}
    if found.pattern.operator == ANY_OPERATOR or found.culprit.name not in nodes:
        return found.pattern.model_copy(update={"frontend": config.frontend})
    others = [nodes[n.name] for n in problem.model.operators if n.name in nodes and n.name != found.culprit.name]
    beside = frozenset(operator_key(node, config.frontend) for node in others) if found.pattern.beside else frozenset()
    key = operator_key(nodes[found.culprit.name], config.frontend)
    return found.pattern.model_copy(update={"frontend": config.frontend, "operator": key, "beside": beside})
