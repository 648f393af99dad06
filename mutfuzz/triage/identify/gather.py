"""Gathering the evidence about a reduced failure. What it means is for `rules` to say."""

from dataclasses import dataclass, replace
from functools import partial

from mutfuzz.backends import choice
from mutfuzz.backends.registry import backend_of, target_of
from mutfuzz.dialects.any import dialect_of
from mutfuzz.model.edit import fingerprint
from mutfuzz.model.evidence import Blame, Call, Evidence, Form, Kernel, Rewrite, Trigger
from mutfuzz.model.finding import ANY_FRONTEND, ANY_OPERATOR, Pattern
from mutfuzz.model.graph import Model, Node
from mutfuzz.model.verdict import EXPORTER, IMPORTER, LATER, RUNTIME, Component, Hint, Symptom, Verdict
from mutfuzz.runner.remote import jobs
from mutfuzz.runner.sandbox import Died
from mutfuzz.support.log import dropping
from mutfuzz.triage.identify import deep, rules
from mutfuzz.triage.identify.case import Case
from mutfuzz.triage.identify.terms import telling
from mutfuzz.triage.localize.blame import blame
from mutfuzz.triage.masking.facts import facts, operator_key, selectors, value_traits
from mutfuzz.triage.reduce import passes
from mutfuzz.triage.reduce.problem import Problem, same_failure
from mutfuzz.triage.reduce.variants import variants

_OF_A_KERNEL = (Symptom.VALUES, Symptom.DTYPE)


@dataclass(frozen=True)
class Identity:
    evidence: Evidence
    pattern: Pattern
    culprit: Node
    traits: tuple[str, ...]  # of the culprit: the first to change in the search for a model that passes
    blame: Blame | None = None  # if that had to be known already

    @property
    def id(self) -> str:
        return self.pattern.finding


def identify(problem: Problem, *, settled: bool = True) -> Identity:
    """Unless the reduction has `settled`, no further test is run."""
    config = problem.config
    evidence = Evidence(
        backend=config.backend,
        frontend=config.frontend,
        has_passes=bool(backend_of(config).space.optimizations(config)),
        passes=frozenset(config.passes),
        is_plain_cpu=config.target == "cpu",
        is_opaque=backend_of(config).about.is_opaque and problem.outcome.verdict != Verdict.EXPORTER_BUG,
        written=_form(problem),
        unreduced="" if settled else fingerprint(problem.model, with_values=False),
    )
    if not settled:
        return with_pattern(problem, evidence)
    has_run = problem.outcome.stage in (RUNTIME, LATER)
    may_be_a_pass = evidence.has_passes or len(problem.model.operators) > 1
    is_below = rules.wants_deep_blame(evidence)
    may_be_a_kernel = problem.outcome.symptom in _OF_A_KERNEL
    is_off_host = not target_of(config).is_host
    blamed = blame(problem) if is_below or (has_run and (is_off_host or may_be_a_pass or may_be_a_kernel)) else None
    if is_below:
        primitives = backend_of(config).schedules.primitives(config) if config.is_tuned else frozenset()
        evidence = evidence.model_copy(update={"deep_blame": blamed, "primitives": primitives})
    found: dict[str, object] = {"kernels_blame": blamed if is_off_host and has_run else None}
    if not evidence.is_opaque:
        found.update(trigger=_trigger(problem), rewrite=_rewrite(problem, blamed), kernel=_kernel(problem, blamed))
    evidence = evidence.model_copy(update=found)
    if not evidence.rewrite and rules.wants_lowered(evidence) and (lowered := _lowered(problem)):
        evidence = evidence.model_copy(update={"lowered": _form(lowered)})
    return replace(with_pattern(problem, evidence), blame=blamed)


def _rewrite(problem: Problem, blamed: Blame | None) -> Rewrite | None:
    if not blamed or blamed.component != Component.PASS or problem.outcome.verdict != Verdict.WRONG_RESULT:
        return None
    with dropping("the search for the operator died", Died):
        found: Rewrite | None = problem.prober.sandbox.call(jobs.rewrite, problem.model, problem.config, blamed.stage)
        is_right_at_first = problem.outcome.symptom.is_damage or problem.outcome.stage == LATER
        if found and (found.overwrites or not is_right_at_first):
            return found.model_copy(update={"others": frozenset(problem.config.passes) - {blamed.stage}})
    return None


def _kernel(problem: Problem, blamed: Blame | None) -> Kernel | None:
    if not blamed or blamed.component not in (Component.OPERATOR, Component.CODEGEN):
        return None
    if problem.outcome.symptom not in _OF_A_KERNEL or Hint.WATCHED in problem.outcome.hints:
        return None
    step = blamed.culprit or blamed.stage if blamed.component == Component.CODEGEN else ""
    with dropping("the search for the kernel died", Died):
        found: Kernel | None = problem.prober.sandbox.call(jobs.wrong_kernel, problem.model, problem.config)
        return found and found.model_copy(update={"step": step})
    return None


def _form(problem: Problem) -> Form:
    outcome = problem.outcome
    return Form(
        verdict=outcome.verdict,
        symptom=outcome.symptom,
        surfaced=str(outcome.stage),
        site=outcome.site,
        wording=outcome.wording,
        hints=outcome.hints,
        lacks=outcome.lacks,
        rule=outcome.rule,
        needs=choice.needs(problem.config),
        calls=tuple(_call(problem, node) for node in problem.model.operators),
        has_float_inputs=any(x.is_floating_point() for x in problem.model.inputs.values()),
    )


def _call(problem: Problem, node: Node) -> Call:
    dialect = dialect_of(problem.model)
    parameters = dialect.parameters(node)
    return Call(
        family=node.family,
        is_stand_in=node.stand_in,
        is_elementwise=node.family in dialect.elementwise,
        is_layer=node.is_layer,
        in_place=node.in_place,
        has_operands=bool(node.operands),
        mixes_dtypes=len({getattr(problem.values[name], "dtype", None) for name in node.operands}) > 1,
        has_fraction=any(isinstance(arg, float) and not arg.is_integer() for arg in node.args),
        keywords=frozenset(node.kwargs),
        essential=_essential(problem, node),
        parameters=frozenset(parameters),
        switched_on=frozenset(name for name, value in zip(parameters, node.args, strict=False) if value is True),
        selectors=frozenset(selectors(node)),
        conditions=_conditions(problem, node),
        nested=tuple(dialect.nested(node)),
    )


def _essential(problem: Problem, node: Node) -> frozenset[str]:
    """The arguments that reduction could have taken away as far as the reference cares, and did not."""
    traits = set()
    for variant in variants(problem.model, node, problem.values):
        if variant.trait and (valid := problem.valid(partial(variant.of, problem.model))):
            (changed,) = (other for other in valid[0].nodes if other.name == node.name)
            if (changed.op, changed.args, changed.kwargs) != (node.op, node.args, node.kwargs):
                traits.add(variant.trait)
    return frozenset(traits)


def _conditions(problem: Problem, node: Node) -> frozenset[str]:
    conditions = frozenset(value_traits(node, problem.values))
    # In half precision, how large is large enough depends on the length of the sum.
    is_incidental = conditions & {"float16", "bfloat16"} or problem.outcome.symptom != Symptom.VALUES
    return conditions - {"large"} if is_incidental else conditions


def _lowered(problem: Problem) -> Problem | None:
    """The same failure in the importer's own terms, reduced."""
    if problem.outcome.verdict == Verdict.EXPORTER_BUG:
        return None
    model: Model | None = None
    with dropping("the exporter died", Died):
        model = problem.prober.sandbox.call(jobs.lowered, problem.model, problem.config)
    if not model or not problem.valid(lambda: model):
        return None
    config = problem.config.for_lowered_graph()
    outcome = problem.glance(model, config)
    if not same_failure(problem.identity, outcome):
        return None
    lowered = Problem(problem.prober, model, config, outcome, problem.attempts)
    passes.run(lowered, passes.STRUCTURE)
    return lowered


def _trigger(problem: Problem) -> Trigger | None:
    """Only for a crash on the way from the graph to machine code, where it may tell more than the error does."""
    outcome, sandbox = problem.outcome, problem.prober.sandbox
    is_in_a_pass = outcome.stage in backend_of(problem.config).space.optimizations(problem.config)
    if outcome.verdict != Verdict.CRASH or outcome.stage in (EXPORTER, IMPORTER, RUNTIME, LATER):
        return None
    if Hint.ILL_FORMED in outcome.hints or problem.config.is_tuned:
        return None
    if not is_in_a_pass and (outcome.is_corruption or outcome.hints & {Hint.OWN_SITE, Hint.VAGUE}):
        return None
    with dropping("the search for the operator died", Died):
        trigger: Trigger | None = sandbox.call(jobs.trigger, problem.model, problem.config, str(outcome.stage))
        return trigger
    return None


def with_pattern(problem: Problem, evidence: Evidence) -> Identity:
    model, config, case = problem.model, problem.config, Case(evidence, evidence.written)
    calls = dict(zip(model.operators, evidence.written.calls, strict=True))
    special = [node for node in model.operators if not node.stand_in]
    if case.lacks_a_symbolic_kernel:
        special = model.operators[-1:]
    elif case.producers:
        special = [node for node in special if node is not model.operators[-1]]
    culprit = max(reversed(special or model.operators), key=lambda n: len(telling(calls[n].essential) - {"bias"}))
    call = calls[culprit]
    traits = telling(call.essential) | call.conditions | call.selectors
    # What a pass or a schedule does to the graph, it does after any importer.
    is_behind_importers = bool(evidence.rewrite or evidence.written.rule) or (
        evidence.written.surfaced in backend_of(config).space.optimizations(config)
    )
    is_behind_importers = is_behind_importers or deep.is_below_the_graph(evidence)
    frontend = ANY_FRONTEND if is_behind_importers else config.frontend
    company = {operator_key(node, frontend) for node in special if node is not culprit}
    if company and len(special) < len(model.operators):
        company.add(ANY_OPERATOR)
    pattern = Pattern(
        finding=rules.id_of(evidence),
        verdict=problem.outcome.verdict,
        backend=config.backend,
        frontend=frontend,
        needs=evidence.written.needs - ({"undecomposed"} if is_behind_importers else set()),
        operator=operator_key(culprit, frontend) if special else ANY_OPERATOR,
        traits=traits | {"mode=default"} if special and not call.selectors else traits,
        beside=frozenset(company),
        needs_company=len(model.operators) > 1,
        failure=problem.outcome.failure,
        examples=(facts(model, culprit, problem.values),),
    )
    return Identity(evidence, pattern, culprit, () if evidence.unreduced else tuple(sorted(traits)))
