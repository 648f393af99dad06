"""Reductions of what is below the graph: costly options, a schedule's trace, and later calls."""

from dataclasses import replace

from mutfuzz.backends import choice
from mutfuzz.backends.registry import backend_of
from mutfuzz.dialects.any import subject_of
from mutfuzz.model.config import Config
from mutfuzz.model.graph import Model
from mutfuzz.model.verdict import LATER, Hint, Verdict
from mutfuzz.oracle.calls import later_inputs
from mutfuzz.runner.remote import jobs
from mutfuzz.runner.sandbox import Died, Sandbox
from mutfuzz.support.log import dropping
from mutfuzz.triage.reduce.problem import Problem, same_failure


def checked_arguments(problem: Problem) -> None:
    """With the quick values, a kernel may fault on an argument that it refuses as users compile it."""
    outcome, config = problem.outcome, choice.as_users_do(problem.config)
    if outcome is problem.identity and outcome.verdict == Verdict.CRASH and Hint.WATCHED in outcome.hints:
        checked = problem.prober.test(problem.model, config)
        if checked.verdict == Verdict.CRASH and Hint.WATCHED not in checked.hints:
            problem.restore(problem.model, config, checked)
            problem.identity = checked


def costly_options(problem: Problem) -> None:
    """Few failures need them, and every later test would pay for them."""
    for option in backend_of(problem.config).options:
        if option.is_costly:
            problem.consider(config=problem.config.with_value(option, option.default))
    if backend_of(problem.config).about.costs_by_level:
        problem.simplify_config()


def first_call(problem: Problem) -> None:
    """A failure with other inputs mostly shows too if the model has those from the start."""
    model, config = problem.model, problem.config
    if not problem.outcome.needs_other_inputs:
        return

    def with_later_inputs() -> Model:
        subject = subject_of(model)
        axes = subject.axes if backend_of(config).about.promises.other_sizes(config) else None
        inputs = later_inputs(subject, subject.run(subject.inputs), axes)
        return replace(model, inputs=dict(zip(model.inputs, inputs, strict=True)))

    if valid := problem.valid(with_later_inputs):
        outcome = problem.prober.test(valid[0], config)
        if outcome.verdict.is_finding and outcome.stage != LATER:
            problem.restore(valid[0], config, outcome)
            problem.identity = outcome


def pinned(sandbox: Sandbox, model: Model, config: Config) -> Config:
    """With the very traces that the model's kernels get. If a primitive kills the process, they end with that one."""
    so_far = [config]
    with dropping("scheduling died", Died):
        return sandbox.call(jobs.pinned, model, config, progress=so_far.append)
    return so_far[-1]


def with_traces(problem: Problem, config: Config) -> Config:
    return pinned(problem.prober.sandbox, problem.model, config) if config.is_tuned else config


def pin_schedule(problem: Problem) -> None:
    """A seed would draw another schedule for every change of the model, and a database would have none."""
    if problem.config.is_tuned and not backend_of(problem.config).schedules.trace_length(problem.config):
        config = with_traces(problem, problem.config)
        if same_failure(problem.identity, outcome := problem.prober.test(problem.model, config)):
            problem.restore(problem.model, config, outcome)


def cut_schedule(problem: Problem) -> None:
    """Remove runs of transformations, from half of the trace down to one. Later ones depend on earlier ones."""
    if not problem.config.is_tuned:
        return
    schedules = backend_of(problem.config).schedules
    size = schedules.trace_length(problem.config) // 2
    while size:
        end = schedules.trace_length(problem.config)
        while end > 0:
            start = max(0, end - size)
            problem.consider(config=schedules.cut_trace(problem.config, range(start, end)))
            end = min(start, schedules.trace_length(problem.config))
        size = min(size // 2, schedules.trace_length(problem.config) // 2)


def fit_schedule(problem: Problem) -> None:
    """Leave out the primitives that the smaller model has no place for."""
    if problem.config.is_tuned and backend_of(problem.config).schedules.trace_length(problem.config):
        problem.consider(config=with_traces(problem, problem.config))
