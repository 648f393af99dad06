"""Gathering the evidence about a reduced failure. What it means is for `rules` to say."""

from dataclasses import dataclass
from functools import partial

from mutfuzz.backends import choice
from mutfuzz.backends.registry import backend_of
from mutfuzz.dialects.any import dialect_of
from mutfuzz.evidence import Call, Evidence, Form, Trigger
from mutfuzz.finding import ANY_OPERATOR, Pattern
from mutfuzz.log import dropping
from mutfuzz.model.edit import fingerprint
from mutfuzz.model.graph import Model, Node
from mutfuzz.runner.sandbox import Died
from mutfuzz.triage.identify import rules
from mutfuzz.triage.localize.blame import blame
from mutfuzz.triage.masking.facts import facts, operator_key, selectors, value_traits
from mutfuzz.triage.reduce import passes
from mutfuzz.triage.reduce.problem import Problem, same_failure
from mutfuzz.triage.reduce.variants import variants
from mutfuzz.verdict import EXPORTER, IMPORTER, RUNTIME, Hint, Symptom, Verdict


@dataclass(frozen=True)
class Identity:
    evidence: Evidence
    pattern: Pattern
    culprit: Node
    traits: tuple[str, ...]  # of the culprit, for a title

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
        is_plain_cpu=config.target == "cpu",
        written=_form(problem),
        unreduced="" if settled else fingerprint(problem.model, with_values=False),
    )
    if settled:
        evidence = evidence.model_copy(update={"trigger": _trigger(problem)})
        if config.cuda and problem.outcome.stage == RUNTIME:
            evidence = evidence.model_copy(update={"kernels_blame": blame(problem)})
        if rules.wants_lowered(evidence) and (lowered := _lowered(problem)):
            evidence = evidence.model_copy(update={"lowered": _form(lowered)})
    return _with_pattern(problem, evidence)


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
        model = problem.prober.sandbox.call("lowered", problem.model, problem.config)
    if not model or not problem.valid(lambda: model):
        return None
    config = problem.config.for_lowered_graph()
    outcome = problem.prober.test(model, config)
    if not same_failure(problem.identity, outcome):
        return None
    lowered = Problem(problem.prober, model, config, outcome, problem.attempts)
    passes.run(lowered, passes.STRUCTURE)
    return lowered


def _trigger(problem: Problem) -> Trigger | None:
    """Only for a crash on the way from the graph to machine code, where it may tell more than the error does."""
    outcome, sandbox = problem.outcome, problem.prober.sandbox
    is_in_a_pass = outcome.stage in backend_of(problem.config).space.optimizations(problem.config)
    if outcome.verdict != Verdict.CRASH or outcome.stage in (EXPORTER, IMPORTER, RUNTIME):
        return None
    if not is_in_a_pass and (outcome.is_corruption or outcome.hints & {Hint.OWN_SITE, Hint.VAGUE}):
        return None
    with dropping("the search for the operator died", Died):
        trigger: Trigger | None = sandbox.call("trigger", problem.model, problem.config, outcome.stage)
        return trigger
    return None


def _with_pattern(problem: Problem, evidence: Evidence) -> Identity:
    model, config, case = problem.model, problem.config, rules.Case(evidence, evidence.written)
    calls = dict(zip(model.operators, evidence.written.calls, strict=True))
    special = [node for node in model.operators if not node.stand_in]
    if case.lacks_a_symbolic_kernel:
        special = model.operators[-1:]
    elif case.producers:
        special = [node for node in special if node is not model.operators[-1]]
    culprit = max(reversed(special or model.operators), key=lambda n: len(rules.telling(calls[n].essential) - {"bias"}))
    call = calls[culprit]
    traits = rules.telling(call.essential) | call.conditions | call.selectors
    pattern = Pattern(
        finding=rules.id_of(evidence),
        verdict=problem.outcome.verdict,
        backend=config.backend,
        frontend=config.frontend,
        needs=evidence.written.needs,
        operator=operator_key(culprit, config.frontend) if special else ANY_OPERATOR,
        traits=traits | {"mode=default"} if special and not call.selectors else traits,
        beside=frozenset(operator_key(node, config.frontend) for node in special if node is not culprit),
        needs_company=len(model.operators) > 1,
        failure=problem.outcome.failure,
        examples=(facts(model, culprit, problem.values),),
    )
    return Identity(evidence, pattern, culprit, () if evidence.unreduced else tuple(sorted(traits)))
