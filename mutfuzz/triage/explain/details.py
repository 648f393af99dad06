"""What a reader of a finding wants to know besides its cause. These tests are spent only on a finding that is new."""

import math
from collections.abc import Collection
from dataclasses import dataclass, field
from functools import partial

from mutfuzz.backends import choice
from mutfuzz.backends.registry import target_of
from mutfuzz.model.evidence import Blame
from mutfuzz.model.finding import Cell
from mutfuzz.model.graph import Model
from mutfuzz.model.verdict import LATER, RUNTIME, Component, Symptom, Verdict
from mutfuzz.runner.remote import jobs
from mutfuzz.runner.sandbox import Died, OutOfTime
from mutfuzz.support.log import dropping
from mutfuzz.triage.explain import neighbours
from mutfuzz.triage.explain.spellings import respelled
from mutfuzz.triage.explain.workaround import Remedy, workaround
from mutfuzz.triage.reduce.problem import Problem

_SHOWN_VALUES = 48
_REWRITING = (Component.PASS, Component.SCHEDULE, Component.LOWERING)
_MOST_WORKAROUND_TESTS, _MOST_BRIEF_WORKAROUND_TESTS = 16, 1


@dataclass
class Details:
    """Each field stays empty if time runs out before it is measured."""

    cells: list[Cell] = field(default_factory=list)
    nearest_pass: str | None = None
    first_divergence: str | None = None
    kernel: str | None = None
    diff: str | None = None
    workaround: str | None = None
    expected: list[float | None] = field(default_factory=list)
    actual: list[float | None] = field(default_factory=list)


def details(problem: Problem, blame: Blame, traits: Collection[str], *, is_brief: bool = False) -> Details:
    """`traits` are those of the operator that matters most. A brief search spares tests that seldom add anything."""
    found = Details()
    with dropping("no time for all details", OutOfTime):
        found.expected, found.actual = _samples(problem)
        found.diff = _diff(problem, blame)
        found.cells = neighbours.matrix(problem, is_brief=is_brief)
        found.nearest_pass = neighbours.nearest_pass(problem, traits)
        found.first_divergence = neighbours.divergence(problem)
        found.kernel = _kernel(problem)
        found.workaround = _workaround(problem, blame, is_brief)
    return found


def _workaround(problem: Problem, blame: Blame, is_brief: bool) -> str | None:
    """Unless the search is brief, it is tested as users compile."""
    if not is_brief:
        problem = problem.with_case(problem.model, choice.as_users_do(problem.config), problem.outcome)
    prober, config = problem.prober, problem.config

    def succeeds(model: Model) -> bool:
        return prober.test(model, config).verdict == Verdict.PASS

    spellings = [
        Remedy(text, partial(succeeds, model), prober.has_tested(model, config))
        for _, text, model in respelled(problem)
    ]
    most_tests = _MOST_BRIEF_WORKAROUND_TESTS if is_brief else _MOST_WORKAROUND_TESTS
    return workaround(problem, blame.culprit, most_tests, spellings)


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
