"""What is true of one operator in a graph, in words that a defect may depend on."""

from collections.abc import Iterator

from torch import Tensor

from mutfuzz import routes
from mutfuzz.model.finding import ANY_FRONTEND
from mutfuzz.model.graph import Model, Node, Ref, Values, leaves
from mutfuzz.model.kinds import EMPTY, MIXED, NEGATIVE, NOT_FINITE, SELECTORS
from mutfuzz.model.literals import dtype_name
from mutfuzz.triage.reduce.problem import is_large


def operator_key(node: Node, frontend: str) -> str:
    """Its spelling counts only if the importer sees that."""
    is_seen = frontend != ANY_FRONTEND and node.op.startswith(routes.BY_NAME[frontend].sees)
    return node.op if is_seen else node.family


def value_traits(node: Node, values: Values) -> set[str]:
    x = values[node.operands[0]] if node.operands else None
    if not isinstance(x, Tensor):
        return set()
    return ({dtype_name(x)} - {"float32"}) | ({"large"} if is_large(x) else set())


def selectors(node: Node) -> set[str]:
    return {f"{key}={node.kwargs[key]}" for key in SELECTORS if key in node.kwargs}


def traits(node: Node, values: Values) -> set[str]:
    """The facts that reduction can take away, and that may therefore set one finding apart from another."""
    found = {*node.kwargs, *(selectors(node) or {"mode=default"}), *value_traits(node, values)}
    if any(type(leaf) is int and leaf < 0 for leaf in leaves((node.args, node.kwargs))):
        found.add(NEGATIVE)
    if node.in_place:
        found.add("inplace")
    return found


def facts(model: Model, node: Node, values: Values) -> frozenset[str]:
    found = traits(node, values) | {f"spelled {node.op}"}
    for key, value in (*enumerate(node.args), *node.kwargs.items()):
        if not (str(key).startswith("_") and isinstance(value, str)):  # a dialect's own text, such as a kernel's loops
            found.update(f"{key} {word}" for word in _about_argument(model, value))
    operands = [values[name] for name in node.operands if isinstance(values[name], Tensor)]
    others = [name for other in model.nodes if other is not node for name in other.operands]
    circumstances = {
        f"rank {operands[0].dim() if operands else None}": True,
        EMPTY: any(not x.numel() for x in operands),
        NOT_FINITE: any(x.is_floating_point() and not x.isfinite().all() for x in operands),
        MIXED: len({x.dtype for x in operands}) > 1,
        "mixed shapes": len({x.shape for x in operands}) > 1,
        "keeps its shape": bool(operands) and getattr(values[node.name], "shape", None) == operands[0].shape,
        "is read": node.name in others,
        "shares its operand": bool(node.operands) and node.operands[0] in (*others, *model.outputs),
    }
    return frozenset(found | {name for name, holds in circumstances.items() if holds})


def _about_argument(model: Model, value: object) -> Iterator[str]:
    items = list(value) if isinstance(value, tuple | list) else [value]
    if isinstance(value, tuple | list):
        yield "is even" if all(item == items[0] for item in items) else "is uneven"
    for item in items:
        if isinstance(item, Ref):
            yield "has a constant" if item.name in model.constants else "has a tensor"
        elif isinstance(item, str | bool) or item is None:
            yield f"has {item!r}"
        else:
            yield f"has {type(item).__name__}"
