"""One test of one mutant: steering around known defects, and telling a new failure from a known one."""

import hashlib
import random
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace

from mutfuzz.backends import choice
from mutfuzz.backends.monitor import FORM, IMPORTED, RAN, Probe
from mutfuzz.backends.registry import backend_of, target_of
from mutfuzz.backends.target import HOST
from mutfuzz.campaign.backlog import Failure, Urgency
from mutfuzz.campaign.experience import Experience
from mutfuzz.campaign.sweep import is_a_call
from mutfuzz.campaign.tasks import Plan, Tested
from mutfuzz.inputs import crashfile
from mutfuzz.inputs.crashfile import Crash
from mutfuzz.model.config import Config
from mutfuzz.model.edit import fingerprint
from mutfuzz.model.graph import Model, Node, leaves
from mutfuzz.model.reach import FIRED
from mutfuzz.model.verdict import CODEGEN, EXPORTER, IMPORTER, RUNTIME, Hint, Outcome, Symptom, Verdict
from mutfuzz.mutate.mutant import Mutant, contains
from mutfuzz.runner.sandbox import Sandbox
from mutfuzz.support.errors import Rejected
from mutfuzz.triage.confirm import second_opinion
from mutfuzz.triage.known.lessons import Known, Sighting
from mutfuzz.triage.known.suspects import Lineup, Suspect, of_any_operator, without
from mutfuzz.triage.minimize import is_clear
from mutfuzz.triage.reduce.problem import Prober

_RIGHT = (Verdict.PASS, Verdict.NOT_RUN)
_COVERAGE = Probe(coverage=True)
INTERPRETED = Probe(coverage=True, interpreted=True)
_AUDIT_SHARE = 0.15


def _argument_classes(model: Model, frontend: str) -> set[str]:
    def kind(value: object) -> str:
        if isinstance(value, str | bool):
            return str(value)
        is_negative = any(isinstance(leaf, int | float) and leaf < 0 for leaf in leaves(value))
        return f"{type(value).__name__}-" if is_negative else type(value).__name__

    pairs = (
        (node, key, value) for node in model.operators for key, value in (*enumerate(node.args), *node.kwargs.items())
    )
    return {f"argument:{frontend}:{node.op}:{key}:{kind(value)}" for node, key, value in pairs}


def _findings(suspects: Sequence[Suspect]) -> frozenset[str]:
    return frozenset(suspect.known.pattern.finding for suspect in suspects)


def _uses(model: Model, config: Config, nodes: Iterable[Node]) -> set[tuple[object, ...]]:
    """What decides whether an exporter and an importer take these operators at all."""
    way = config.backend, config.frontend, config.decompose
    return {(*way, node.op) for node in nodes} | {(*way, x.dtype) for x in model.inputs.values()}


def _failure(crash: Crash, outcome: Outcome, prober: Prober) -> Failure:
    assert crash.config
    error = ""
    if outcome.verdict != Verdict.WRONG_RESULT:
        is_worded = outcome.symptom == Symptom.RAISED and not outcome.is_corruption and Hint.VAGUE not in outcome.hints
        # A converter or legalizer that raises does so whichever importer or pass has called it.
        caller = "" if Hint.OWN_SITE in outcome.hints else f"{crash.config.frontend} {outcome.stage} "
        error = f"{caller}{outcome.failure}" if is_worded and Hint.WATCHED not in outcome.hints else ""
    else:
        model, config = crash.model, crash.config
        calls = sorted([*(node.op for node in model.operators), *_argument_classes(model, config.frontend)])
        dtypes = sorted({str(x.dtype) for x in model.inputs.values()})
        error = f"{config.frontend} {sorted(choice.needs(config))} {calls} {model.opsets} {dtypes} {outcome.failure}"
        error = hashlib.sha256(error.encode()).hexdigest()[:16]
    urgency = _urgency(crash.model, crash.config, outcome, prober)
    return Failure(crashfile.dumps(crash), urgency, error, len(crash.model.operators))


def _urgency(model: Model, config: Config, outcome: Outcome, prober: Prober) -> Urgency:
    """A test for another target than the host is there for that target's own mistakes."""
    target = target_of(config)
    if outcome.verdict == Verdict.TIMEOUT:
        return Urgency.HANG
    if outcome.verdict != Verdict.WRONG_RESULT and Hint.WATCHED not in outcome.hints:
        return Urgency.WRONG_RESULT if not target.is_host and outcome.stage in (CODEGEN, RUNTIME) else Urgency.OTHER
    if target.is_host:
        controls = [choice.unoptimized(config)]
    else:
        first = [other for other in prober.sandbox.relatives(config) if target_of(other).rank == 0]
        controls = [choice.quick(each) for each in (config.but(target=HOST.name), *first)]
    is_own = all(each != config and prober.test(model, each).verdict in _RIGHT for each in controls)
    if is_own:
        return Urgency.OPTIMIZATION
    return Urgency.WRONG_RESULT if target.is_host else Urgency.OTHER


def key_of(model: Model, config: Config) -> int:
    """Equal for tests that count as one: the same graph in the same configuration, whatever its values."""
    digest = hashlib.sha256(f"{fingerprint(model, with_values=False)}{config}".encode()).digest()
    return int.from_bytes(digest[:8], signed=True)


def is_an_audit(plan: Plan) -> bool:
    """Such a test keeps what was refused and is always compiled, so that a wrong lesson hides nothing for long."""
    return random.Random(repr(plan.recipe)).random() < _AUDIT_SHARE


class Tester:
    def __init__(self, sandbox: Sandbox) -> None:
        self.sandbox, self.experience = sandbox, Experience()
        self._reported: set[str] = set()
        self._proven: set[tuple[object, ...]] = set()  # uses that were part of a test that passed

    def test(
        self, mutant: Mutant, plan: Plan, config: Config, knowns: Sequence[Known]
    ) -> tuple[Tested, Outcome | None]:
        tested = Tested(plan.recipe, config, None)
        try:
            if not (taken := self._without_refusals(mutant.model, plan, config)):
                return tested, None
            lineup = Lineup(taken, config, knowns)
        except Rejected as error:  # a mutation runs the nodes of an ONNX graph one by one, and this runs it whole
            return replace(tested, verdict=Verdict.INVALID, message=str(error)), None
        if (doomed := self._doomed(lineup)) and plan.avoid:
            tested = replace(tested, masked=_findings(doomed))
            if not (rest := lineup.without(doomed)) or not contains(rest, plan.recipe.aim):
                return tested, None
            lineup = Lineup(rest, config, knowns)
        elif doomed:
            tested = replace(tested, spared=_findings(doomed))
        model, outcome = self.run(lineup.model, config, replace(plan, must_compile=True) if lineup.suspects else plan)
        if model is not lineup.model:
            lineup = Lineup(model, config, knowns)
        return self.booked(tested, lineup, outcome, knowns, mutant.history), outcome

    def booked(
        self, tested: Tested, lineup: Lineup, outcome: Outcome, knowns: Sequence[Known], history: tuple[str, ...]
    ) -> Tested:
        """`tested`, with all that follows from the outcome."""
        model, config = lineup.model, lineup.config
        tested = replace(
            tested,
            verdict=outcome.verdict,
            device=outcome.device,
            key=key_of(model, config),
            operators=len(model.operators),
            features=frozenset(_argument_classes(model, config.frontend)),
            fired=frozenset(f.removeprefix(FIRED) for f in outcome.features if f.startswith(FIRED)),
            message=outcome.message,
            is_interpreted=Hint.INTERPRETED in outcome.hints,
        )
        tested = self._explained(tested, lineup, outcome, knowns, history)
        self.experience.learn(model, config, outcome, is_known=bool(tested.known))
        return tested

    def _without_refusals(self, model: Model, plan: Plan, config: Config) -> Model | None:
        """What is worth testing of a mutant. The sweep keeps a record of its own for the operators that it calls."""
        if is_an_audit(plan):
            return model
        if self.experience.has_a_refused_dtype(model, config):
            return None
        if is_a_call(plan.recipe) or not (refused := self.experience.refused_operators(model, config)):
            return model
        rest = without(model, refused)
        return rest if rest and contains(rest, plan.recipe.aim) else None

    def run(self, model: Model, config: Config, plan: Plan) -> tuple[Model, Outcome]:
        """The outcome, and the model that it is of. A right graph of familiar kernels is not compiled."""
        if plan.must_compile or plan.recipe.whole or is_an_audit(plan) or not backend_of(config).may_interpret(config):
            return model, self.sandbox.test(model, config, _COVERAGE)
        interpreted = self.sandbox.test(model, config, INTERPRETED)
        is_right = interpreted.verdict == Verdict.PASS
        if is_right and self.experience.has_seen_the_kernels(interpreted, config):
            return model, replace(interpreted, hints=interpreted.hints | {Hint.INTERPRETED})
        if interpreted.stage in (EXPORTER, IMPORTER):  # up to there, nothing differs
            return model, interpreted
        compiled = self.sandbox.test(model, config, _COVERAGE)
        if is_right and compiled.verdict == Verdict.PASS:
            self.experience.note_right_kernels(interpreted, config)
        seconds = Counter(interpreted.seconds) + Counter(compiled.seconds)
        return model, replace(compiled, features=interpreted.features | compiled.features, seconds=dict(seconds))

    def _doomed(self, lineup: Lineup) -> list[Suspect]:
        """The operators that are sure to fail the test, unless one that has never passed might end it first."""
        certain = [suspect for suspect in lineup.suspects if suspect.is_certain]
        others = set(lineup.model.operators) - {suspect.node for suspect in certain}
        return certain if not others or _uses(lineup.model, lineup.config, others) <= self._proven else []

    def _explained(
        self, tested: Tested, lineup: Lineup, outcome: Outcome, knowns: Sequence[Known], history: tuple[str, ...]
    ) -> Tested:
        """Take known defects out one by one, until the rest passes or fails for a reason that is new."""
        config, prober, new = lineup.config, Prober(self.sandbox), None
        features, known, sightings = tested.features | outcome.features, set[str](), list[Sighting]()
        while is_clear(outcome):
            if finding := of_any_operator(lineup.model, config, outcome, knowns):
                known.add(finding)
                break
            if not (guilty := lineup.guilty(outcome, prober)):
                is_upheld = second_opinion(prober, lineup.model, config, outcome).verdict.is_finding
                new = _failure(Crash(lineup.model, config, history), outcome, prober) if is_upheld else None
                break
            rest, failure = lineup.without(guilty), outcome.failure
            outcome = prober.test(rest, config, _COVERAGE) if rest else Outcome(Verdict.NOT_RUN)
            if outcome.failure != failure or outcome.verdict != Verdict.CRASH:  # else they were not the cause
                known |= _findings(guilty)
                sightings += [suspect.sighting(failed=True) for suspect in guilty]
            if rest:
                lineup, features = Lineup(rest, config, knowns), features | outcome.features
        if outcome.verdict == Verdict.PASS:
            self._proven |= _uses(lineup.model, config, lineup.model.operators)
            sightings += [suspect.sighting(failed=False) for suspect in lineup.suspects]
        features = frozenset(each for each in features - self._reported if not each.startswith((RAN, IMPORTED, FORM)))
        self._reported |= features
        return replace(tested, features=features, known=frozenset(known), sightings=tuple(sightings), failure=new)
