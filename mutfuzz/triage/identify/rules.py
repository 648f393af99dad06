"""From evidence to an id. No test is run here, so a better rule can be applied to findings that were stored long ago.

A signature names what one fix would mend, and nothing that varies between the models that show it. It is taken from
the graph that the importer meets wherever that says more: there all spellings of an operator are one, and a
composite layer is only the part of it that fails.
"""

import hashlib
from collections.abc import Callable

from mutfuzz import routes
from mutfuzz.model.config import DEFAULT_BACKEND
from mutfuzz.model.evidence import Call, Evidence
from mutfuzz.model.finding import ANY_OPERATOR
from mutfuzz.model.kinds import PRODUCTS
from mutfuzz.model.verdict import IMPORTER, Component, Hint, Symptom, Verdict
from mutfuzz.triage.identify import deep
from mutfuzz.triage.identify.case import Case, Parts, any_rank
from mutfuzz.triage.identify.terms import kind_of, spelled, types_of

EDITION = 5  # of the rules; the ids that earlier ones give become aliases
# Where a write comes too early or too late, it is chance which of these reach the memory, and what is written.
_PLAIN_ACCESSES = frozenset(
    "alias copy expand getitem narrow permute repeat reshape select slice squeeze sum transpose unsqueeze view".split()
)
_BELOW_THE_GRAPH = ("tuned", "lowering", "reloaded")  # how the needs of such options begin


def wants_lowered(evidence: Evidence) -> bool:
    """Whether any rule looks at the importer's own graph, which takes tests to reduce."""
    case = Case(evidence, evidence.written)
    if evidence.is_opaque:
        return not case.form.is_worded
    if case.mixes_in_a_fraction or _ill_formed_module(case) or deep.is_below_the_graph(evidence):
        return False
    return not case.names_its_cause or case.form.surfaced == IMPORTER or bool(case.producers)


def wants_deep_blame(evidence: Evidence) -> bool:
    form = evidence.written
    needs_a_low_option = any(need.partition(" ")[0] in _BELOW_THE_GRAPH for need in form.needs)
    return evidence.is_opaque or form.symptom.is_damage or needs_a_low_option


def _case(evidence: Evidence) -> Case:
    """In the terms, the user's or the importer's, that say best what is wrong."""
    written = Case(evidence, evidence.written)
    if evidence.lowered is None or not wants_lowered(evidence):
        return written
    if (
        not evidence.is_opaque
        and written.names_its_cause
        and not written.producers
        and evidence.lowered.symptom == Symptom.RAISED
    ):
        return written
    return Case(evidence, evidence.lowered)


def _unreduced(case: Case) -> Parts | None:
    """Nothing is known to be essential, so the id is only that of this very model."""
    graph = case.evidence.unreduced
    return [case.form.verdict, *case.setting, "unreduced", graph] if graph else None


def _in_an_opaque_compiler(case: Case) -> Parts | None:
    """An error goes by its step and its words. Else a pass goes by what it matches, and a kernel by its call."""
    blamed, form = case.evidence.deep_blame, case.form
    if not (case.evidence.is_opaque and blamed):
        return None
    step = blamed.stage if blamed.component != Component.PASS else blamed.culprit or blamed.stage
    if case.form.is_worded:
        return [form.verdict, step, form.site, any_rank(form.wording)]
    writes = any(call.in_place for call in case.evidence.written.calls)
    is_about_memory = writes or form.symptom == Symptom.ALIAS
    if is_about_memory and blamed.component == Component.PASS and blamed.culprit:
        return ["memory", step]  # a wrong alias shows as itself, or in any value that a later write reaches
    if is_about_memory and form.symptom.is_effect:
        unusual = {call.family for call in case.special if not call.is_elementwise} - _PLAIN_ACCESSES
        return [form.symptom, step, *sorted(unusual)]
    if blamed.component == Component.PASS:
        return ["miscompiled", step, *sorted({call.family for call in case.special})]
    calls = case.special or list(form.calls)
    return [form.verdict, step, *sorted(types_of(calls)), *sorted({spelled(case, call) for call in calls})]


def _ill_formed_module(case: Case) -> Parts | None:
    form = case.evidence.written
    return [form.verdict, form.surfaced, "ill-formed", form.wording] if Hint.ILL_FORMED in form.hints else None


def _earlier_error(case: Case) -> Parts | None:
    """A pass already fails if the graph is cut off before its end. What it raises further on follows from that."""
    trigger = case.evidence.trigger
    if not (trigger and trigger.wording and case.evidence.has_passes):
        return None
    earlier = Case(case.evidence, case.form.model_copy(update=trigger.model_dump(include={"site", "wording", "hints"})))
    return _error_of_a_shared_routine(earlier) or _error_that_names_its_cause(earlier)


def _rounded_scalar(case: Case) -> Parts | None:
    """Integers and a fractional scalar: rounding the scalar is a mistake about types, whatever comes of it."""
    return _dtype_parts(case, list(case.form.calls), {"integer"}) if case.mixes_in_a_fraction else None


def _around_a_subgraph(case: Case) -> Parts | None:
    """The failure needs a branch or a loop, which reduction could not open, so what is in it counts."""
    if nested := sorted({family for call in case.form.calls for family in call.nested}):
        families = sorted({call.family for call in case.special})
        return [case.form.verdict, *case.setting, *families, f"around {', '.join(nested)}", case.form.wording]
    return None


def _bad_result_of_the_importer(case: Case) -> Parts | None:
    """It lost something about one operator's result. Any arithmetic on sizes is one case."""
    if families := {call.family for call in case.producers}:
        return [case.form.verdict, *case.setting, "breaks its readers", *sorted(families & {"shape"} or families)]
    return None


def _missing_intrinsic(case: Case) -> Parts | None:
    """One error serves for all that a code generator cannot emit."""
    return [case.form.verdict, case.place, f"lacks {case.form.lacks}"] if case.form.lacks else None


def _error_of_a_shared_routine(case: Case) -> Parts | None:
    """Unrelated mistakes end in the same low-level check, so the operator that led there counts too."""
    form, trigger = case.form, case.evidence.trigger
    if not case.names_its_cause or form.hints & {Hint.OWN_SITE, Hint.SYMBOL_AS_NUMBER}:
        return None
    operator = trigger.operator if trigger else case.last_operator.family
    if trigger and trigger.is_elementwise and case.evidence.has_passes:  # a pass treats all of them alike
        operator = "elementwise"
    return [form.verdict, form.surfaced, any_rank(operator), any_rank(form.wording)]


def _error_without_words(case: Case) -> Parts | None:
    """Its line of code stands in for them."""
    is_silent = case.names_its_cause and Hint.SILENT in case.form.hints
    return [case.form.verdict, case.place, any_rank(case.form.wording)] if is_silent else None


def _error_that_names_its_cause(case: Case) -> Parts | None:
    """The converter or pass, and its words. A converter's 1-d to 3-d forms are one."""
    words = case.form.wording.split()[0] if Hint.SILENT in case.form.hints else case.form.wording
    return [case.form.verdict, case.place, any_rank(words)] if case.names_its_cause else None


def _wrong_dtype(case: Case) -> Parts | None:
    calls = case.special or list(case.form.calls)
    return _dtype_parts(case, calls, types_of(calls)) if case.is_about_dtypes else None


def _lost_write(case: Case) -> Parts | None:
    """An in-place operator has no effect, through whichever view."""
    if any(call.is_stand_in and call.in_place for call in case.form.calls):
        return [*_circumstances(case), f"{ANY_OPERATOR}()", f"{ANY_OPERATOR}(inplace)"]
    return None


def _essential_operators(case: Case) -> Parts:
    """Anything else: the operators and arguments that reduction could not take away."""
    return [*_circumstances(case), *sorted(spelled(case, call) for call in case.special or case.form.calls)]


# The first rule that applies decides. Each stands with the edition that brought it.
RULES: tuple[tuple[int, Callable[[Case], Parts | None]], ...] = (
    (1, _unreduced),
    (1, _in_an_opaque_compiler),
    (3, deep.overwritten_memory),
    (3, deep.unschedulable_kernels),
    (1, _ill_formed_module),  # this and the next take only evidence that could not be gathered before them
    (1, deep.below_the_graph),
    (2, deep.error_in_a_schedule_rule),
    (4, deep.wrong_kernel),
    (2, deep.faulty_kernels),
    (3, deep.faulty_scan),
    (3, deep.faulty_rewrite),
    (3, deep.ill_typed_product),
    (5, deep.refused_result_of_a_pass),
    (5, deep.no_kernel_after_a_pass),
    (5, deep.error_of_the_cuda_runtime),
    (1, deep.no_symbolic_kernel),
    (2, deep.bad_result_of_a_pass),
    (1, deep.damaged_memory),
    (2, _earlier_error),
    (1, _rounded_scalar),
    (2, _around_a_subgraph),
    (1, _bad_result_of_the_importer),
    (2, _missing_intrinsic),
    (2, _error_of_a_shared_routine),
    (2, _error_without_words),
    (1, _error_that_names_its_cause),
    (1, _wrong_dtype),
    (1, _lost_write),
    (1, _essential_operators),
)


def _circumstances(case: Case) -> Parts:
    # A converter that misreads a call gives a wrong result or a later error, as the sizes have it.
    verdict = Verdict.WRONG_RESULT if case.is_converters_own else case.form.verdict
    return [verdict, *case.setting, *sorted(types_of(case.special or list(case.form.calls)))]


def _dtype_parts(case: Case, calls: list[Call], types: set[str]) -> Parts:
    """The importers of one dialect share their rules for types, and whatever is not float32 is one case to them."""
    if any(call.mixes_dtypes for call in calls):
        types = set()  # which of two types comes first is no matter
    elif all(call.family in PRODUCTS for call in calls):
        types = set()  # no product promotes its operands, so integers are no case of their own
    return [
        "exported dtype" if case.form.verdict == Verdict.EXPORTER_BUG else "dtype",
        routes.BY_NAME[case.evidence.frontend].dialect,
        *sorted(case.form.needs - {"undecomposed"}),
        *sorted({"other float" if "float" in name else "integer" for name in types}),
        *sorted(set(map(kind_of, calls))),
    ]


def signature(evidence: Evidence, edition: int = EDITION) -> Parts:
    case = _case(evidence)
    parts = next(filter(None, (rule(case) for since, rule in RULES if since <= edition)))
    is_unnamed = evidence.backend == DEFAULT_BACKEND or evidence.written.verdict == Verdict.EXPORTER_BUG
    compiler = [] if is_unnamed else [evidence.backend]  # an exporter's defect is the same under every compiler
    return [*compiler, *map(str, parts)]


def id_of(evidence: Evidence, edition: int = EDITION) -> str:
    return hashlib.sha256("\n".join(signature(evidence, edition)).encode()).hexdigest()[:10]


def former_ids(evidence: Evidence) -> list[str]:
    return sorted({id_of(evidence, edition) for edition in range(1, EDITION)} - {id_of(evidence)})
