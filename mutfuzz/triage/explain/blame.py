"""Which step of a compilation is at fault.

The optional steps are bisected. If the failure needs none of them, the backend looks at its own modules.
"""

from mutfuzz import routes
from mutfuzz.backends.monitor import Step
from mutfuzz.backends.registry import backend_of, target_of
from mutfuzz.model.config import Config
from mutfuzz.model.evidence import UNDECIDED, Blame
from mutfuzz.model.verdict import CODEGEN, EXPORTER, LATER, RUNTIME, Component, Hint, Outcome, Symptom, Verdict
from mutfuzz.runner.remote import jobs
from mutfuzz.runner.sandbox import Died
from mutfuzz.support.log import dropping
from mutfuzz.triage.explain.bisection import Bisection, bisection, blame_on
from mutfuzz.triage.reduce.problem import Problem, same_failure


def where_it_shows(outcome: Outcome) -> Blame:
    """Blame the step in which the failure shows, which takes no test."""
    stage = str(outcome.stage)
    if stage == EXPORTER:
        return Blame(stage=stage, component=Component.EXPORTER, reason="the exported graph is wrong by itself")
    if stage == LATER:
        return Blame(stage=RUNTIME, component=Component.RUNTIME, reason="its first call is right")
    component = Component(stage) if stage in list(Component) else Component.PASS
    culprit = outcome.site.partition(":")[2] or (stage if component == Component.PASS else None)
    return Blame(stage=stage, component=component, culprit=culprit, reason="it fails there")


def blame(problem: Problem) -> Blame:
    found = _step_at_fault(problem)
    # A TIR pass that raises does so for every target. Otherwise it has only led this one's generator astray.
    is_the_targets = found.component == Component.CODEGEN or (
        found.component == Component.LOWERING and problem.outcome.stage in (RUNTIME, LATER)
    )
    generator = target_of(problem.config).generator if is_the_targets else ""
    return found.model_copy(update={"generator": generator})


def _step_at_fault(problem: Problem) -> Blame:
    bisected = bisection(problem)
    if not bisected.steps:
        return where_it_shows(problem.outcome)
    if Hint.INVALID_SOURCE in problem.outcome.hints:  # whichever step has led to those loops, they were valid
        return Blame(stage=CODEGEN, component=Component.CODEGEN, reason="the device's compiler refuses its source")
    if _is_in_the_generator(problem, bisected):
        return blame_on(bisected.steps[-1], "it fails there, and the same graph is right on the CPU")
    if problem.config.is_tuned and (found := _in_scheduled_loops(problem, bisected)):
        return found
    return bisected.blame or _among_required_steps(problem, bisected)


def _is_in_the_generator(problem: Problem, bisected: Bisection) -> bool:
    """A target's own code generator that dies is at fault, whichever TIR pass has led it there."""
    outcome, is_own = problem.outcome, bool(target_of(problem.config).generator and bisected.is_graph_right)
    return is_own and outcome.symptom == Symptom.DIED and bisected.steps[-1].component == Component.CODEGEN


def _in_scheduled_loops(problem: Problem, bisected: Bisection) -> Blame | None:
    """Leaving the schedule out mends whatever it has only brought out, so its loops have to be looked at."""
    examined, outcome = None, problem.outcome
    with dropping("the examination died", Died):
        examined = problem.prober.sandbox.call(jobs.examine_schedule, problem.model, problem.config, outcome)
    is_the_schedules = bisected.blame is not None and bisected.blame.component == Component.SCHEDULE
    if examined:
        return examined if is_the_schedules or examined.component != Component.CODEGEN else None
    last = bisected.steps[-1]
    is_in_lowering = outcome.verdict == Verdict.CRASH and last.component in (Component.LOWERING, Component.CODEGEN)
    return blame_on(last, "it fails there, on scheduled loops") if is_the_schedules and is_in_lowering else None


def _among_required_steps(problem: Problem, bisected: Bisection) -> Blame:
    config, outcome, is_graph_right = problem.config, problem.outcome, bisected.is_graph_right
    is_opaque = backend_of(config).about.is_opaque
    if is_opaque and (examined := _examine(problem, is_graph_right)):
        return examined
    if config.dynamic and outcome.needs_other_inputs:
        reason = "inferred: it is right at the sizes that it is imported with, and only at those"
        return blame_on(bisected.steps[0], reason)
    if outcome.needs_other_inputs and not is_graph_right and (route := _route_that_succeeds(problem)):
        return blame_on(bisected.steps[0], f"inferred: later calls are right on the {route} route")
    if outcome.stage == LATER or outcome.symptom == Symptom.INPUT:
        return Blame(stage=RUNTIME, component=Component.RUNTIME, reason="its first result is right")
    have_kernels_run = not target_of(config).is_host and outcome.stage == RUNTIME
    if not is_opaque and (have_kernels_run or not is_graph_right) and (examined := _examine(problem, is_graph_right)):
        is_undecided = examined.reason.startswith(UNDECIDED)
        return _decided_by_other_routes(problem, examined, bisected.steps) if is_undecided else examined
    if outcome.verdict == Verdict.CRASH and not (is_graph_right and Hint.WATCHED in outcome.hints):
        return _where_it_crashes(outcome, bisected)
    if is_graph_right:
        schedules = [step for step in bisected.suspects if step.component == Component.SCHEDULE and not step.optional]
        return blame_on(schedules[-1] if schedules else bisected.suspects[0], "the same graph is right on the CPU")
    return _by_other_importers(problem, bisected.steps)


def _where_it_crashes(outcome: Outcome, bisected: Bisection) -> Blame:
    proof = "and the same graph is right on the CPU" if bisected.is_graph_right else "with every optimization left out"
    surfaced = blame_on(bisected.steps[-1], f"it fails there, {proof}")
    function = outcome.site.partition(":")[2]
    return surfaced.model_copy(update={"culprit": function or surfaced.culprit})


def _examine(problem: Problem, is_graph_right: bool) -> Blame | None:
    has_result = problem.outcome.verdict == Verdict.WRONG_RESULT
    with dropping("the examination died", Died):
        found: Blame | None = problem.prober.sandbox.call(
            jobs.examine, problem.model, problem.config, has_result, is_graph_right
        )
        return found
    return None


def _decided_by_other_routes(problem: Problem, undecided: Blame, steps: list[Step]) -> Blame:
    """Between the importer and an operator's kernel, where the backend cannot interpret that operator."""
    if route := _route_of_another_dialect_that_fails(problem):
        return undecided.model_copy(update={"reason": f"inferred: the {route} route gives wrong values too"})
    for config in _on_other_routes(problem):
        if problem.test(config).verdict == Verdict.PASS:
            with dropping("the examination died", Died):
                there = problem.prober.sandbox.call(jobs.examine, problem.model, config, True, False)
                if there == undecided:
                    return blame_on(steps[0], f"inferred: {undecided.culprit} is right on the {config.route} route")
    return undecided


def _by_other_importers(problem: Problem, steps: list[Step]) -> Blame:
    """The last resort for a wrong result."""
    kernels = next((step for step in reversed(steps) if step.component == Component.OPERATOR), None)
    if kernels and (route := _route_of_another_dialect_that_fails(problem)):
        return blame_on(kernels, f"inferred: the {route} route gives wrong values too")
    return blame_on(steps[0], "inferred: no other route gives wrong values")


def _route_of_another_dialect_that_fails(problem: Problem) -> str | None:
    """Importers of two dialects hardly make the very same mistake."""
    others = _on_other_routes(problem)
    for config in (config for config in others if _dialect(config) != _dialect(problem.config)):
        outcome = problem.test(config)
        if outcome.symptom == Symptom.VALUES and same_failure(problem.identity, outcome):
            return config.route
    return None


def _route_that_succeeds(problem: Problem) -> str | None:
    """All routes share the runtime, so one that succeeds speaks for it."""
    others = _on_other_routes(problem)
    return next((config.route for config in others if problem.test(config).verdict == Verdict.PASS), None)


def _on_other_routes(problem: Problem) -> list[Config]:
    return [problem.config.but(route=route) for route in problem.routes if route != problem.config.route]


def _dialect(config: Config) -> str:
    return routes.BY_NAME[config.frontend].dialect
