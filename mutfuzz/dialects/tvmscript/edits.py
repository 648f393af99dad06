"""Edits that reach into the loops and calls of a model's nodes: other sizes, names and numbers."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from mutfuzz.dialects.tvmscript.relax import calls
from mutfuzz.dialects.tvmscript.tir import stages, tree
from mutfuzz.model import edit
from mutfuzz.model.graph import PICK, Model, Node

_NEAR, _LEAST_WITH_NEIGHBOURS = 3, 8  # a size such as n + 2 follows n, unless n is so small that it may be chance


def contents(node: Node) -> Any:
    return stages.stage_of(node) if node.op.startswith(stages.PREFIX) else calls.call_of(node)


def _rewritten(model: Model, change: Callable[[Node, Any], Any]) -> Model:
    def rewritten(node: Node) -> Node:
        changed = tree.rewritten(contents(node), lambda part: change(node, part))
        return calls.with_call(node, changed) if isinstance(changed, calls.Call) else stages.with_stage(node, changed)

    return replace(model, nodes=tuple(node if node.op == PICK else rewritten(node) for node in model.nodes))


def refit(model: Model) -> Model:
    """Where an input has a new size, put it wherever the old one stood. A run tells whether that was right."""
    tensors, sizes = model.inputs | model.constants, dict[float, int]()
    for node in model.operators:
        written_for = contents(node)
        kinds = written_for.operands if isinstance(written_for, calls.Call) else written_for.parameters
        for name, kind in zip(node.operands, kinds, strict=False):
            pairs = zip(kind.shape, tensors[name].shape, strict=False) if name in tensors else ()
            sizes |= {old.value: new for old, new in pairs if isinstance(old, tree.Const) and old.value != new}

    def resized(_: Node, part: Any) -> Any:
        if not (isinstance(part, tree.Const) and "int" in part.dtype):
            return part
        old = min(sizes, key=lambda size: abs(size - part.value))
        follows = old == part.value or (abs(old - part.value) <= _NEAR and old >= _LEAST_WITH_NEIGHBOURS)
        return replace(part, value=int(part.value - old + sizes[old])) if follows else part

    return _rewritten(model, resized) if sizes else model


def with_values(model: Model, change: edit.Change) -> Model:
    """Sizes count too, since one that is not plain is as telling as any other number."""

    def changed(value: Any) -> Any:
        return (
            tuple(map(changed, value)) if isinstance(value, tuple) else change(value) if type(value) is float else value
        )

    def with_numbers(_: Node, part: Any) -> Any:
        if isinstance(part, calls.Call):
            return replace(part, attributes=changed(part.attributes))
        return replace(part, value=change(part.value)) if isinstance(part, tree.Const) else part

    return edit.map_tensors(_rewritten(model, with_numbers), change)


def inner_names(trees: object) -> list[str]:
    """Those of kernels, blocks and buffers, which a schedule may go by."""
    names = []
    for part in tree.walk(trees):
        if isinstance(part, calls.Call) and part.kernel:
            names.append(part.kernel_name)
        elif isinstance(part, tree.Block | tree.Buffer):
            names.append(part.name)
    return names


def renamed(model: Model, value: edit.Rename, symbol: edit.Rename) -> Model:
    """A block is called after its node. Annotations keep only their numbers, since texts may be the user's."""
    blocks: set[str] = set()

    def change(node: Node, part: Any) -> Any:
        own = tree.identifier(value(node.name))
        match part:
            case tree.Block():
                return replace(part, name=tree.unique(own, blocks), annotations=_without_texts(part.annotations))
            case tree.For():
                return replace(part, annotations=_without_texts(part.annotations))
            case tree.Kernel():
                numbered = enumerate(tree.parts(part, tree.Buffer))
                part = tree.renamed(part, {buffer.name: f"{own}_{number}" for number, buffer in numbered})
                return replace(part, attributes=_without_texts(part.attributes))
            case calls.Call():
                return replace(part, kernel_name=f"{own}_kernel")
            case tree.Var() if tree.symbols_in(part) and part.name not in scalars:
                return replace(part, name=tree.identifier(symbol(part.name)))
        return part

    scalars = {b.name for b in tree.parts(tuple(map(contents, model.operators)), tree.Buffer) if b.is_scalar}
    return edit.renamed(_rewritten(model, change), value, symbol)


def _without_texts(settings: tree.Settings) -> tree.Settings:
    of_tvms = ("tirx.", "pragma_", "meta_schedule.", "software_pipeline", "op_pattern", "double_buffer")
    return tuple((key, value) for key, value in settings if key.startswith(of_tvms) and not isinstance(value, str))
