"""Describing where a defect may be in a graph, so that it is recognized when it is met again."""

from mutfuzz.backends import choice
from mutfuzz.backends.registry import target_of
from mutfuzz.dialects.any import evaluate
from mutfuzz.model.config import Config
from mutfuzz.model.finding import ANY_FRONTEND, ANY_OPERATOR, DIES, STEP, TYPED, WORDED, DefectPattern
from mutfuzz.model.graph import Model
from mutfuzz.model.kinds import is_about_operands, telling
from mutfuzz.model.verdict import Component, Outcome
from mutfuzz.triage.explain.cause import Explanation
from mutfuzz.triage.explain.facts import facts, operator_key
from mutfuzz.triage.explain.trigger.measure import Trigger
from mutfuzz.triage.identify.rules import id_of, is_told_by_its_words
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
    pattern = DefectPattern(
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
    blame = explanation.blame
    if evidence.cause and evidence.cause.spot and (dtype := evidence.cause.spot.broken_type):
        of_the_type = {"operator": TYPED, "traits": frozenset({dtype}), "beside": frozenset()}
        return pattern.model_copy(update=of_the_type | {"needs": frozenset({target_of(config).name})})
    if is_told_by_its_words(evidence):
        return pattern.model_copy(update={"operator": WORDED, "traits": frozenset(), "beside": frozenset()})
    if not (
        blame.is_primitive or ("tuned" in pattern.needs and blame.component in (Component.LOWERING, Component.CODEGEN))
    ):
        return pattern
    # Any kernel can show it, and under another schedule the same kernel may fail for another reason.
    dies_there = blame.is_primitive and problem.outcome.stage == blame.stage
    of_the_step = {"operator": f"{STEP}{blame.culprit or blame.stage}", "needs": frozenset(), "beside": frozenset()}
    return pattern.model_copy(update=of_the_step | {"traits": frozenset({DIES} if dies_there else ())})


def with_trigger(pattern: DefectPattern, trigger: Trigger) -> DefectPattern:
    """Narrowed to the conditions that were measured, as far as they are true of its operator."""
    if pattern.operator in (TYPED, WORDED):
        return pattern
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
    if pattern.operator.startswith(STEP):
        return pattern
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
