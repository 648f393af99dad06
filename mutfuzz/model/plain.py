"""Making sure that a node is data: its names and arguments end up in generated Python."""

import keyword

import torch

from mutfuzz.model.graph import Node, Ref, Symbol, leaves

SYMBOL_TYPES = (torch.dtype, torch.memory_format, torch.layout)


def is_name(text: object) -> bool:
    return isinstance(text, str) and text.isascii() and text.isidentifier() and not keyword.iskeyword(text)


def check_plain(node: Node, names: list[str]) -> None:
    """`names` are those of the node that are written without quotes."""
    for name in names:
        if not is_name(name) or name.startswith("__"):
            raise ValueError(f"{name!r} in node {node.name!r} is not a plain name")
    for leaf in leaves((node.args, node.kwargs)):
        if isinstance(leaf, Symbol):
            if not (is_name(leaf.name) and isinstance(vars(torch).get(leaf.name), SYMBOL_TYPES)):
                raise ValueError(f"{leaf!r} in node {node.name!r} is not a dtype or layout")
        elif not (leaf is None or leaf is ... or type(leaf) in (Ref, bool, int, float, str, bytes)):
            raise ValueError(f"node {node.name!r} has an argument of type {type(leaf).__name__}")
