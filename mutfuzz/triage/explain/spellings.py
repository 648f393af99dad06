"""Models that give the very same outputs as a failing one, with one call written in another way."""

import itertools
from collections.abc import Iterator
from functools import partial

import torch

from mutfuzz.dialects.any import dialect_of
from mutfuzz.model.edit import substitute
from mutfuzz.model.graph import Model, Node
from mutfuzz.model.values import tensors_in
from mutfuzz.triage.reduce.problem import Problem

_MOST_SPELLINGS = 3


def respelled(problem: Problem) -> Iterator[tuple[Node, str, Model]]:
    """A few of them, each with the call that was changed and the advice to change it."""
    return itertools.islice(_all(problem), _MOST_SPELLINGS)


def _all(problem: Problem) -> Iterator[tuple[Node, str, Model]]:
    model, dialect = problem.model, dialect_of(problem.model)
    expected = tensors_in([problem.values[name] for name in model.outputs])
    for node in (node for node in model.operators if not node.stand_in):
        by_position_first = sorted(dialect.spellings(node), key=lambda other: bool(other.kwargs))
        for other in by_position_first:
            if not (valid := problem.valid(partial(substitute, model, other))):
                continue
            actual = tensors_in([valid[1][name] for name in model.outputs])
            if len(actual) == len(expected) and all(map(_are_equal, actual, expected)):
                position = model.nodes.index(node)
                old, new = (dialect.listing(graph)[position].partition(" = ")[2] for graph in (model, valid[0]))
                yield node, f"Write `{new}` for `{old}`", valid[0]


def _are_equal(first: torch.Tensor, second: torch.Tensor) -> bool:
    return first.dtype == second.dtype and torch.equal(first, second)
