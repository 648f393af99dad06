"""Describing where a defect may be in a graph, so that it is recognized when it is met again."""

from mutfuzz.backends import choice
from mutfuzz.dialects.any import evaluate
from mutfuzz.model.config import Config
from mutfuzz.model.finding import ANY_FRONTEND, ANY_OPERATOR, DefectPattern
from mutfuzz.model.graph import Model
from mutfuzz.model.kinds import is_about_operands, telling
from mutfuzz.model.verdict import Component, Outcome
from mutfuzz.triage.explain.cause import Explanation
from mutfuzz.triage.explain.facts import facts, operator_key
from mutfuzz.triage.explain.trigger.measure import Trigger
from mutfuzz.triage.identify.rules import id_of
from mutfuzz.triage.reduce.problem import Problem

_BEHIND_IMPORTERS = (Component.PASS, Component.SCHEDULE, Component.LOWERING)


def pattern_of(problem: Problem, explanation: Explanation) -> DefectPattern:
    """The pattern of a reduced failure, under the id that its evidence gives."""
    model, config, evidence, culprit = problem.model, problem.config, explanation.evidence, explanation.culprit
    call = evidence.written.calls[model.operators.index(culprit)]
    traits = telling(call.essential) | call.conditions | call.selectors
    special = [node for node in model.operators if not node.stand_in]
    # What a pass or a schedule does to the graph, it does after any importer.
    is_behind_importers = bool(evidence.cause and evidence.cause.blame.component in _BEHIND_IMPORTERS)
    frontend = ANY_FRONTEND if is_behind_importers else config.frontend
    company = {operator_key(node, frontend) for node in special if node is not culprit}
    if company and len(special) < len(model.operators):
        company.add(ANY_OPERATOR)
    return DefectPattern(
        finding=id_of(evidence),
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


def with_trigger(pattern: DefectPattern, trigger: Trigger) -> DefectPattern:
    """Narrowed to the conditions that were measured, as far as they are true of its operator."""
    return pattern.model_copy(update={"traits": pattern.traits | (trigger.traits & pattern.examples[0])})


def narrowest(pattern: DefectPattern) -> DefectPattern:
    """With every condition that measuring its trigger could add."""
    possible = frozenset(filter(is_about_operands, pattern.examples[0]))
    return pattern.model_copy(update={"traits": pattern.traits | possible})


def as_met(
    pattern: DefectPattern, culprit: str, operators: frozenset[str], model: Model, config: Config, outcome: Outcome
) -> DefectPattern:
    """The same defect's pattern for the importer, the spelling and the symptom that it had before it was reduced.

    `culprit` and `operators` name the nodes of `model` that reduction left.
    """
    nodes = {node.name: node for node in model.operators}
    frontend = ANY_FRONTEND if pattern.frontend == ANY_FRONTEND else config.frontend
    changes: dict[str, object] = {"frontend": frontend, "failure": outcome.failure, "examples": ()}
    changes["needs"] = pattern.needs & choice.needs(config)
    if node := nodes.get(culprit):
        changes["examples"] = (facts(model, node, evaluate(model)),)
    if node and pattern.operator != ANY_OPERATOR:
        changes["operator"] = operator_key(node, frontend)
    if pattern.beside:
        others = (nodes[other] for other in operators - {culprit} if other in nodes)
        changes["beside"] = frozenset(operator_key(other, frontend) for other in others)
    return pattern.model_copy(update=changes)
