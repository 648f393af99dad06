"""Reductions of what surrounds the operators: the strides and overlaps of inputs, and arithmetic on sizes."""

from collections.abc import Collection
from dataclasses import replace
from functools import partial
from typing import Any

from mutfuzz.model import edit
from mutfuzz.model.graph import Model, Ref, Values, map_leaves
from mutfuzz.triage.reduce.problem import Problem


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
