"""The allow-list of operators, and what PyTorch knows about each."""

import builtins
import functools
import importlib
import inspect
import math
import operator
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch
import torch.nn.functional as F
from torch import nn

from mutfuzz.dialects.torch.branches import COND, nodes_within
from mutfuzz.dialects.torch.catalog import SPECS
from mutfuzz.model.graph import PICK, Branch, Node
from mutfuzz.model.plain import check_plain, is_name

INFIX = {
    "add": "+",
    "sub": "-",
    "mul": "*",
    "truediv": "/",
    "floordiv": "//",
    "mod": "%",
    "pow": "**",
    "matmul": "@",
    "and_": "&",
    "or_": "|",
    "xor": "^",
    "lshift": "<<",
    "rshift": ">>",
    "eq": "==",
    "ne": "!=",
    "lt": "<",
    "le": "<=",
    "gt": ">",
    "ge": ">=",
}
PREFIX = {"neg": "-", "invert": "~"}
NAMESPACES: dict[str, Any] = {"nn": nn, "F": F, "torch": torch, "Tensor": torch.Tensor, "operator": operator}
NAMESPACES |= {"builtins": builtins, "math": math}
# What Python code does to the sizes of tensors, besides the operators above.
ON_NUMBERS = (
    *(f"builtins.{name}" for name in ("abs", "float", "int", "max", "min", "round")),
    *(f"math.{name}" for name in ("ceil", "floor", "log2", "sqrt", "trunc")),
)

# Of ATen's operators, those that reach files, the terminal or raw storage.
_UNSAFE = {"from_file", "_print", "set_", "set", "set_data", "resize_", "_resize_output_", "_reshape_alias"}
VISION = tuple(f"torchvision.{name}.default" for name in ("nms", "roi_align", "roi_pool", "deform_conv2d"))
_RECURRENT = ("nn.RNN", "nn.GRU", "nn.LSTM")


@functools.cache
def _aten_names() -> frozenset[str]:
    names = (n[6:].split(".")[0] for n in torch._C._dispatch_get_all_op_names() if n.startswith("aten::"))
    return frozenset(names) - _UNSAFE


@functools.cache
def resolve(op: str) -> Callable[..., Any]:
    """The callable behind an allowed name. Any other name is a ValueError."""
    space, *path = op.split(".")
    found: Any = None
    if all(is_name(part) for part in path):
        if space == "aten" and len(path) == 2 and path[0] in _aten_names():
            packet = getattr(torch.ops.aten, path[0])
            found = getattr(packet, path[1]) if path[1] in packet.overloads() else None
        elif op in VISION:
            importlib.import_module("torchvision")
            found = getattr(torch.ops.torchvision, path[0]).default
        elif op in ON_NUMBERS:
            found = getattr(NAMESPACES[space], path[0])
        elif len(path) == 1 and (op in SPECS or (space in ("F", "torch", "Tensor") and path[0] in _aten_names())):
            found = getattr(NAMESPACES[space], path[0], None)
    if not callable(found):
        raise ValueError(f"operator {op!r} is not on the allow-list")
    return found  # type: ignore[no-any-return]


def validate(node: Node) -> None:
    """Refuse a node that could be anything but one call of an allowed operator on plain data."""
    if node.op == COND:
        for inner in nodes_within(node):
            validate(inner)
        node = replace(node, args=tuple(argument for argument in node.args if not isinstance(argument, Branch)))
    elif node.op != PICK:
        resolve(node.op)
    check_plain(node, [*node.kwargs, *(part for key in node.state for part in key.split("."))])


@functools.cache
def defaults(op: str) -> dict[str, Any]:
    """Parameters in order with their defaults, `Parameter.empty` for required ones; none if unknown."""
    if op in (PICK, COND) or op in ON_NUMBERS or op.startswith("operator."):
        return {}
    target: Any = resolve(op)
    if op.startswith("aten."):
        arguments = target._schema.arguments
        return {a.name: a.default_value if a.has_default_value() else inspect.Parameter.empty for a in arguments}
    try:
        parameters = inspect.signature(nn.RNNBase if op in _RECURRENT else target).parameters.values()
    except (TypeError, ValueError):
        return {}
    found = {p.name: p.default for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)}
    if op in _RECURRENT:
        del found["mode"]
        if op != "nn.LSTM":
            del found["proj_size"]
        if op == "nn.RNN":
            found["nonlinearity"] = "tanh"
    if op.startswith("nn."):
        return {k: v for k, v in found.items() if k not in ("device", "dtype") and not k.startswith("_")}
    return found


def argument_names(node: Node) -> list[str]:
    """A built-in function has no signature, so ATen's first schema with enough arguments stands in for it."""
    names = list(defaults(node.op))
    if not names and (packet := getattr(torch.ops.aten, node.label, None)):
        schemas = (
            [each.name for each in schema.arguments if not each.kwarg_only] for schema in packet._schemas.values()
        )
        names = next((names for names in schemas if len(names) >= len(node.args)), [])
    return ["input" if name == "self" else name for name in names]


def without_defaults(op: str, kwargs: dict[str, Any]) -> dict[str, Any]:
    """Drop the arguments that say nothing: `stride=(1, 1)` where the default is 1, for one."""
    known = defaults(op)

    def is_default(key: str, value: Any) -> bool:
        default = known.get(key, inspect.Parameter.empty)
        if isinstance(value, tuple | list) and value and type(default) is int and key not in ("dim", "dims"):
            return all(item == default for item in value)
        return bool(value == default)

    return {key: value for key, value in kwargs.items() if not is_default(key, value)}
