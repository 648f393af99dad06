"""The order of the reductions.

The rounds repeat until one changes nothing. They come to an end because a reduction in `ROUND` only adopts a case
that is simpler. A reduction that may adopt a more complex case is in `ONCE`, and runs outside of the rounds.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from mutfuzz.backends.registry import backend_of
from mutfuzz.model.graph import Model
from mutfuzz.model.verdict import Symptom, Verdict
from mutfuzz.runner.remote import jobs
from mutfuzz.runner.sandbox import Died
from mutfuzz.support.log import dropping
from mutfuzz.triage.reduce import below, passes, surroundings, tensors
from mutfuzz.triage.reduce.problem import Problem, same_failure

Reduction = Callable[[Problem], None]

# These come first, since each makes all later tests cheaper or plainer.
ONCE: list[Reduction] = [
    below.checked_arguments,
    below.costly_options,
    passes.speed,
    below.first_call,
    surroundings.failing_part,
    surroundings.no_lasting_writes,
    surroundings.fixed_sizes,
    surroundings.plain_layout,
    passes.unoptimized,
    passes.target,
    below.pin_schedule,
]
ROUND: list[Reduction] = [
    below.costly_options,
    passes.speed,
    surroundings.failing_part,
    surroundings.fixed_sizes,
    surroundings.plain_layout,
    passes.unoptimized,
    passes.target,
    passes.single_operators,
    passes.subgraphs,
    tensors.all_sizes,
    passes.configuration,
    passes.weights,
    passes.cut,
    below.fit_schedule,
    below.cut_schedule,
    passes.root_cause,
    passes.root_stage,
    passes.outputs,
    passes.bypass,
    passes.arguments,
    passes.dtypes,
    passes.floats_beside_indices,
    passes.magnitude,
    passes.plain_operators,
    passes.broken_anyway,
    passes.frontend,
]
# For the importer's own graph, whose configuration and data are reduced already.
_STRUCTURE: list[Reduction] = [
    passes.single_operators,
    passes.cut,
    passes.root_cause,
    passes.outputs,
    passes.bypass,
    passes.arguments,
    passes.plain_operators,
]
# These keep every operator and argument, and only make a script easier to read.
_POLISH: list[Reduction] = [tensors.each_size, tensors.values, passes.frontend_of_a_pass]


@dataclass(frozen=True)
class Reduced:
    """What reduction leaves of a failure."""

    written: Problem  # as the user would write it
    lowered: Problem | None  # as the importer meets it: one spelling, and only the failing part of a composite layer


def _each(problem: Problem, reductions: list[Reduction]) -> Iterator[Reduction]:
    """Run each reduction once, and yield those that helped."""
    for reduce in reductions:
        before = problem.model, problem.config
        reduce(problem)
        if before != (problem.model, problem.config):
            yield reduce


def _rounds(problem: Problem, reductions: list[Reduction]) -> Iterator[Reduction]:
    has_helped = True
    while has_helped:
        has_helped = False
        for reduction in _each(problem, reductions):
            has_helped = True
            yield reduction


def steps(problem: Problem) -> Iterator[Reduction]:
    """Reduce the problem, with a pause after each reduction that helped, in which the caller may stop."""
    yield from _each(problem, ONCE)
    yield from _rounds(problem, ROUND)
    # A write that the large graph needed may be needless now, and smaller sizes can make an operator needless.
    if list(_each(problem, [surroundings.no_lasting_writes, _fewer_operators_on_smaller_sizes])):
        yield from _rounds(problem, ROUND)
    yield from _each(problem, [passes.first_of_the_family])


def _fewer_operators_on_smaller_sizes(problem: Problem) -> None:
    """Small sizes have defects of their own, so they are kept only if they save an operator."""
    if len(problem.model.operators) > 1:
        small = problem.copy()
        tensors.each_size(small)
        list(_rounds(small, [passes.bypass, passes.cut]))
        if len(small.model.operators) < len(problem.model.operators):
            problem.restore(small.model, small.config, small.outcome)


def with_lowered(problem: Problem) -> Reduced:
    """Add the same failure in the importer's own terms, unless it needs an optimization or lies in the exporter."""
    config, outcome = problem.config, problem.outcome
    backend = backend_of(config)
    if backend.about.is_opaque:
        is_telling = outcome.symptom != Symptom.RAISED
    else:
        is_telling = not (backend.space.optimizations(config) or config.is_tuned or config.target != "cpu")
    model: Model | None = None
    if is_telling and outcome.verdict != Verdict.EXPORTER_BUG:
        with dropping("the exporter died", Died):
            model = problem.prober.sandbox.call(jobs.lowered, problem.model, config)
    if not model or not problem.valid(lambda: model):
        return Reduced(problem, None)
    config = config.for_lowered_graph()
    outcome = problem.glance(model, config)
    if not same_failure(problem.identity, outcome):
        return Reduced(problem, None)
    lowered = problem.with_case(model, config, outcome)
    list(_rounds(lowered, _STRUCTURE))
    return Reduced(problem, lowered)


def polished(problem: Problem) -> Problem:
    """The same operators on fewer and plainer values."""
    copy = problem.copy()
    list(_each(copy, _POLISH))
    return copy


def restructured(problem: Problem) -> Problem:
    """Fewer operators and values, in the very same configuration."""
    list(_rounds(problem, [passes.cut, passes.outputs, passes.bypass, below.cut_schedule]))
    list(_each(problem, [tensors.all_sizes, tensors.values]))
    return problem
