"""Changes to one argument of one operator."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import torch

from mutfuzz import routes
from mutfuzz.dialects.any import dialect_of, refit, runs
from mutfuzz.dialects.sizes import with_room
from mutfuzz.model.edit import out_of_place, prune, substitute
from mutfuzz.model.graph import Model, Node, Ref, leaves, map_leaves
from mutfuzz.model.kinds import NEGATIVE
from mutfuzz.model.text import literal
from mutfuzz.support.errors import Rejected, rejecting
from mutfuzz.support.log import dropping
from mutfuzz.triage.explain.trigger.change import About, Case, Change
from mutfuzz.triage.explain.trigger.shapes import ONE

Key = int | str  # an argument's position or keyword
_FITTED = ("in_channels", "out_channels", "in_features", "out_features", "num_features", "num_channels")


def _with_node(model: Model, node: Node) -> Model:
    return prune(refit(substitute(model, node), {node.name}))


def _with_argument(node: Node, key: Key, value: Any) -> Node:
    if isinstance(key, str):
        return replace(node, kwargs=node.kwargs | {key: value})
    return replace(node, args=(*node.args[:key], value, *node.args[key + 1 :]))


def chosen_keywords(node: Node) -> list[str]:
    """Those that a user chooses. The others follow from the input, or are the dialect's own notes."""
    return [key for key in node.kwargs if key not in _FITTED and not key.startswith("_")]


def _arguments(node: Node) -> Iterator[tuple[Key, Any]]:
    yield from enumerate(node.args)
    yield from ((key, node.kwargs[key]) for key in chosen_keywords(node))


def _change(node: Node, key: Key, text: str, condition: str, changed: Node, *traits: str) -> Change:
    edit = partial(_with_node, node=changed)
    own = (key,) if isinstance(key, str) else ()
    return Change(f"{node.name} {key}", text, condition, edit, traits=frozenset((*own, *traits)))


def toward_the_usual(case: Case) -> Iterator[Change]:
    for node in case.operators:
        for key, value in _arguments(node):
            yield from _of_odd_values(case, node, key, value)
            yield from _without(case, node, key, value)
        if node.in_place and "inplace" not in node.kwargs:
            yield _change(node, "inplace", f"with `{node.label}` out of place", "it works in place", out_of_place(node))
        for call in dialect_of(case.model).simpler_calls(node):
            if len(call.node.args) == len(node.args):  # a shorter call has been tried
                condition = f"it has {call.text.removeprefix('without ')}"
                edit = partial(_with_node, node=call.node)
                yield Change(f"{node.name} {call.part}", call.text, condition, edit, about=About.PLACE)
        yield from _of_spelling(case, node)


def _of_odd_values(case: Case, node: Node, key: Key, value: Any) -> Iterator[Change]:
    name, items = case.argument(node, key), list(leaves(value))

    def with_value(new: Any, condition: str, *traits: str) -> Change:
        text = f"with {literal(new)} for {name}"
        return _change(node, key, text, f"{name} {condition}", _with_argument(node, key, new), *traits)

    if any(isinstance(item, Ref) for item in items):
        return
    if any(type(item) in (int, float) and item < 0 for item in items):
        rank = getattr(case.values[node.operands[0]], "ndim", 0) if node.operands else 0
        is_integer = any(type(item) is int and item < 0 for item in items)
        for shift in (rank, rank + 1, None) if is_integer else (None,):
            positive = map_leaves(value, partial(_not_negative, shift=shift))
            yield with_value(positive, "is negative", *([NEGATIVE] if is_integer else []))
    numbers = [item for item in items if type(item) in (int, float)]
    if isinstance(value, tuple | list) and numbers and len(items) == len(value):
        if None in value:
            yield with_value(type(value)(numbers[0] if item is None else item for item in value), "holds None")
        elif len(set(numbers)) > 1 and isinstance(key, str):
            yield with_value(type(value)([max(numbers)] * len(value)), "has unequal entries", f"{key} is uneven")


def _not_negative(item: Any, shift: int | None) -> Any:
    """With a `shift` of the rank, a negative axis stays the same axis."""
    if type(item) not in (int, float) or item >= 0:
        return item
    return item + shift if shift and type(item) is int and item + shift >= 0 else -item


def _without(case: Case, node: Node, key: Key, value: Any) -> Iterator[Change]:
    name = case.argument(node, key)
    condition = f"{name} is {literal(value)}" if isinstance(value, bool | str) else f"{name} is given"
    if isinstance(key, str):
        rest = {other: kept for other, kept in node.kwargs.items() if other != key}
        yield _change(node, key, f"without {name}", condition, replace(node, kwargs=rest))
    elif key and key == len(node.args) - 1 and value is not None:
        yield _change(node, key, f"without {name}", condition, replace(node, args=node.args[:-1]))
    if type(value) in (int, float) and key in (0, 1) and node.family in dialect_of(case.model).elementwise:
        like = case.values[node.operands[0]]
        edit = partial(_with_a_tensor, node=node, position=key, like=like)
        is_another_kind = isinstance(value, float) and not torch.as_tensor(like).is_floating_point()
        condition = f"an operand is a Python {'float' if is_another_kind else 'number'}"
        yield Change(f"{node.name} {key}", f"with a tensor for {value}", condition, edit)


def on_larger_inputs(case: Case) -> Iterator[Change]:
    """Reduction may have left so few values that an operator does not run without one of its arguments."""
    for node in case.operators:
        for key, value in _arguments(node):
            for change in _without(case, node, key, value):
                if not _is_valid(case.model, change):
                    text, edit = f"{change.text}, on larger inputs", partial(_with_room, edit=change.edit)
                    yield replace(change, text=text, edit=edit, unless=frozenset({ONE}))


def _with_room(model: Model, edit: Callable[[Model], Model]) -> Model:
    return edit(with_room(model))


def _is_valid(model: Model, change: Change) -> bool:
    with dropping("the reference rejects the change", Rejected), rejecting():
        return runs(change.edit(model))
    return False


def _with_a_tensor(model: Model, node: Node, position: int, like: torch.Tensor) -> Model:
    name, number = model.fresh_name("number"), node.args[position]
    tensor = torch.full_like(like, number, dtype=torch.result_type(like, number))
    return _with_node(replace(model, inputs=model.inputs | {name: tensor}), _with_argument(node, position, Ref(name)))


def _of_spelling(case: Case, node: Node) -> Iterator[Change]:
    if not routes.BY_NAME[case.config.frontend].keeps_spelling:
        return
    for other in sorted(dialect_of(case.model).spellings(node), key=lambda other: other.op != node.op)[:2]:
        if other.op == node.op:
            keywords = [key for key in node.kwargs if key not in other.kwargs]
            subject = f"{case.argument(node, keywords[0])} is" if len(keywords) == 1 else "arguments are"
            text, condition = "with its arguments passed by position", f"{subject} passed by keyword"
        else:
            text, condition = f"as `{other.op}`", f"it is called as `{node.op}`"
        yield Change(f"{node.name} spelling", text, condition, partial(_with_node, node=other))


def other_values(case: Case) -> Iterator[Change]:
    """Another value for each argument that cannot be left out."""
    for node in case.operators:
        for key, value in _arguments(node):
            name = case.argument(node, key)
            for new in _near(value):
                condition = f"{name} is {literal(value)} rather than {literal(new)}"
                yield _change(node, key, f"with {literal(new)} for {name}", condition, _with_argument(node, key, new))


def _near(value: Any) -> list[Any]:
    if isinstance(value, bool):
        return [not value]
    if type(value) in (int, float):
        return [value + 1, type(value)(1 if value != 1 else 0)]
    if isinstance(value, tuple | list) and value and all(type(item) is int for item in value):
        return [type(value)(item + 1 for item in value)]
    return []
