"""A reduced failure as plain data. No test is run here."""

from functools import partial

from mutfuzz.backends import choice
from mutfuzz.dialects.any import dialect_of
from mutfuzz.model.evidence import Call, Form
from mutfuzz.model.graph import Node
from mutfuzz.model.kinds import telling
from mutfuzz.model.verdict import Symptom
from mutfuzz.triage.explain.facts import selectors, value_traits
from mutfuzz.triage.reduce.problem import Problem
from mutfuzz.triage.reduce.variants import variants


def form_of(problem: Problem) -> Form:
    outcome = problem.outcome
    return Form(
        verdict=outcome.verdict,
        symptom=outcome.symptom,
        surfaced=str(outcome.stage),
        site=outcome.site,
        wording=outcome.wording,
        hints=outcome.hints,
        lacks=outcome.lacks,
        needs=choice.needs(problem.config),
        calls=tuple(_call(problem, node) for node in problem.model.operators),
    )


def culprit_of(problem: Problem, form: Form, is_about_a_result: bool) -> Node:
    """The operator that matters most: the last of those with the most arguments that the failure needs.

    If the failure `is_about_a_result` that an importer has spoilt, the last operator only reads that.
    """
    operators = problem.model.operators
    calls = dict(zip(operators, form.calls, strict=True))
    special = [node for node in (operators[:-1] if is_about_a_result else operators) if not node.stand_in]
    special = special or [node for node in operators if not node.stand_in] or operators
    return max(reversed(special), key=lambda node: len(telling(calls[node].essential) - {"bias"}))


def _call(problem: Problem, node: Node) -> Call:
    return Call(
        family=node.family,
        is_stand_in=node.stand_in,
        is_elementwise=node.family in dialect_of(problem.model).elementwise,
        in_place=node.in_place,
        keywords=frozenset(node.kwargs),
        essential=_essential(problem, node),
        selectors=frozenset(selectors(node)),
        conditions=_conditions(problem, node),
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
