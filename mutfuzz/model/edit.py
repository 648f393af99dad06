"""Edits to a graph that mutation and reduction share. None changes its argument."""

import hashlib
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from mutfuzz.model.graph import PICK, Branch, Model, Node, Ref, Values, map_leaves
from mutfuzz.model.literals import to_array
from mutfuzz.model.memory import layouts, like
from mutfuzz.model.writes import effects, roots
from mutfuzz.support.errors import Rejected

Rename = Callable[[str], str]  # gives the same new name for the same old one
Change = Callable[[Any], Any]  # gives a tensor for a tensor, a number for a number and a text for a text


def prune(model: Model) -> Model:
    """Drop what no caller could see. An in-place operator stays as long as the memory that it writes is read."""
    live, root = {*model.outputs, *(node.name for node in effects(model))}, roots(model)
    before = -1
    while before != len(live):
        before = len(live)
        for node in reversed(model.nodes):
            if node.name in live or (node.in_place and root[node.name] in live):
                live.update([node.name, *node.operands])
    return replace(
        model,
        inputs={name: tensor for name, tensor in model.inputs.items() if name in live},
        constants={name: tensor for name, tensor in model.constants.items() if name in live},
        nodes=tuple(node for node in model.nodes if node.name in live),
        outputs=tuple(dict.fromkeys(model.outputs)),
    )


def consumers(model: Model) -> dict[str, list[Node]]:
    found: dict[str, list[Node]] = {name: [] for name in (*model.inputs, *model.constants)}
    for node in model.nodes:
        found[node.name] = []
        for name in dict.fromkeys(node.operands):
            found[name].append(node)
    return found


def downstream(model: Model, sources: Iterable[str]) -> set[str]:
    """`sources`, and every node that depends on one of them."""
    reached = set(sources)
    for node in model.nodes:
        if not reached.isdisjoint(node.operands):
            reached.add(node.name)
    return reached


def window(model: Model, names: Collection[str], values: Values, expose: bool, static: Collection[str]) -> Model:
    """The named operators alone, fed with the real values that reached them.

    The outputs are the results that nothing in the window reads; with `expose`, also those that were
    read outside it. Values that are `static` become constants, even if they depend on an input.
    """
    wanted, kept = set(names), set[str]()
    for node in reversed(model.nodes):  # no input can hold a sequence, so what makes one stays with its readers
        if node.name in wanted and (node.op != PICK or not isinstance(values[node.name], Tensor)):
            wanted.update(name for name in node.operands if not isinstance(values[name], Tensor))
    for node in model.nodes:
        if node.operands[0] in kept if node.op == PICK else node.name in wanted:
            kept.add(node.name)
    varying, readers, lasting = downstream(model, model.inputs), consumers(model), effects(model)
    inputs: Values = {}
    constants: Values = {}
    nodes, outputs, writes = [], list[str](), list[str]()
    for node in model.nodes:
        if node.name not in kept:
            continue
        for name in node.operands:
            if name not in kept:
                value = values[name] if name in model.inputs else _plain(values[name])
                (inputs if name in varying and name not in static else constants)[name] = value
        would_write_outside = node.in_place and node.operands[0] not in kept and node not in lasting
        nodes.append(out_of_place(node) if would_write_outside else node)
        inside = [reader.name in kept for reader in readers[node.name]]
        leaves_window = node.name in model.outputs or not all(inside)
        is_only_a_write = node in lasting and not leaves_window
        if isinstance(values[node.name], Tensor) and (not any(inside) or (expose and leaves_window)):
            (writes if is_only_a_write else outputs).append(node.name)
    if not inputs and constants:  # a model needs an input
        first = next(iter(constants))
        inputs[first] = constants.pop(first)
    results = tuple(outputs or writes[-1:])
    return prune(replace(model, inputs=inputs, constants=constants, nodes=tuple(nodes), outputs=results))


def _plain(tensor: Tensor) -> Tensor:
    return tensor.clone(memory_format=torch.contiguous_format)


def with_inputs(model: Model, inputs: dict[str, Tensor]) -> Model:
    """New values for its inputs, which keep their strides and overlaps unless they grow."""
    placed = like([inputs[name] for name in model.inputs], list(model.inputs.values()))
    return replace(model, inputs=dict(zip(model.inputs, placed, strict=True)))


def with_plain_layout(model: Model, names: Collection[str]) -> Model:
    return replace(model, inputs={name: _plain(x) if name in names else x for name, x in model.inputs.items()})


def out_of_place(node: Node) -> Node:
    kwargs = {key: value for key, value in node.kwargs.items() if key != "inplace"}
    plain = node.label.replace("__i", "__") if node.label.endswith("__") else node.label.removesuffix("_")
    return replace(node, op=node.op.replace(node.label, plain), kwargs=kwargs)


def substitute(model: Model, node: Node) -> Model:
    """Put `node` in the place of the one that has its name."""
    return replace(model, nodes=tuple(node if old.name == node.name else old for old in model.nodes))


def bypass(model: Model, name: str, source: str) -> Model:
    """Remove a node, and let its readers read `source`."""
    nodes = tuple(node.rewired({name: source}) for node in model.nodes if node.name != name)
    return prune(replace(model, nodes=nodes, outputs=tuple(source if n == name else n for n in model.outputs)))


def renamed(model: Model, value: Rename, symbol: Rename) -> Model:
    """With new names for its values, also those in branches, and for its symbolic axes."""

    def renamed_argument(leaf: Any) -> Any:
        if isinstance(leaf, Branch):
            nodes = tuple(map(renamed_node, leaf.nodes))
            return Branch(tuple(map(value, leaf.parameters)), nodes, tuple(map(value, leaf.outputs)))
        return Ref(value(leaf.name)) if isinstance(leaf, Ref) else leaf

    def renamed_node(node: Node) -> Node:
        args, kwargs = map_leaves((node.args, node.kwargs), renamed_argument)
        return replace(node, name=value(node.name), args=args, kwargs=kwargs)

    return replace(
        model,
        inputs={value(name): tensor for name, tensor in model.inputs.items()},
        constants={value(name): tensor for name, tensor in model.constants.items()},
        nodes=tuple(map(renamed_node, model.nodes)),
        outputs=tuple(map(value, model.outputs)),
        symbols={
            value(name): {axis: symbol(text) for axis, text in model.symbols[name].items()}
            for name in model.names
            if name in model.symbols
        },
    )


def plain_names(model: Model) -> tuple[Rename, Rename]:
    """For `renamed`: names that say only what kind of value or axis each one is."""
    stems = dict.fromkeys(model.inputs, "x") | dict.fromkeys(model.constants, "c")
    stems |= {node.name: "y" if node.op == PICK else f"{node.label.lower().strip('_')}_" for node in model.nodes}
    values = {name: f"{stem}{i}" for i, (name, stem) in enumerate(stems.items())}
    symbols: dict[str, str] = {}
    return (
        lambda name: values.setdefault(name, f"v{len(values)}"),
        lambda name: symbols.setdefault(name, f"n{len(symbols)}"),
    )


def with_values(model: Model, change: Change) -> Model:
    """With `change` applied to every tensor, and to every number among the arguments."""

    def changed_argument(leaf: Any) -> Any:
        if isinstance(leaf, Branch):
            return replace(leaf, nodes=tuple(map(changed_node, leaf.nodes)))
        return change(leaf) if type(leaf) in (int, float) else leaf

    def changed_node(node: Node) -> Node:
        args, kwargs = map_leaves((node.args, node.kwargs), changed_argument)
        return replace(node, args=args, kwargs=kwargs)

    return map_tensors(replace(model, nodes=tuple(map(changed_node, model.nodes))), change)


def map_tensors(model: Model, change: Callable[[Tensor], Tensor]) -> Model:
    def each(tensors: dict[str, Tensor]) -> dict[str, Tensor]:
        return {name: change(tensor) for name, tensor in tensors.items()}

    nodes = tuple(replace(node, state=each(node.state)) if node.state else node for node in model.nodes)
    model = with_inputs(model, each(model.inputs))
    return replace(model, constants=each(model.constants), nodes=nodes)


def cast(model: Model, dtype: torch.dtype) -> Model:
    """All floating-point tensors in `dtype`."""
    return map_tensors(model, lambda tensor: tensor.to(dtype) if tensor.is_floating_point() else tensor)


def resized(tensor: Tensor, shape: Iterable[int]) -> Tensor:
    """Crop or tile a tensor to a shape of the same rank."""
    for axis, size in enumerate(shape):
        if size < tensor.shape[axis]:
            tensor = tensor.narrow(axis, 0, size)
        elif size and not tensor.shape[axis]:
            raise Rejected("an empty tensor has nothing to tile")
        elif size > tensor.shape[axis]:
            tensor = tensor.index_select(axis, torch.arange(size) % tensor.shape[axis])
    return tensor.clone(memory_format=torch.contiguous_format)


def fingerprint(model: Model, *, with_values: bool) -> str:
    """A hash of the graph and its shapes. `with_values`, its numbers and names count too: a compiler sees both."""
    index = {name: str(i) for i, name in enumerate(model.names)}
    nodes = [node.rewired(index) for node in model.nodes]
    calls = [(node.op, node.args, sorted(node.kwargs.items())) for node in nodes]
    digest = hashlib.sha256(repr((calls, [index[name] for name in model.outputs], model.opsets)).encode())
    digest.update(repr([model.symbols[name] for name in model.inputs if name in model.symbols] or "").encode())
    if with_values:  # a compiler treats an input and a constant of the same value differently
        digest.update(f"{len(model.inputs)} inputs of {model.names} in {model.dialect}".encode())
    if any(places := layouts(list(model.inputs.values()))):
        digest.update(repr(places).encode())
    for tensor in model.tensors():
        digest.update(f"{tensor.shape}{tensor.dtype}".encode())
        if with_values:
            digest.update(to_array(tensor).tobytes())
    return digest.hexdigest()


def side_by_side(models: Sequence[Model]) -> Model:
    """One model that computes all of these, which are of one dialect and share no value."""

    def marked(model: Model, position: int) -> Model:
        return renamed(model, lambda name: f"{name}_of_{position}", lambda name: f"{name}_of_{position}")

    parts = [marked(model, position) for position, model in enumerate(models)]
    return replace(
        models[0],
        inputs={name: x for part in parts for name, x in part.inputs.items()},
        constants={name: x for part in parts for name, x in part.constants.items()},
        nodes=tuple(node for part in parts for node in part.nodes),
        outputs=tuple(name for part in parts for name in part.outputs),
        symbols={name: axes for part in parts for name, axes in part.symbols.items()},
    )
