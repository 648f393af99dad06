"""What a reader of a finding wants to know besides its cause. These tests are spent only on a finding that is new."""

import math
from dataclasses import dataclass, field
from functools import partial

from mutfuzz.backends import choice
from mutfuzz.backends.monitor import Probe
from mutfuzz.backends.registry import backend_of, target_of
from mutfuzz.model.evidence import Blame
from mutfuzz.model.finding import Cell
from mutfuzz.model.graph import Model
from mutfuzz.model.source import SuspectLine
from mutfuzz.model.verdict import LATER, RUNTIME, Component, Symptom, Verdict
from mutfuzz.runner.remote import jobs
from mutfuzz.runner.sandbox import Died, OutOfTime
from mutfuzz.support.log import dropping
from mutfuzz.triage.explain import neighbours
from mutfuzz.triage.explain.cause import Explanation
from mutfuzz.triage.explain.lines import suspect_lines
from mutfuzz.triage.explain.spellings import respelled
from mutfuzz.triage.explain.trigger.measure import Trigger, measure
from mutfuzz.triage.explain.workaround import Remedy, workaround
from mutfuzz.triage.reduce.problem import Problem

_SHOWN_VALUES = 48
_REWRITING = (Component.PASS, Component.SCHEDULE, Component.LOWERING)
_MOST_WORKAROUND_TESTS, _MOST_BRIEF_WORKAROUND_TESTS = 16, 1


@dataclass
class Details:
    """Each field stays empty if time runs out before it is measured."""

    cells: list[Cell] = field(default_factory=list)
    trigger: Trigger = field(default_factory=Trigger)
    lines: list[SuspectLine] = field(default_factory=list)
    first_divergence: str | None = None
    kernel: str | None = None
    diff: str | None = None
    workaround: str | None = None
    expected: list[float | None] = field(default_factory=list)
    actual: list[float | None] = field(default_factory=list)


def trigger_of(problem: Problem, *, is_brief: bool) -> Trigger:
    trigger = Trigger()
    with dropping("no time for the whole trigger", OutOfTime):
        measure(problem, trigger, is_brief=is_brief)
    return trigger


def details(
    problem: Problem, explanation: Explanation, trigger: Trigger, *, is_brief: bool = False, is_hurried: bool = False
) -> Details:
    """A brief search spares tests that seldom add anything."""
    found, blame = Details(trigger=trigger), explanation.blame
    with dropping("no time for all details", OutOfTime):
        found.expected, found.actual = _samples(problem)
        found.diff = _diff(problem, blame)
        found.cells = neighbours.matrix(problem, is_brief=is_brief)
        found.first_divergence = neighbours.divergence(problem)
        found.kernel = _kernel(problem)
        found.workaround = _workaround(problem, blame, is_brief)
        found.lines = suspect_lines(problem, explanation, trigger, is_brief=is_brief, is_hurried=is_hurried)
    return found


def _workaround(problem: Problem, blame: Blame, is_brief: bool) -> str | None:
    """Unless the search is brief, it is tested as users compile."""
    if not is_brief:
        problem = problem.with_case(problem.model, choice.as_users_do(problem.config), problem.outcome)
    prober, config = problem.prober, problem.config

    def succeeds(model: Model, *skipped: str) -> bool:
        return prober.test(model, config, Probe(skipped=frozenset(skipped))).verdict == Verdict.PASS

    others = [
        Remedy(text, partial(succeeds, model), prober.has_tested(model, config))
        for _, text, model in respelled(problem)
    ]
    advice, step = backend_of(config).about.advice, blame.culprit or blame.stage
    if advice and blame.is_optional and step not in config.passes and (text := advice.for_leaving_out(blame)):
        others.insert(0, Remedy(text, partial(succeeds, problem.model, step), is_tested=False))
    most_tests = _MOST_BRIEF_WORKAROUND_TESTS if is_brief else _MOST_WORKAROUND_TESTS
    return workaround(problem, blame.culprit, most_tests, others, lambda alternative: alternative.advice(config))


def _diff(problem: Problem, blame: Blame) -> str | None:
    outcome = problem.outcome
    if blame.component not in _REWRITING or outcome.verdict == Verdict.TIMEOUT or outcome.is_corruption:
        return None
    with dropping("the compilation for a diff died", Died):
        return problem.prober.sandbox.call(jobs.diff, problem.model, problem.config, blame)
    return None


def _samples(problem: Problem) -> list[list[float | None]]:
    """Some expected and actual values around the worst mismatch."""
    outcome = problem.outcome
    if outcome.symptom != Symptom.VALUES or outcome.stage == LATER:
        return [[], []]
    with dropping("no values to show", Died, IndexError):
        is_exporter = outcome.verdict == Verdict.EXPORTER_BUG
        pair = problem.prober.sandbox.call(jobs.outputs, problem.model, problem.config, is_exporter)
        expected, actual = (tensors[outcome.output].double().flatten() for tensors in pair)
        worst = int((expected - actual).abs().nan_to_num(math.inf).argmax())
        start = max(0, min(worst - _SHOWN_VALUES // 2, len(expected) - _SHOWN_VALUES))
        rows = (tensor[start : start + _SHOWN_VALUES].tolist() for tensor in (expected, actual))
        return [[float(f"{value:.6g}") if math.isfinite(value) else None for value in row] for row in rows]
    return [[], []]


def _kernel(problem: Problem) -> str | None:
    if not (target_of(problem.config).has_kernel_source and problem.outcome.stage == RUNTIME):
        return None
    with dropping("no kernel to quote", Died):
        sandbox = problem.prober.sandbox
        source: str | None = sandbox.call(jobs.faulty_kernel, problem.model, problem.config, problem.outcome.message)
        return source
    return None
