"""From evidence to an id. No test is run here, so a better rule can be applied to findings that were stored long ago.

A signature names what one fix would mend, and nothing that varies between the models that show it. It is taken from
the graph that the importer meets wherever that says more: there all spellings of an operator are one, and a
composite layer is only the part of it that fails.
"""

import hashlib
import re
from collections.abc import Callable
from dataclasses import dataclass

from mutfuzz import routes
from mutfuzz.config import DEFAULT_BACKEND
from mutfuzz.evidence import Call, Evidence, Form
from mutfuzz.finding import ANY_OPERATOR
from mutfuzz.model.kinds import EXTENTS, GEOMETRY, PRODUCTS, SORTS
from mutfuzz.verdict import CODEGEN, IMPORTER, RUNTIME, Component, Hint, Symptom, Verdict

EDITION = 2  # of the rules; the ids that earlier ones give become aliases
Parts = list[str]


def telling(arguments: frozenset[str]) -> frozenset[str]:
    """Sizes never identify a defect, and padding or dilation only if no other argument does."""
    return arguments - EXTENTS - GEOMETRY or arguments - EXTENTS


def _kind(call: Call) -> str:
    """Operators that a compiler types and emits alike."""
    return "elementwise" if call.is_elementwise else "products" if call.family in PRODUCTS else call.family


@dataclass(frozen=True)
class Case:
    """The evidence, seen in one of its forms."""

    evidence: Evidence
    form: Form

    @property
    def special(self) -> list[Call]:
        return [call for call in self.form.calls if not call.is_stand_in]

    @property
    def setting(self) -> Parts:
        return [self.evidence.frontend, *sorted(self.form.needs)]

    @property
    def keeps_spelling(self) -> bool:
        return routes.BY_NAME[self.evidence.frontend].keeps_spelling

    @property
    def is_converters_own(self) -> bool:
        """Had the converter of this one spelling got it right, reduction would have moved to another importer."""
        return self.keeps_spelling and not self.form.needs

    @property
    def is_one_operator(self) -> bool:
        """One that takes no tensor, such as `eye`, needs some reader to be part of a model with an input."""
        first, *others = self.form.calls
        return not others or (not first.has_operands and all(call.is_stand_in for call in others))

    @property
    def is_about_dtypes(self) -> bool:
        """A result of the wrong type, or the error that the converter's next step makes of one."""
        form = self.form
        return form.symptom == Symptom.DTYPE or (form.surfaced == IMPORTER and Hint.MIXED_DTYPES in form.hints)

    @property
    def mixes_in_a_fraction(self) -> bool:
        call, *others = self.form.calls
        return not others and call.is_elementwise and call.has_fraction and not self.form.has_float_inputs

    @property
    def lacks_a_symbolic_kernel(self) -> bool:
        return "dynamic" in self.form.needs and not self.evidence.has_passes and Hint.NO_KERNEL in self.form.hints

    @property
    def names_its_cause(self) -> bool:
        """Whether the place of an error says what is wrong, rather than where some earlier mistake surfaced."""
        form = self.form
        if form.symptom != Symptom.RAISED or form.surfaced == RUNTIME or self.is_about_dtypes:
            return False
        if form.hints & {Hint.CORRUPTION, Hint.VAGUE}:
            return False
        if form.surfaced == IMPORTER:
            return self.is_one_operator or Hint.SYMBOL_AS_NUMBER in form.hints
        return not self.is_converters_own or form.surfaced == CODEGEN

    @property
    def producers(self) -> list[Call]:
        """The operators whose result a later one cannot be compiled with, if that is what the failure is.

        Each compiles alone, so the importer has lost something about that result, such as its shape.
        """
        form = self.form
        if form.symptom != Symptom.RAISED or self.evidence.has_passes or not self.evidence.is_plain_cpu:
            return []
        if (form.surfaced == IMPORTER and self.is_one_operator) or self.is_about_dtypes:
            return []
        if form.hints & {Hint.MACHINE_CODE, Hint.SYMBOL_AS_NUMBER}:  # no shape is lost
            return []
        return [call for call in form.calls[:-1] if not call.is_stand_in]

    @property
    def place(self) -> str:
        is_placed = self.form.site.endswith((".cc", ".h")) or ":" in self.form.site
        return _any_rank(self.form.site if is_placed else self.form.surfaced)

    @property
    def last_operator(self) -> Call:
        """The one at which the importer stops."""
        return (self.evidence.lowered or self.form).calls[-1]


def _any_rank(text: str) -> str:
    return re.sub(r"[123][dD]", "Nd", text)


def wants_lowered(evidence: Evidence) -> bool:
    """Whether any rule looks at the importer's own graph, which takes tests to reduce."""
    case = Case(evidence, evidence.written)
    if case.mixes_in_a_fraction:
        return False
    return not case.names_its_cause or case.form.surfaced == IMPORTER or bool(case.producers)


def _case(evidence: Evidence) -> Case:
    """In the terms, the user's or the importer's, that say best what is wrong."""
    written = Case(evidence, evidence.written)
    if evidence.lowered is None or not wants_lowered(evidence):
        return written
    if written.names_its_cause and not written.producers and evidence.lowered.symptom == Symptom.RAISED:
        return written
    return Case(evidence, evidence.lowered)


def _unreduced(case: Case) -> Parts | None:
    """Nothing is known to be essential, so the id is only that of this very model."""
    graph = case.evidence.unreduced
    return [case.form.verdict, *case.setting, "unreduced", graph] if graph else None


def _error_in_a_schedule_rule(case: Case) -> Parts | None:
    """A rule matches a loop nest, whichever operators and importer it came from."""
    form = case.evidence.written
    return [form.verdict, f"schedule rule {form.rule}", form.wording] if form.rule else None


def _faulty_kernels(case: Case) -> Parts | None:
    """The graph is right, so its importer is no matter. An emulator's words say what a step got wrong.

    Wrong values do not, so there the operators count: to a schedule, all products are alike.
    """
    blamed, form = case.evidence.kernels_blame, case.evidence.written
    if not blamed or blamed.component not in (Component.SCHEDULE, Component.LOWERING, Component.CODEGEN):
        return None
    step = blamed.culprit or blamed.stage
    if Hint.WATCHED in form.hints:
        return [form.verdict, "cuda", step, form.wording]
    calls = case.special or case.form.calls
    if blamed.component == Component.CODEGEN:
        return [form.verdict, "cuda", step, *sorted({call.family for call in calls})]
    return [form.verdict, "cuda", step, *sorted(set(map(_kind, calls)) - {"elementwise"})]


def _no_symbolic_kernel(case: Case) -> Parts | None:
    """An operator gets no kernel because its sizes are symbols. What made those symbols is chance."""
    if Case(case.evidence, case.evidence.written).lacks_a_symbolic_kernel:
        return [case.form.verdict, "no kernel for symbolic sizes", _kind(case.last_operator)]
    return None


def _bad_result_of_a_pass(case: Case) -> Parts | None:
    """A pass leaves something wrong about one operator's result. Which reader trips, and over what, is chance."""
    trigger = case.evidence.trigger
    if trigger and trigger.breaks_readers and case.evidence.has_passes:
        return [case.form.verdict, case.form.surfaced, f"breaks the readers of {trigger.operator}"]
    return None


def _damaged_memory(case: Case) -> Parts | None:
    """It leaves no message. In a pass, the compiler's own operator at which it begins says the most."""
    form, trigger = case.evidence.written, case.evidence.trigger
    is_damage = form.symptom != Symptom.RAISED or Hint.CORRUPTION in form.hints
    if trigger and is_damage and form.surfaced in form.needs:
        return [form.verdict, form.surfaced, f"damages memory at {trigger.operator}"]
    return None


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
    return [form.verdict, form.surfaced, _any_rank(operator), _any_rank(form.wording)]


def _error_without_words(case: Case) -> Parts | None:
    """Its line of code stands in for them."""
    is_silent = case.names_its_cause and Hint.SILENT in case.form.hints
    return [case.form.verdict, case.place, _any_rank(case.form.wording)] if is_silent else None


def _error_that_names_its_cause(case: Case) -> Parts | None:
    """The converter or pass, and its words. A converter's 1-d to 3-d forms are one."""
    words = case.form.wording.split()[0] if Hint.SILENT in case.form.hints else case.form.wording
    return [case.form.verdict, case.place, _any_rank(words)] if case.names_its_cause else None


def _wrong_dtype(case: Case) -> Parts | None:
    calls = case.special or list(case.form.calls)
    return _dtype_parts(case, calls, _types(calls)) if case.is_about_dtypes else None


def _lost_write(case: Case) -> Parts | None:
    """An in-place operator has no effect, through whichever view."""
    if any(call.is_stand_in and call.in_place for call in case.form.calls):
        return [*_circumstances(case), f"{ANY_OPERATOR}()", f"{ANY_OPERATOR}(inplace)"]
    return None


def _essential_operators(case: Case) -> Parts:
    """Anything else: the operators and arguments that reduction could not take away."""
    return [*_circumstances(case), *sorted(_call(case, call) for call in case.special or case.form.calls)]


# The first rule that applies decides. Each stands with the edition that brought it.
RULES: tuple[tuple[int, Callable[[Case], Parts | None]], ...] = (
    (1, _unreduced),
    (2, _error_in_a_schedule_rule),
    (2, _faulty_kernels),
    (1, _no_symbolic_kernel),
    (2, _bad_result_of_a_pass),
    (1, _damaged_memory),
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


def _types(calls: list[Call]) -> set[str]:
    return {re.sub(r"^u?int\d+$", "integer", condition) for call in calls for condition in call.conditions}


def _circumstances(case: Case) -> Parts:
    # A converter that misreads a call gives a wrong result or a later error, as the sizes have it.
    verdict = Verdict.WRONG_RESULT if case.is_converters_own else case.form.verdict
    return [verdict, *case.setting, *sorted(_types(case.special or list(case.form.calls)))]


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
        *sorted(set(map(_kind, calls))),
    ]


def _call(case: Case, call: Call) -> str:
    """An operator with its essential arguments."""
    name, traits = ANY_OPERATOR if call.is_stand_in else call.family, call.essential | call.selectors
    keywords = call.keywords - {"inplace"}
    if call.is_elementwise and not call.is_stand_in and traits & keywords:
        name = _kind(call)  # those that share an argument share its converter
    elif case.keeps_spelling and not call.is_layer and (traits & keywords or keywords - EXTENTS):
        traits = frozenset({"keyword"})  # a converter that reads its arguments by position misses every keyword alike
    elif case.keeps_spelling and traits & keywords:
        traits = frozenset({"argument"})  # and one that does not look at its layer misses every argument
    elif name in SORTS and not traits - EXTENTS and call.conditions:
        name = "sort"  # all of them rest on one routine for each dtype
    # Required arguments cannot be left out, so what is essential of them is learnt from the user's terms.
    named = frozenset().union(*(telling(written.essential) for written in case.evidence.written.calls))
    traits |= (named & call.parameters - {"weight", "bias"}) | call.switched_on
    if len(case.special) > 1:
        traits -= GEOMETRY  # it only makes the sizes fit the next operator
    return f"{name}({', '.join(sorted(telling(traits)))})"


def signature(evidence: Evidence, edition: int = EDITION) -> Parts:
    case = _case(evidence)
    parts = next(filter(None, (rule(case) for since, rule in RULES if since <= edition)))
    compiler = [] if evidence.backend == DEFAULT_BACKEND else [evidence.backend]
    return [*compiler, *map(str, parts)]


def id_of(evidence: Evidence, edition: int = EDITION) -> str:
    return hashlib.sha256("\n".join(signature(evidence, edition)).encode()).hexdigest()[:10]


def former_ids(evidence: Evidence) -> list[str]:
    return sorted({id_of(evidence, edition) for edition in range(1, EDITION)} - {id_of(evidence)})
