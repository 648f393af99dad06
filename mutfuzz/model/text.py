"""Arguments and nodes as text."""

import math
from typing import Any

from mutfuzz.model.graph import Branch, Node, Ref


def literal(value: Any, names: dict[str, str] | None = None) -> str:
    """An argument as a Python expression. Text is always quoted."""
    if isinstance(value, Ref) and names is not None:
        return names[value.name]
    if isinstance(value, tuple | list):
        items = [literal(item, names) for item in value]
        return f"[{', '.join(items)}]" if isinstance(value, list) else tuple_source(items)
    if isinstance(value, slice):
        return f"slice{literal((value.start, value.stop, value.step), names)}"
    if isinstance(value, float) and not math.isfinite(value):
        return f"float('{value}')"
    return "..." if value is ... else value.name if isinstance(value, Ref) else repr(value)


def describe(node: Node) -> str:
    """A node for people: `AvgPool2d(kernel_size=2, divisor_override=3)`."""
    plain = [literal(value) for value in node.args if not isinstance(value, Ref | Branch)]
    plain += [f"{k}={literal(v)}" for k, v in node.kwargs.items() if not k.startswith("_") and type(v) is not bytes]
    return f"{node.label}({', '.join(plain)})"


def tuple_source(items: list[str]) -> str:
    return f"({items[0]},)" if len(items) == 1 else f"({', '.join(items)})"
