"""Testing random schedule primitives on the kernels of one mutant. It is imported and lowered once for all of them."""

import random
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from mutfuzz.backends.monitor import Probe, Step
from mutfuzz.backends.registry import target_of
from mutfuzz.campaign.backlog import Failure, Urgency
from mutfuzz.campaign.tasks import Plan, Tested
from mutfuzz.campaign.tester import key_of
from mutfuzz.dialects.any import runs
from mutfuzz.dialects.sizes import capped_with_indices
from mutfuzz.inputs import crashfile
from mutfuzz.inputs.crashfile import Crash
from mutfuzz.model.config import SCRIPT_ROUTE, Config
from mutfuzz.model.evidence import Blame
from mutfuzz.model.finding import DIES, STEP, DefectPattern
from mutfuzz.model.graph import Model
from mutfuzz.model.reach import PRIMITIVE
from mutfuzz.model.steering import RIGHT_LOOPS, Steering
from mutfuzz.model.verdict import CODEGEN, Hint, Outcome, Verdict
from mutfuzz.mutate.mutant import Mutant
from mutfuzz.runner.remote import jobs
from mutfuzz.runner.sandbox import Died, Sandbox
from mutfuzz.support.errors import Rejected
from mutfuzz.support.log import dropping
from mutfuzz.triage.explain.bisection import blame_on
from mutfuzz.triage.known.lessons import Known
from mutfuzz.triage.minimize import is_clear

_LONGEST_AXES = (3, 4, 5, 6, 8)
_SCHEDULES_OF_A_KERNEL = 10
_GLANCE = 0.25  # of the time limit: a schedule that compiles for longer has only unrolled too much
_COMPILED_SHARE = 0.4  # of the schedules for the host whose loops are right as they are written
_FIRING = Probe(firing=True)


def steering_of(patterns: Sequence[DefectPattern]) -> Steering:
    wrong = frozenset(each.operator.removeprefix(STEP) for each in patterns if each.verdict == Verdict.WRONG_RESULT)
    return Steering(wrong, frozenset(each.operator.removeprefix(STEP) for each in patterns if DIES in each.traits))


def _shrunk(model: Model, rng: random.Random) -> Model:
    """An interpreter takes a few thousand iterations, and those show most mistakes in loops."""
    for most in (rng.choice(_LONGEST_AXES), _LONGEST_AXES[-1]):
        with dropping("the mutant needs longer axes", Rejected):
            if runs(small := capped_with_indices(model, most)):
                return small
    return model


class KernelTester:
    def __init__(self, sandbox: Sandbox, clock: Callable[[], float]) -> None:
        self.sandbox, self._clock = sandbox, clock
        self._reported: set[str] = set()

    def test(self, mutant: Mutant, plan: Plan, knowns: Sequence[Known]) -> Iterator[Tested]:
        """The plan's configurations differ in their schedules. The first says how the mutant is lowered."""
        rng, start, kernels = random.Random(repr(plan.recipe)), self._clock(), []
        patterns = [known.pattern for known in knowns if known.pattern.operator.startswith(STEP)]
        with dropping("lowering the mutant died", Died):
            kernels = self.sandbox.call(jobs.kernels, _shrunk(mutant.model, rng), plan.configs[0], rng.getrandbits(31))
        kernels.sort(key=lambda kernel: -len(kernel[0].operators))  # primitives mostly go wrong between two blocks
        if not kernels:
            yield Tested(plan.recipe, plan.configs[0].but(route=SCRIPT_ROUTE), None, seconds=self._clock() - start)
        for position, planned in enumerate(plan.configs if kernels else ()):
            model, alone = kernels[position // _SCHEDULES_OF_A_KERNEL % len(kernels)]
            config = planned.but(route=alone.route, opt=alone.opt, passes=alone.passes, dynamic=alone.dynamic)
            tested = self._one(plan, Crash(model, config, mutant.history), patterns)
            start, seconds = (now := self._clock()), now - start
            yield replace(tested, seconds=seconds)

    def _one(self, plan: Plan, case: Crash, patterns: Sequence[DefectPattern]) -> Tested:
        assert case.config
        model = case.model
        config, outcome = self._run(model, case.config, steering_of(patterns))
        news = frozenset(feature for feature in outcome.features - self._reported if feature.startswith(PRIMITIVE))
        self._reported |= news
        operators = len(model.operators)
        tested = Tested(
            plan.recipe,
            case.config,
            outcome.verdict,
            key_of(model, config),
            operators=operators,
            features=news,
            message=outcome.message,
            device=outcome.device,
            is_interpreted=Hint.INTERPRETED in outcome.hints,
        )
        if not is_clear(outcome):
            return tested
        blame = self._culprit(model, config, outcome)
        if blame and (known := [pattern.finding for pattern in patterns if _explains(pattern, blame, outcome)]):
            return replace(tested, known=frozenset(known[:1]))
        urgency = Urgency.OPTIMIZATION if outcome.verdict == Verdict.WRONG_RESULT else Urgency.OTHER
        error = f"{blame.stage} {outcome.verdict}" if blame else f"{outcome.stage} {outcome.failure}"
        return replace(
            tested, failure=Failure(crashfile.dumps(replace(case, config=config)), urgency, error, operators)
        )

    def _run(self, model: Model, planned: Config, steering: Steering) -> tuple[Config, Outcome]:
        """Draw a schedule and test it. If a primitive kills the process, the schedule ends with that one."""
        so_far, features, seconds = [planned], frozenset[str](), _GLANCE * self.sandbox.limits.seconds
        with dropping("scheduling died", Died):
            config, features = self.sandbox.call(
                jobs.steered, model, planned, steering, seconds=seconds, progress=so_far.append
            )
            so_far.append(config)
        is_for_lowering = not target_of(planned).is_host or random.Random(repr(planned)).random() < _COMPILED_SHARE
        if RIGHT_LOOPS in features and not is_for_lowering:
            return so_far[-1], Outcome(Verdict.PASS, hints=frozenset({Hint.INTERPRETED}), features=features)
        return so_far[-1], self.sandbox.test(model, so_far[-1], _FIRING, glance=_GLANCE)

    def _culprit(self, model: Model, config: Config, outcome: Outcome) -> Blame | None:
        """Unless the loops show it, a death is placed in the last step that began."""
        with dropping("the examination died", Died):
            if examined := self.sandbox.call(jobs.examine_schedule, model, config, outcome):
                return examined
        events: list[object] = []
        if outcome.stage == CODEGEN:
            self.sandbox.test(model, config, Probe(trace=True), progress=events.append, glance=_GLANCE)
        return next((blame_on(event, "") for event in reversed(events) if isinstance(event, Step)), None)


def _explains(pattern: DefectPattern, blame: Blame, outcome: Outcome) -> bool:
    """A finding that is only known to crash does not account for a wrong result."""
    is_no_worse = outcome.verdict != Verdict.WRONG_RESULT or pattern.verdict == Verdict.WRONG_RESULT
    dies_there = blame.is_primitive and outcome.stage == blame.stage
    is_there = pattern.operator == f"{STEP}{blame.culprit or blame.stage}"
    return is_there and dies_there == (DIES in pattern.traits) and is_no_worse
