"""The conditions that tell apart the mistakes of one function, and so go into an id. Each is measured by a test.

One thing is changed at a time. Where the changed model fails too, in whatever way, the search goes on from there. So
a mistake has the same conditions whether it was first seen as an error or as a wrong result. `trigger` measures
more, for a reader, and only for a finding that is new.
"""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import torch

from mutfuzz import routes
from mutfuzz.dialects.any import dialect_of
from mutfuzz.dialects.sizes import with_room
from mutfuzz.model import edit
from mutfuzz.model.config import Config
from mutfuzz.model.evidence import Aspect, Condition
from mutfuzz.model.graph import Model, Node
from mutfuzz.model.kinds import GEOMETRY, MIXED, NEGATIVE, SELECTORS
from mutfuzz.model.literals import dtype_name
from mutfuzz.model.values import tensors_in
from mutfuzz.model.verdict import Hint, Outcome, Symptom, Verdict
from mutfuzz.triage.explain.spellings import respelled
from mutfuzz.triage.explain.trigger.data import converted, has_negative_integers, near_zero, not_negative
from mutfuzz.triage.explain.trigger.shapes import not_empty
from mutfuzz.triage.reduce.problem import Problem, has_large_inputs
from mutfuzz.triage.reduce.variants import Variant, variants

_MOST_TESTS = 24


@dataclass(frozen=True)
class _Removal:
    """One way to take a condition away from a failing case."""

    condition: Condition
    text: str  # such as "in float32", which tells it from every other removal
    apply: Callable[[Model], Model]
    config: Config


def conditions(problem: Problem) -> list[Condition]:
    if problem.outcome.verdict == Verdict.TIMEOUT:  # each test that fails would take minutes
        return []
    found: list[Condition] = []
    tried: set[str] = set()
    while len(tried) < _MOST_TESTS and (removal := _next_removal(problem, tried, found)):
        tried.add(removal.text)
        valid = problem.valid(partial(removal.apply, problem.model))
        valid = valid or problem.valid(partial(_on_larger_inputs, problem.model, removal))
        if valid is None:
            continue
        outcome = problem.worst_outcome(valid[0], removal.config)
        if _may_be_one_mistake(problem.outcome, outcome):
            problem = problem.with_case(valid[0], removal.config, outcome)
        else:
            found.append(removal.condition)
    has_arguments = any(condition.aspect == Aspect.ARGUMENT for condition in found)
    return [*found, *(_spelling(problem) if has_arguments else ())]


def _next_removal(problem: Problem, tried: set[str], found: list[Condition]) -> _Removal | None:
    open_ones = (each for each in _removals(problem) if each.text not in tried and each.condition not in found)
    return next(open_ones, None)


def _on_larger_inputs(model: Model, removal: _Removal) -> Model:
    """Reduction may have left so few values that a window does not fit without its padding."""
    return removal.apply(with_room(model))


def _may_be_one_mistake(first: Outcome, other: Outcome) -> bool:
    """A wrong graph may trip any later check, or none. But a line that raises by itself does so in one way only."""
    return other.verdict.is_finding and (Hint.OWN_LINE not in first.hints or other.failure == first.failure)


def _removals(problem: Problem) -> Iterator[_Removal]:
    model, config = problem.model, problem.config
    for node in model.operators:
        for variant in itertools.chain(variants(model, node, problem.values), _without_selectors(node)):
            if name := _name_of(variant, node):
                condition = Condition(aspect=Aspect.ARGUMENT, name=name)
                yield _Removal(condition, f"{variant.text} in {node.name}", variant.of, config)
    yield from _of_dtypes(problem)
    yield from _of_values(problem)
    yield from _of_shapes(problem)
    if config.dynamic:
        condition = Condition(aspect=Aspect.SYMBOLIC, name="symbolic sizes")
        yield _Removal(condition, "with static shapes", lambda same: same, config.but(dynamic=False))


def _name_of(variant: Variant, node: Node) -> str:
    """`padding="same"` chooses an algorithm, where `padding=1` only gives an amount."""
    is_named_geometry = variant.trait in GEOMETRY and isinstance(node.kwargs.get(variant.trait), str)
    return f"{variant.trait} by name" if is_named_geometry else variant.trait or variant.part


def _without_selectors(node: Node) -> Iterator[Variant]:
    """Reduction leaves these alone, since another value would test another algorithm."""
    for key in SELECTORS & node.kwargs.keys():
        rest = {other: value for other, value in node.kwargs.items() if other != key}
        yield Variant(replace(node, kwargs=rest), f"{key}={node.kwargs[key]}", f"without `{key}`")


def _of_dtypes(problem: Problem) -> Iterator[_Removal]:
    """Indices cannot be floats, so the reference rejects that change of theirs."""
    model, config = problem.model, problem.config
    elementwise = (node for node in model.operators if node.family in dialect_of(model).elementwise)
    operands = (tensors_in([problem.values[name] for name in node.operands]) for node in elementwise)
    is_mixed = any(len({x.dtype for x in tensors}) > 1 for tensors in operands)
    for dtype, name in {x.dtype: dtype_name(x) for x in model.tensors() if x.dtype != torch.float32}.items():
        condition = Condition(aspect=Aspect.DTYPE, name=MIXED if is_mixed else name)
        is_narrow_integer = not dtype.is_floating_point and dtype != torch.int64  # its operator may take no floats
        for new in (torch.float32, torch.int64) if is_narrow_integer else (torch.float32,):
            yield _Removal(condition, f"with {new} for {dtype}", partial(converted, old=dtype, new=new), config)


def _of_values(problem: Problem) -> Iterator[_Removal]:
    model, config = problem.model, problem.config
    is_float32 = all(x.dtype == torch.float32 for x in model.inputs.values() if x.is_floating_point())
    if has_large_inputs(model) and problem.outcome.symptom == Symptom.VALUES and is_float32:
        condition = Condition(aspect=Aspect.VALUES, name="large values")
        yield _Removal(condition, "with inputs near zero", near_zero, config)
    if any(map(has_negative_integers, model.tensors())):
        condition = Condition(aspect=Aspect.VALUES, name=NEGATIVE)
        yield _Removal(condition, "with no negative integer", partial(edit.map_tensors, change=not_negative), config)


def _of_shapes(problem: Problem) -> Iterator[_Removal]:
    """Converters and kernels have branches of their own for tensors without elements and without axes."""
    model, config = problem.model, problem.config
    if any(not x.numel() for x in model.inputs.values()):
        condition = Condition(aspect=Aspect.SHAPE, name="empty tensor")
        yield _Removal(condition, "with no size of 0", partial(edit.map_tensors, change=not_empty), config)
    if any(not x.dim() for x in model.inputs.values()):
        vectors = {name: torch.atleast_1d(x) for name, x in model.inputs.items()}
        condition = Condition(aspect=Aspect.SHAPE, name="scalar")
        yield _Removal(condition, "with a vector for a scalar", partial(edit.with_inputs, inputs=vectors), config)


def _spelling(problem: Problem) -> Iterator[Condition]:
    """Whether the same call succeeds if it is written in another way, for an importer that sees how it is written."""
    if routes.BY_NAME[problem.config.frontend].keeps_spelling:
        for node, _, model in respelled(problem):
            if problem.glance(model, problem.config).verdict == Verdict.PASS:
                yield Condition(aspect=Aspect.SPELLING, name="a layer's argument" if node.is_layer else "a keyword")
                return
