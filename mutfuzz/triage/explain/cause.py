"""The evidence about a reduced failure: the step at fault, the function, and the conditions that it takes."""

from dataclasses import dataclass

from mutfuzz.backends.base import Accusation
from mutfuzz.backends.registry import backend_of, target_of
from mutfuzz.dialects.any import dialect_of
from mutfuzz.model.edit import fingerprint
from mutfuzz.model.evidence import Aspect, Blame, Cause, Condition, Evidence, Form, Spot
from mutfuzz.model.graph import Node
from mutfuzz.model.source import Location
from mutfuzz.model.verdict import CODEGEN, IMPORTER, Component, Hint, Symptom, Verdict
from mutfuzz.runner.remote import jobs
from mutfuzz.runner.sandbox import Died
from mutfuzz.support.log import dropping
from mutfuzz.triage.explain.blame import blame, where_it_shows
from mutfuzz.triage.explain.conditions import conditions
from mutfuzz.triage.explain.forms import culprit_of, form_of
from mutfuzz.triage.reduce.order import Reduced
from mutfuzz.triage.reduce.problem import Problem

_CONVERTING = (Component.EXPORTER, Component.IMPORTER)


@dataclass(frozen=True)
class Explanation:
    evidence: Evidence
    blame: Blame
    culprit: Node  # the operator of the model that matters most
    location: Location | None = None


def explain(reduced: Reduced) -> Explanation:
    problem, config = reduced.written, reduced.written.config
    blamed, written = blame(problem), form_of(problem)
    spot = _spot(problem, blamed)
    if spot and blamed.component == Component.OPERATOR and not blamed.culprit:
        blamed = blamed.model_copy(update={"culprit": spot.operator})
    if spot and spot.broken_type:
        reason = f"a mere conversion to {spot.broken_type} and back is wrong for this target too"
        blamed = Blame(stage=CODEGEN, component=Component.CODEGEN, reason=reason, generator=target_of(config).generator)
    culprit = culprit_of(problem, written, _is_about_a_result(problem, blamed))
    lowered = reduced.lowered and form_of(reduced.lowered)
    location = None
    if reduced.lowered and lowered and blamed.component == Component.IMPORTER:
        location = _location(reduced.lowered, blamed, culprit_of(reduced.lowered, lowered, False).family)
    operator = spot.operator if spot and blamed.component not in _CONVERTING else culprit.family
    location = location or _location(problem, blamed, operator)
    cause = Cause(
        blame=blamed,
        routine=location.routine if location else "",
        spot=spot,
        conditions=_conditions(reduced, blamed),
        primitives=backend_of(config).schedules.primitives(config) if config.is_tuned else frozenset(),
    )
    evidence = _evidence(problem, written).model_copy(update={"lowered": lowered, "cause": cause})
    return Explanation(evidence, blamed, culprit, location)


def unexplained(problem: Problem) -> Explanation:
    """What can be said without a test, of a failure whose reduction was cut short."""
    written, graph = form_of(problem), fingerprint(problem.model, with_values=False)
    evidence = _evidence(problem, written).model_copy(update={"unreduced": graph})
    return Explanation(evidence, where_it_shows(problem.outcome), culprit_of(problem, written, False))


def _evidence(problem: Problem, written: Form) -> Evidence:
    config = problem.config
    is_opaque = backend_of(config).about.is_opaque and problem.outcome.verdict != Verdict.EXPORTER_BUG
    return Evidence(backend=config.backend, frontend=config.frontend, is_opaque=is_opaque, written=written)


def _is_about_a_result(problem: Problem, blamed: Blame) -> bool:
    """Whether operators that each compile alone cannot be compiled together, through the importer's fault."""
    outcome = problem.outcome
    lacks_a_symbolic_kernel = problem.config.dynamic and Hint.NO_KERNEL in outcome.hints
    is_the_importers = blamed.component == Component.IMPORTER or outcome.stage == IMPORTER
    return is_the_importers and outcome.symptom == Symptom.RAISED and not lacks_a_symbolic_kernel


def _spot(problem: Problem, blamed: Blame) -> Spot | None:
    outcome = problem.outcome
    is_out_of_reach = backend_of(problem.config).about.is_opaque or blamed.component == Component.EXPORTER
    if is_out_of_reach or outcome.verdict == Verdict.TIMEOUT:
        return None
    with dropping("the search for the operator died", Died):
        return problem.prober.sandbox.call(jobs.spot, problem.model, problem.config, blamed, outcome)
    return None


def _location(problem: Problem, blamed: Blame, operator: str) -> Location | None:
    if problem.outcome.symptom in (Symptom.HUNG, Symptom.MEMORY):  # looking would do the same
        return None
    accusation = Accusation(blamed, problem.outcome, operator)
    with dropping("the search for the source died", Died):
        return problem.prober.sandbox.call(jobs.locate, problem.model, problem.config, accusation)
    return None


def _conditions(reduced: Reduced, blamed: Blame) -> tuple[Condition, ...]:
    """Only converters and kernels see arguments and dtypes one at a time.

    An importer's operator may have required arguments, which cannot be left out. Which of those the failure needs is
    learnt from the model as the user wrote it.
    """
    if blamed.component not in (*_CONVERTING, Component.OPERATOR):
        return ()
    if reduced.lowered is None:
        return tuple(conditions(reduced.written))
    model = reduced.lowered.model
    required = {name for node in model.operators for name in dialect_of(model).parameters(node)}
    as_written = conditions(reduced.written) if required else []
    of_required = [c for c in as_written if c.aspect == Aspect.ARGUMENT and c.name.partition("=")[0] in required]
    return tuple(dict.fromkeys([*conditions(reduced.lowered), *of_required]))
