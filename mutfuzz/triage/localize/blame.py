"""Which step of a compilation is at fault: the first after which the module is ill-formed, or cannot be made right.

The optional steps are bisected, with all later ones left out. Among the others the backend looks for itself.
"""

import bisect

from mutfuzz import routes
from mutfuzz.backends.monitor import IllFormed, Probe, Step
from mutfuzz.backends.registry import backend_of, target_of
from mutfuzz.model.config import Config
from mutfuzz.model.evidence import Blame
from mutfuzz.model.verdict import EXPORTER, IMPORTER, LATER, RUNTIME, Component, Hint, Outcome, Symptom, Verdict
from mutfuzz.runner.remote import jobs
from mutfuzz.runner.sandbox import Died
from mutfuzz.support.log import dropping
from mutfuzz.triage.reduce.problem import Problem, same_failure

_ORDER = list(Component)


def where_it_shows(outcome: Outcome) -> Blame:
    """Without any further test."""
    stage = str(outcome.stage)
    if stage == EXPORTER:
        return Blame(stage=stage, component=Component.EXPORTER, reason="the exported graph is wrong by itself")
    if stage == LATER:
        return Blame(stage=RUNTIME, component=Component.RUNTIME, reason="its first call is right")
    component = Component(stage) if stage in _ORDER else Component.PASS
    culprit = outcome.site.partition(":")[2] or (stage if component == Component.PASS else None)
    return Blame(stage=stage, component=component, culprit=culprit, reason="it fails there")


def _on(step: Step, reason: str) -> Blame:
    is_named = step.name != step.component
    stage = step.component if step.component == Component.CODEGEN else step.name
    return Blame(stage=str(stage), component=step.component, culprit=step.name if is_named else None, reason=reason)


def blame(problem: Problem, operator: str | None = None) -> Blame:
    """`operator` is the compiler's own at which an error is raised, if that is known."""
    outcome = problem.outcome
    if outcome.stage in (EXPORTER, IMPORTER) or outcome.verdict == Verdict.TIMEOUT:
        return where_it_shows(outcome)
    steps, ill_formed = _trace(problem)
    if not steps:
        return where_it_shows(outcome)
    suspects = sorted(dict.fromkeys(steps), key=lambda step: _ORDER.index(step.component))
    on_the_cpu = problem.config.but(target="cpu")
    is_graph_right = (
        on_the_cpu != problem.config and problem.prober.test(problem.model, on_the_cpu).verdict == Verdict.PASS
    )
    if is_graph_right:
        suspects = [step for step in suspects if _ORDER.index(step.component) > _ORDER.index(Component.OPERATOR)]
    is_off_host = not target_of(problem.config).is_host
    if is_graph_right and is_off_host and outcome.verdict == Verdict.WRONG_RESULT:
        # A level's graph passes do the same for the CPU. They only make the kernel that a later step gets wrong.
        suspects = [step for step in suspects if step.component != Component.PASS or step.name in problem.config.passes]
    optional = [step for step in suspects if step.optional]
    found = _first_that_fails(problem, optional)
    if ill_formed and (not found or (ill_formed.optional and steps.index(ill_formed) < steps.index(found))):
        return _on(ill_formed, "the module is ill-formed after it")
    if found and (named := _named_pass_behind(problem, found, steps)):
        return _on(named, f"the pipeline is right without it, and fails with it once {found.name} has run")
    if found:
        return _on(found, "the model is right with every optimization before it, and fails with it")
    if backend_of(problem.config).about.is_opaque and (examined := _examine(problem, is_graph_right)):
        return examined
    if problem.config.dynamic and outcome.needs_other_inputs:
        return _on(steps[0], "inferred: it is right at the sizes that it is imported with, and only at those")
    if outcome.stage == LATER or outcome.symptom == Symptom.INPUT:
        return Blame(stage=RUNTIME, component=Component.RUNTIME, reason="its first result is right")
    have_kernels_run = is_off_host and outcome.stage == RUNTIME
    is_unexamined = not backend_of(problem.config).about.is_opaque
    if is_unexamined and (have_kernels_run or not is_graph_right) and (examined := _examine(problem, is_graph_right)):
        return examined
    if outcome.verdict == Verdict.CRASH and not (is_graph_right and Hint.WATCHED in outcome.hints):
        own = where_it_shows(outcome).culprit if ":" in outcome.site else None
        proof = "and the same graph is right on the CPU" if is_graph_right else "with every optimization left out"
        surfaced = _on(steps[-1], f"it fails there, {proof}")
        own = own or (operator if surfaced.component == Component.OPERATOR else None)
        return surfaced.model_copy(update={"culprit": own or surfaced.culprit})
    if is_graph_right:
        schedules = [step for step in suspects if step.component == Component.SCHEDULE and not step.optional]
        step = schedules[-1] if schedules else suspects[0]
        return _on(step, "the same graph is right on the CPU")
    return _by_other_importers(problem, steps)


def _trace(problem: Problem) -> tuple[list[Step], Step | None]:
    """The steps up to the failure, and the first that left the module ill-formed."""
    events: list[Step | IllFormed] = []
    prober = problem.prober
    prober.sandbox.test(problem.model, problem.config, Probe(trace=True), prober.deadline, events.append)
    ill_formed = next((event.step for event in events if isinstance(event, IllFormed)), None)
    return [event for event in events if isinstance(event, Step)], ill_formed


def _first_that_fails(problem: Problem, optional: list[Step]) -> Step | None:
    """None if the failure needs none of them."""

    def fails(kept: int) -> bool:
        probe = Probe(skipped=frozenset(step.name for step in optional[kept:]))
        tries = (
            problem.prober.test(problem.model, problem.config, probe, again=i > 0) for i in range(problem.attempts)
        )
        return any(outcome.verdict.is_finding for outcome in tries)

    if not optional or fails(0):
        return None
    return optional[bisect.bisect_left(range(1, len(optional)), True, key=fails)]


def _named_pass_behind(problem: Problem, found: Step, steps: list[Step]) -> Step | None:
    """A pass that every model goes through may only bring out a wrong result that a chosen one has prepared."""
    config = problem.config
    is_chosen = found.name in backend_of(config).space.optimizations(config)
    if is_chosen or found.component != Component.PASS or problem.outcome.verdict != Verdict.WRONG_RESULT:
        return None
    for step in (step for step in reversed(steps) if step.name in config.passes):
        if problem.prober.test(problem.model, config, Probe(skipped=frozenset({step.name}))).verdict == Verdict.PASS:
            return step
    return None


def _examine(problem: Problem, is_graph_right: bool) -> Blame | None:
    has_result = problem.outcome.verdict == Verdict.WRONG_RESULT
    with dropping("the examination died", Died):
        found: Blame | None = problem.prober.sandbox.call(
            jobs.examine, problem.model, problem.config, has_result, is_graph_right
        )
        return found
    return None


def _by_other_importers(problem: Problem, steps: list[Step]) -> Blame:
    """The last resort for a wrong result: importers of two dialects hardly make the very same mistake."""
    kernels = next((step for step in reversed(steps) if step.component == Component.OPERATOR), None)
    others = (problem.config.but(route=route) for route in problem.routes)
    for config in (config for config in others if _dialect(config) != _dialect(problem.config)):
        outcome = problem.prober.test(problem.model, config)
        if kernels and outcome.symptom == Symptom.VALUES and same_failure(problem.identity, outcome):
            return _on(kernels, f"inferred: the {config.route} route gives wrong values too")
    return _on(steps[0], "inferred: no other route gives wrong values")


def _dialect(config: Config) -> str:
    return routes.BY_NAME[config.frontend].dialect
