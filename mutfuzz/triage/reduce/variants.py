"""Models that differ from a given one in one argument. Reduction adopts those that fail; the rest explain it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from mutfuzz.dialects.torch.catalog import SELECTORS
from mutfuzz.dialects.torch.fit import refit
from mutfuzz.dialects.torch.render import literal
from mutfuzz.model.edit import out_of_place, substitute
from mutfuzz.model.graph import Model, Node, Ref, Values, leaves, map_leaves

NEGATIVE = "negative"


@dataclass(frozen=True)
class Variant:
    node: Node
    trait: str  # what it lacks
    text: str  # as in "passes without `divisor_override`"

    def of(self, model: Model) -> Model:
        return refit(substitute(model, self.node), {self.node.name})


def variants(node: Node, values: Values) -> Iterator[Variant]:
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
    if node.op == "operator.getitem":
        yield from _subscripts(node)
    elif node.op.startswith("onnx.") and len(node.args) > 1:
        yield Variant(replace(node, args=node.args[:-1]), "", "without its last input")
    for i, arg in enumerate(node.args):
        if isinstance(arg, list) and len(arg) > 1 and isinstance(arg[0], Ref):
            for shorter in (arg[:-1], arg[1:]):
                args = (*node.args[:i], shorter, *node.args[i + 1 :])
                yield Variant(replace(node, args=args), "", "with one tensor fewer")


def _swap(old: int, new: int, leaf: Any) -> Any:
    return new if type(leaf) is int and leaf == old else leaf


def _subscripts(node: Node) -> Iterator[Variant]:
    items = node.args[1] if isinstance(node.args[1], tuple) else (node.args[1],)
    for i, item in enumerate(items):
        simpler: list[tuple[Any, ...]] = [(), (slice(None),)]
        if isinstance(item, slice):
            a, b, c = item.start, item.stop, item.step
            simpler += [(slice(None, b, c),), (slice(a, None, c),), (slice(a, b),)]
        for new in simpler:
            if new != (item,) and (index := (*items[:i], *new, *items[i + 1 :])):
                yield Variant(replace(node, args=(node.args[0], index)), "", f"without the index {literal(item)}")
