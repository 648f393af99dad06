"""From evidence to an id, which names the place of a mistake.

A signature is the backend, then the place, then the trigger, since one place can hold several mistakes. The id is
its hash. Spellings, routes, symptoms and sizes vary between the models that show one mistake, so they are left out.
`benchmarks/slips` scores these rules on mistakes whose places are known by construction.
"""

import hashlib

from mutfuzz.model.evidence import Aspect, Cause, Evidence
from mutfuzz.model.finding import DIES
from mutfuzz.model.kinds import NEGATIVE
from mutfuzz.model.verdict import Component, Hint, Symptom, Verdict
from mutfuzz.triage.identify import terms

Parts = list[str]


def _in_a_converter(evidence: Evidence, cause: Cause) -> Parts:
    """A converter of an importer or exporter goes by its function, and by what a call must have for it to fail."""
    has_negative_index = any(condition.name == NEGATIVE for condition in cause.conditions)
    if cause.spot and cause.spot.is_out_of_bounds and has_negative_index:
        return [cause.spot.operator, "negative index"]  # every converter hands the model's own indices on alike
    trigger = [*terms.arguments(cause), *terms.data(cause)]
    if len((evidence.lowered or evidence.written).calls) > 1:
        trigger.append("beside another operator")
    if cause.routine:
        return _in_a_function(cause.routine, trigger)
    if cause.spot and terms.named(cause, Aspect.SYMBOLIC):  # it gets no kernel, whatever made its sizes symbolic
        return [cause.blame.stage, terms.kind_of(cause.spot), *terms.data(cause)]
    return [cause.blame.stage, evidence.frontend, *terms.operators(evidence), *trigger, *_error(evidence)]


def _in_a_kernel(evidence: Evidence, cause: Cause) -> Parts:
    """An operator goes by the function that defines its kernel, and by the attributes and data that it fails with."""
    trigger = [*sorted(cause.spot.switches if cause.spot else ()), *terms.data(cause)]
    is_behind_a_shared_wrapper = cause.spot and cause.spot.is_elementwise
    if cause.routine and not is_behind_a_shared_wrapper:
        return _in_a_function(cause.routine, trigger)
    if cause.spot:
        return [terms.any_rank(cause.spot.operator), *trigger]
    place = [cause.blame.stage, *terms.operators(evidence)]
    return [*place, *terms.arguments(cause), *trigger, *_error(evidence)]


def _in_a_schedule(evidence: Evidence, cause: Cause) -> Parts:
    """A schedule sees loops and no operators. A rule goes by its function, and a trace by its primitives."""
    if cause.blame.is_primitive:  # a death in it is another mistake than wrong loops
        return [cause.blame.stage, *([DIES] if evidence.written.surfaced == cause.blame.stage else [])]
    if cause.primitives:
        return [cause.blame.stage, *sorted(cause.primitives)]
    form = evidence.written
    seen_in_the_loops = [form.wording] if Hint.WATCHED in form.hints else []  # such as a write out of bounds
    return [cause.routine, *seen_in_the_loops] if cause.routine else [cause.blame.stage, *_error(evidence)]


def _in_another_step(evidence: Evidence, cause: Cause) -> Parts:
    """A pass or a code generator goes by its name, and by its own check that failed or else by what it got wrong."""
    blame, spot, form = cause.blame, cause.spot, evidence.written
    step = blame.culprit or blame.stage
    if is_told_by_its_words(evidence):
        return [blame.stage, *_error(evidence)]
    if spot and spot.broken_type:
        return [blame.stage, spot.broken_type]
    if "vectorized" in form.needs and form.symptom == Symptom.DIED:
        return [step, DIES]
    if "tuned" in form.needs and blame.component in (Component.LOWERING, Component.CODEGEN):
        return [step]  # it sees scheduled loops, and no operators
    if spot and spot.overwrites:
        return [step, f"overwrites {spot.overwrites}"]
    if spot and spot.breaks_readers:
        return [blame.stage, f"breaks the readers of {spot.operator}"]
    if spot and spot.has_own_rule:
        return [step, terms.kind_of(spot)]
    if _names_its_check(evidence):
        return [blame.stage, *_error(evidence)]
    if spot and blame.component == Component.PASS:
        if ".py:" in cause.routine:  # a pass in Python is short, and its function says all
            return [cause.routine]
        raised_in = [form.site] if form.is_worded else []  # in compiled code, that is the finest place known
        return [step, terms.kind_of(spot), *sorted(spot.reads), *raised_in]
    if spot:
        return [step, terms.any_rank(spot.operator), *(form.needs & {"vectorized"})]
    if form.symptom.is_damage or (blame.component == Component.LOWERING and not evidence.is_opaque):
        return [step]
    return [step, *terms.operators(evidence), *_error(evidence)]


_RULES = {
    Component.EXPORTER: _in_a_converter,
    Component.IMPORTER: _in_a_converter,
    Component.OPERATOR: _in_a_kernel,
    Component.SCHEDULE: _in_a_schedule,
}


def _in_a_function(routine: str, trigger: Parts) -> Parts:
    """The 1-d to 3-d forms of a function are copies, and so is a mistake about one argument or dtype in them."""
    return [terms.any_rank(routine), *trigger] if trigger else [routine]


def is_told_by_its_words(evidence: Evidence) -> bool:
    """Whether it is an error of a target's own code generator or of vector code, which any operator may meet."""
    form, blame = evidence.written, evidence.cause.blame if evidence.cause else None
    is_of_vectors = blame and "vectorized" in form.needs and blame.component in (Component.LOWERING, Component.CODEGEN)
    is_vague = bool(form.hints & {Hint.VAGUE, Hint.WATCHED})
    return bool(form.is_worded and not is_vague and blame and (blame.generator or is_of_vectors))


def _names_its_check(evidence: Evidence) -> bool:
    """Whether the error's words are the finest place that is known: compiled code names no function at fault."""
    form = evidence.written
    is_compiled = form.site.endswith((".cc", ".h"))
    is_the_steps_own = is_compiled and Hint.OWN_SITE in form.hints
    is_of_a_whole_module = bool(form.hints & {Hint.ILL_FORMED, Hint.OF_A_WHOLE_PASS})
    return form.is_worded and (evidence.is_opaque or is_the_steps_own or is_of_a_whole_module)


def _error(evidence: Evidence) -> Parts:
    """The place and the words of an error. Any other symptom has none."""
    form = evidence.written
    words = [form.site, form.wording, form.lacks] if form.is_worded else []
    return [terms.any_rank(part) for part in words if part]


def signature(evidence: Evidence) -> Parts:
    """An exporter's mistake is the same under every compiler, so it names none."""
    owner = "exporter" if evidence.written.verdict == Verdict.EXPORTER_BUG else evidence.backend
    if evidence.cause is None:  # nothing is known to be essential, so the id is that of this very model
        return [owner, evidence.frontend, *sorted(evidence.written.needs), "unreduced", evidence.unreduced]
    rule = _RULES.get(evidence.cause.blame.component, _in_another_step)
    generator = [evidence.cause.blame.generator] if evidence.cause.blame.generator else []
    return [
        owner,
        *generator,
        *rule(evidence, evidence.cause),
        *(["regression"] if evidence.is_beside_an_old_one else []),
    ]


def id_of(evidence: Evidence) -> str:
    return hashlib.sha256("\n".join(signature(evidence)).encode()).hexdigest()[:10]
