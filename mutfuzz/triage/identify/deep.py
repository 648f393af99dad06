"""The rules for ids of failures in passes, schedules and kernels, to which the importer is no matter."""

from mutfuzz.model.evidence import Evidence
from mutfuzz.model.kinds import REDUCTIONS, SCANS, SORTS
from mutfuzz.model.verdict import Component, Hint, Symptom
from mutfuzz.triage.identify.case import Case, Parts, any_rank
from mutfuzz.triage.identify.terms import kind_of, telling, types_of


def is_below_the_graph(evidence: Evidence) -> bool:
    shallow = (Component.EXPORTER, Component.IMPORTER, Component.OPERATOR)
    return evidence.deep_blame is not None and evidence.deep_blame.component not in shallow


def overwritten_memory(case: Case) -> Parts | None:
    """Whether it shows in the result, in an input or in a later call is chance."""
    rewrite = case.evidence.rewrite
    return [rewrite.step, f"overwrites {rewrite.overwrites}"] if rewrite and rewrite.overwrites else None


def unschedulable_kernels(case: Case) -> Parts | None:
    """A pass makes kernels of a kind that schedules do not expect. Which rule trips depends on their neighbours."""
    form, passes = case.evidence.written, case.evidence.passes
    is_in_a_schedule = bool(form.rule) or "tuned" in form.needs
    if passes and is_in_a_schedule and form.symptom == Symptom.RAISED and Hint.WATCHED not in form.hints:
        return [form.verdict, "cannot be scheduled after", *sorted(passes)]
    return None


def below_the_graph(case: Case) -> Parts | None:
    """The graph computes the right result, so neither its importer nor a seed, a tile size or an option counts.

    A pass or an error's words are enough. Only a schedule needs more: the primitive that goes wrong.
    """
    blamed, form = case.evidence.deep_blame, case.evidence.written
    if not blamed or not is_below_the_graph(case.evidence):
        return None
    step = blamed.culprit or blamed.stage
    if form.symptom == Symptom.RAISED and Hint.WATCHED not in form.hints:
        return [form.verdict, step, form.site, form.wording]
    if blamed.component == Component.SCHEDULE and case.evidence.primitives:
        return ["miscompiled", step, *sorted(case.evidence.primitives)]
    if blamed.component in (Component.PASS, Component.LOWERING):
        return ["damages memory" if form.symptom.is_damage else "miscompiled", step]
    return ["miscompiled", step, *sorted(set(map(kind_of, case.special)))]


def error_in_a_schedule_rule(case: Case) -> Parts | None:
    """A rule matches a loop nest, whichever operators and importer it came from."""
    form = case.evidence.written
    return [form.verdict, f"schedule rule {form.rule}", form.wording] if form.rule else None


def wrong_kernel(case: Case) -> Parts | None:
    """An operator has one kernel, whichever importer and spelling led to it."""
    kernel, written = case.evidence.kernel, Case(case.evidence, case.evidence.written)
    if not kernel:
        return None
    target = "cpu" if case.evidence.is_plain_cpu else "another target"
    parts, operator = [f"wrong {written.form.symptom} from a kernel", target], any_rank(kernel.operator)
    if kernel.step:
        return [*parts, operator, kernel.step]
    types = sorted(types_of(written.special) - {"large"})
    if types and operator.rpartition(".")[2] in SORTS:  # all of them rest on one routine for each dtype
        return [*parts, "sort", *types]
    return [*parts, operator, *sorted(written.form.needs & {"dynamic"}), *types, *sorted(telling(kernel.switches))]


def faulty_kernels(case: Case) -> Parts | None:
    """The graph is right, so its importer is no matter. An emulator's words say what a step got wrong.

    Wrong values do not, so there the operators count: to a schedule, all products and reductions are alike.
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
    kinds = {"products" if call.family in REDUCTIONS else kind_of(call) for call in calls}
    return [form.verdict, "cuda", step, *sorted(kinds - {"elementwise"})]


def faulty_scan(case: Case) -> Parts | None:
    """All scans share one handwritten kernel, and an emulator's words say what is wrong with it."""
    blamed, form = case.evidence.kernels_blame, case.evidence.written
    is_a_scan = any(call.family in SCANS for call in form.calls)
    if blamed and blamed.component == Component.OPERATOR and Hint.WATCHED in form.hints and is_a_scan:
        return [form.verdict, "cuda", "scan", form.wording]
    return None


def faulty_rewrite(case: Case) -> Parts | None:
    """A pass sees the compiler's own operators, whichever importer and spelling they came from.

    Algebra on a product depends on what that reads. Elementwise operators are alike to a pass, unless one fails alone.
    """
    rewrite = case.evidence.rewrite
    if not rewrite:
        return None
    parts = [case.form.verdict, rewrite.step, *(f"with {name}" for name in sorted(rewrite.others))]
    if rewrite.is_product:
        return [*parts, rewrite.operator, *sorted(rewrite.reads - {rewrite.operator})]
    is_alone = len(case.evidence.written.calls) == 1 and rewrite.operands == 1
    if rewrite.is_elementwise and not is_alone:
        return [*parts, f"elementwise of {rewrite.operands}"]
    return [*parts, any_rank(rewrite.operator)]


def ill_typed_product(case: Case) -> Parts | None:
    """Algebra that gets the ranks of factors wrong. Which check of the new product fails depends on their sizes."""
    form, trigger = case.evidence.written, case.evidence.trigger
    is_raised = form.symptom == Symptom.RAISED and not form.hints & {Hint.CORRUPTION, Hint.OWN_SITE}
    if trigger and trigger.is_product and is_raised and form.surfaced in form.needs:
        return [form.verdict, form.surfaced, "ill-typed product"]
    return None


def refused_result_of_a_pass(case: Case) -> Parts | None:
    """The pass breaks a rule that all passes must keep, whichever operators the graph has."""
    form = case.evidence.written
    return [form.verdict, form.surfaced, form.wording] if Hint.OF_A_WHOLE_PASS in form.hints else None


def no_kernel_after_a_pass(case: Case) -> Parts | None:
    """A pass makes a call that has no kernel, from the same operators of any importer."""
    written = Case(case.evidence, case.evidence.written)
    form = written.form
    if not (case.evidence.passes and written.special and Hint.NO_KERNEL in form.hints) or "dynamic" in form.needs:
        return None
    operators = sorted({call.family for call in written.special})
    needs = sorted(form.needs - {"undecomposed"})
    return [form.verdict, "no kernel after", *needs, *operators, *sorted(types_of(written.special))]


def error_of_the_cuda_runtime(case: Case) -> Parts | None:
    """The graph is right on the CPU, and no kernel is at fault, so the runtime's words say what is."""
    blamed, form = case.evidence.kernels_blame, case.evidence.written
    is_worded = form.is_worded and Hint.WATCHED not in form.hints
    if blamed and blamed.component == Component.RUNTIME and is_worded and not case.evidence.has_passes:
        return [form.verdict, "cuda", "runtime", form.wording]
    return None


def no_symbolic_kernel(case: Case) -> Parts | None:
    """An operator gets no kernel because its sizes are symbols. What made those symbols is chance."""
    if Case(case.evidence, case.evidence.written).lacks_a_symbolic_kernel:
        return [case.form.verdict, "no kernel for symbolic sizes", kind_of(case.last_operator)]
    return None


def bad_result_of_a_pass(case: Case) -> Parts | None:
    """A pass leaves something wrong about one operator's result. Which reader trips, and over what, is chance."""
    trigger = case.evidence.trigger
    if trigger and trigger.breaks_readers and case.evidence.has_passes:
        return [case.form.verdict, case.form.surfaced, f"breaks the readers of {trigger.operator}"]
    return None


def damaged_memory(case: Case) -> Parts | None:
    """It leaves no message. In a pass, the compiler's own operator at which it begins says the most."""
    form, trigger = case.evidence.written, case.evidence.trigger
    is_damage = form.symptom != Symptom.RAISED or Hint.CORRUPTION in form.hints
    if trigger and is_damage and form.surfaced in form.needs:
        return [form.verdict, form.surfaced, f"damages memory at {trigger.operator}"]
    return None
