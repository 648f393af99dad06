"""Models that differ from a given one in one argument. Reduction adopts those that fail; the rest explain it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from mutfuzz.dialects.any import dialect_of, refit
from mutfuzz.model.edit import out_of_place, substitute
from mutfuzz.model.graph import Model, Node, Ref, Values, leaves, map_leaves
from mutfuzz.model.kinds import NEGATIVE, SELECTORS


@dataclass(frozen=True)
class Variant:
    node: Node
    trait: str  # the argument that it lacks, if that is one by which a defect can be masked
    text: str  # as in "passes without `divisor_override`"
    part: str = ""  # what else it lacks

    def of(self, model: Model) -> Model:
        return refit(substitute(model, self.node), {self.node.name})


def variants(model: Model, node: Node, values: Values) -> Iterator[Variant]:
    for key in node.kwargs:
        if key not in SELECTORS and not key.startswith("_"):
            rest = {other: value for other, value in node.kwargs.items() if other != key}
            yield Variant(replace(node, kwargs=rest), key, f"without `{key}`")
    if node.in_place and "inplace" not in node.kwargs:
        yield Variant(out_of_place(node), "inplace", "out of place")
    rank = getattr(values[node.operands[0]], "ndim", 0) if node.operands else 0
    arguments = (node.args, node.kwargs)
    for old in dict.fromkeys(leaf for leaf in leaves(arguments) if type(leaf) is int and leaf < 0):
        for new in dict.fromkeys(n for n in (old + rank, old + rank + 1, -old, 0) if n >= 0):
            args, kwargs = map_leaves(arguments, partial(_swap, old, new))
            yield Variant(replace(node, args=args, kwargs=kwargs), NEGATIVE, f"with {new} for {old}")
    yield from (Variant(call.node, "", call.text, call.part) for call in dialect_of(model).simpler_calls(node))
    for i, arg in enumerate(node.args):
        if isinstance(arg, list) and len(arg) > 1 and isinstance(arg[0], Ref):
            for shorter in (arg[:-1], arg[1:]):
                args = (*node.args[:i], shorter, *node.args[i + 1 :])
                yield Variant(replace(node, args=args), "", "with one tensor fewer")


def _swap(old: int, new: int, leaf: Any) -> Any:
    return new if type(leaf) is int and leaf == old else leaf
