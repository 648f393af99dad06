"""A change of settings or spelling with which a failing model passes."""

import itertools
from collections.abc import Iterator
from functools import partial

import torch

from mutfuzz.backends import alternatives, choice
from mutfuzz.dialects.any import dialect_of
from mutfuzz.model.edit import substitute
from mutfuzz.model.evidence import Blame
from mutfuzz.model.graph import Model
from mutfuzz.model.values import tensors_in
from mutfuzz.model.verdict import Verdict
from mutfuzz.triage.reduce.problem import Problem

_MOST_SPELLINGS = 3
_MOST_BRIEF_TESTS = 1


def workaround(problem: Problem, blame: Blame, *, is_brief: bool = False) -> str | None:
    """A brief search looks among the tests that have been run, and adds one at most."""
    if problem.outcome.verdict == Verdict.TIMEOUT or problem.attempts > 1:  # slow to test, or a pass proves nothing
        return None
    model, config, prober = problem.model, problem.config, problem.prober
    candidates = [
        *((text, model, other) for text, other in alternatives.with_less(config, blame.culprit)),
        *((text, other, config) for text, other in itertools.islice(_respelled(problem), _MOST_SPELLINGS)),
        *((text, model, other) for text, other in alternatives.elsewhere(config, problem.routes)),
    ]
    if is_brief:
        known = [candidate for candidate in candidates if prober.has_tested(*candidate[1:])]
        fresh = [candidate for candidate in candidates if candidate not in known][:_MOST_BRIEF_TESTS]
        is_smaller_change = bool(fresh) and fresh[0][1] is model and fresh[0][2].route == config.route
        candidates = [*fresh, *known] if is_smaller_change else [*known, *fresh]
    for text, graph, other in candidates:
        ways = [other] if is_brief else [other, choice.as_users_do(other)]
        if all(prober.test(graph, way).verdict == Verdict.PASS for way in ways):
            return text
    return None


def _respelled(problem: Problem) -> Iterator[tuple[str, Model]]:
    """Models that give the very same outputs, with one call written in another way."""
    model, dialect = problem.model, dialect_of(problem.model)
    expected = tensors_in([problem.values[name] for name in model.outputs])
    for node in (node for node in model.operators if not node.stand_in):
        for other in dialect.spellings(node):
            if not (valid := problem.valid(partial(substitute, model, other))):
                continue
            actual = tensors_in([valid[1][name] for name in model.outputs])
            if len(actual) == len(expected) and all(map(_are_equal, actual, expected)):
                position = model.nodes.index(node)
                old, new = (dialect.listing(graph)[position].partition(" = ")[2] for graph in (model, valid[0]))
                yield f"Write `{new}` for `{old}`", valid[0]


def _are_equal(first: torch.Tensor, second: torch.Tensor) -> bool:
    return first.dtype == second.dtype and torch.equal(first, second)
