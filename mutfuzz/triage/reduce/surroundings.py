"""Reductions of what surrounds the operators: lasting writes, the layout of inputs, and arithmetic on sizes."""

from collections.abc import Collection
from dataclasses import replace
from functools import partial
from typing import Any

from mutfuzz.backends.registry import backend_of
from mutfuzz.model import edit
from mutfuzz.model.graph import Model, Node, Ref, Values, map_leaves
from mutfuzz.model.verdict import Kind, Outcome, Symptom, Verdict
from mutfuzz.model.writes import effects
from mutfuzz.triage.reduce.problem import Problem, same_failure

_CLEAR = 30.0  # times the tolerance


def failing_part(problem: Problem) -> None:
    """The test has said what is wrong, so all else that a caller sees may go in one step."""
    model, outcome = problem.model, problem.outcome
    if outcome.verdict != Verdict.WRONG_RESULT or not backend_of(problem.config).about.promises.writes:
        return
    writes = [node.name for node in effects(model)]
    outputs = [part.key for part in outcome.parts if part.kind == Kind.OUTPUT] if outcome.parts else [outcome.output]
    kept = [name for i, name in enumerate(model.outputs) if i in outputs]
    if outcome.symptom == Symptom.WRITE:
        kept = writes[-1:]
    if kept:
        problem.consider(partial(edit.prune, replace(model, outputs=tuple(kept))))


def no_lasting_writes(problem: Problem) -> None:
    """A wrong value may only happen to be written somewhere, and a write may have no part in the failure."""

    def without(model: Model, returns_values: bool) -> Model:
        writers = effects(model)
        nodes = tuple(edit.out_of_place(node) if node in writers else node for node in model.nodes)
        written = (name for node in writers for name in (node.name, *node.operands[1:]) if returns_values)
        outputs = (*model.outputs, *(name for name in written if name not in (*model.inputs, *model.constants)))
        return edit.prune(replace(model, nodes=tuple(map(_as_its_source, nodes)), outputs=outputs))

    def accept(outcome: Outcome) -> bool:
        is_wrong_value = outcome.verdict == Verdict.WRONG_RESULT and outcome.symptom == Symptom.VALUES
        return same_failure(problem.identity, outcome) or (is_a_write and is_wrong_value and outcome.excess > _CLEAR)

    is_a_write = problem.identity.symptom == Symptom.WRITE
    if effects(problem.model):
        problem.adopt(partial(without, problem.model, is_a_write), accept)


def _as_its_source(node: Node) -> Node:
    """`copy_` has no form that is out of place."""
    return replace(node, op="Tensor.expand_as", args=node.args[1::-1], kwargs={}) if node.family == "copy" else node


def plain_layout(problem: Problem) -> None:
    """For all inputs at once, else one at a time."""
    names = list(problem.model.inputs)
    if not problem.consider(partial(edit.with_plain_layout, problem.model, names)):
        for name in names:
            problem.consider(partial(edit.with_plain_layout, problem.model, [name]))


def fixed_sizes(problem: Problem) -> None:
    """Numbers in the place of what computes them: all at once, else one at a time."""
    names = [node.name for node in problem.model.nodes if type(problem.values[node.name]) in (int, float)]
    if names and not problem.consider(partial(_with_numbers, problem.model, problem.values, names)):
        for name in reversed(names):
            if name in problem.values:
                problem.consider(partial(_with_numbers, problem.model, problem.values, [name]))


def _with_numbers(model: Model, values: Values, names: Collection[str]) -> Model:
    def number(leaf: Any) -> Any:
        return values[leaf.name] if isinstance(leaf, Ref) and leaf.name in names else leaf

    nodes = [replace(n, args=map_leaves(n.args, number), kwargs=map_leaves(n.kwargs, number)) for n in model.nodes]
    return edit.prune(replace(model, nodes=tuple(nodes)))
