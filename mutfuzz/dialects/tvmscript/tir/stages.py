"""A kernel as a graph. Each of its outermost loop nests, called a stage, is a node, and each buffer a value.

So reduction cuts blocks out of a kernel just as it cuts layers out of a network.
"""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from pydantic import ConfigDict, TypeAdapter
from torch import Tensor

from mutfuzz.dialects.tvmscript.tir import loops, tree
from mutfuzz.dialects.tvmscript.tir.loops import Machine
from mutfuzz.dialects.tvmscript.tir.signature import POISON, Signature
from mutfuzz.dialects.tvmscript.tir.tree import Buffer, Kernel
from mutfuzz.model.graph import PICK, Model, Node, Ref, Values
from mutfuzz.model.literals import dtype_name, to_array, to_tensor

DIALECT = "tvmscript"
PREFIX, KEY = "tir.", "_loops"  # a node's one keyword holds its stage, as JSON
AS_JSON = ConfigDict(ser_json_inf_nan="constants")
_STORED = TypeAdapter(tuple[Kernel], config=AS_JSON)
_LABELS = {"Add": "add", "Sub": "subtract", "Mul": "multiply", "Div": "divide", "if_then_else": "select"}


@functools.lru_cache(maxsize=256)
def _parsed(text: str) -> Kernel:
    return _STORED.validate_json(text)[0]


def stage_of(node: Node) -> Kernel:
    """Its parameters are the node's operands, and then the buffers that it is the first to write."""
    return _parsed(node.kwargs[KEY])


def with_stage(node: Node, stage: Kernel) -> Node:
    return replace(node, kwargs={KEY: _STORED.dump_json((stage,)).decode()})


def is_a_kernel(model: Model) -> bool:
    return any(node.op.startswith(PREFIX) for node in model.nodes)


def label(body: tree.Body) -> str:
    """What a stage computes, in a word that is none of the user's."""
    stores = tree.parts(body, tree.Store)
    value = stores[0].value if stores else None
    if not isinstance(value, tree.Op):
        return "copy" if isinstance(value, tree.Load) else "fill"
    word = _LABELS.get(value.operation, value.operation.lower())
    if not any(axis.kind == "reduce" for axis in tree.parts(body, tree.Axis)):
        return word
    has_products = any(isinstance(term, tree.Op) and term.operation == "Mul" for term in value.operands)
    return f"reduce_{word}" if word != "add" else "sum_of_products" if has_products else "sum"


def storable(kernel: Kernel) -> Kernel:
    if any(isinstance(part, tree.View) or "x" in getattr(part, "dtype", "") for part in tree.walk(kernel)):
        raise NotImplementedError("a kernel that is lowered already")
    return kernel


def as_graph(kernel: Kernel, signature: Signature, inputs: Sequence[Tensor]) -> Model:
    """Raises NotImplementedError for a kernel that could not be stored."""
    storable(kernel)
    buffers = {buffer.name: buffer for buffer in (*kernel.parameters, *kernel.buffers)}
    input_names = [kernel.parameters[position].name for position in signature.inputs]
    latest, taken, nodes = {name: name for name in input_names}, set(input_names), []
    is_one_scope = any(isinstance(statement, tree.Bind | tree.Allocate) for statement in kernel.body)
    for body in [kernel.body] if is_one_scope else [(statement,) for statement in kernel.body]:
        accessed = {
            part.buffer for part in tree.walk(body) if isinstance(part, tree.Load | tree.Store)
        } & buffers.keys()
        accessed |= {var.name for var in tree.symbols_in((body, tuple(buffers[name] for name in accessed)))}
        operands = [name for name in buffers if name in accessed and name in latest]
        used = [*operands, *(name for name in buffers if name in accessed and name not in latest)]
        slots = {name: f"slot{position}" for position, name in enumerate(used)}
        stage = Kernel(tuple(buffers[name] for name in used), body, attributes=kernel.attributes)
        results = [name for name in used if name in tree.written_by(body)]
        node_name = tree.unique(results[0] if len(results) == 1 else label(body), taken)
        node = Node(node_name, PREFIX + label(body), tuple(Ref(latest[name]) for name in operands))
        nodes.append(with_stage(node, tree.renamed(stage, slots)))
        for position, name in enumerate(results):
            latest[name] = node_name if len(results) == 1 else tree.unique(name, taken)
            nodes += [] if len(results) == 1 else [Node(latest[name], PICK, (Ref(node_name), position))]
    outputs = tuple(latest[kernel.parameters[position].name] for position in signature.outputs)
    return Model(dict(zip(input_names, inputs, strict=True)), tuple(nodes), outputs, dialect=DIALECT)


@dataclass(frozen=True)
class Assembly:
    kernel: Kernel
    signature: Signature
    results: dict[
        str, tuple[int, list[Buffer]]
    ]  # of each operator: the position of its last statement, and its buffers


def assembled(model: Model) -> Assembly:
    """Raises ValueError or KeyError for a graph that is no kernel, as an edit may leave one."""
    taken: set[str] = set()
    homes = {name: tree.unique(tree.identifier(name), taken) for name in model.inputs}  # the buffer of each value
    buffers: dict[str, Buffer] = {}
    body: list[tree.Statement] = []
    results = {}
    for node in model.operators:
        stage = stage_of(node)
        written = [slot.name for slot in stage.parameters if slot.name in tree.written_by(stage)]
        picks = {pick.args[1]: pick.name for pick in model.nodes if pick.op == PICK and pick.operands == [node.name]}
        values = {slot: picks.get(position, node.name) for position, slot in enumerate(written)}
        names = {slot.name: homes[name] for slot, name in zip(stage.parameters, node.operands, strict=False)}
        for slot in (*stage.parameters[len(node.operands) :], *_own_buffers(stage)):
            names[slot.name] = tree.unique(tree.identifier(values.get(slot.name, slot.name)), taken)
        stage = tree.renamed(stage, names)
        for buffer in stage.parameters:
            if _type(buffers.setdefault(buffer.name, buffer)) != _type(buffer):
                raise ValueError(f"{node.name} takes another shape or type for {buffer.name}")
        homes |= {value: names[slot] for slot, value in values.items()}
        body += stage.body
        results[node.name] = len(body) - 1, [buffers[names[slot]] for slot in written]
    for name, x in model.inputs.items():
        unread = Buffer(homes[name], dtype_name(x), tuple(tree.Const("int32", size) for size in x.shape))
        if buffers.setdefault(homes[name], unread).dtype != unread.dtype:
            raise ValueError(f"the kernel takes no {unread.dtype} for {name}")
    order = list(dict.fromkeys(homes[name] for name in (*model.inputs, *model.outputs)))
    parameters = tuple(replace(buffers.pop(name), scope="global") for name in order)
    outputs = tuple(order.index(homes[name]) for name in model.outputs)
    kernel = Kernel(parameters, tuple(body), tuple(buffers.values()), stage_of(model.operators[0]).attributes)
    return Assembly(kernel, Signature(parameters, tuple(range(len(model.inputs))), outputs), results)


def _own_buffers(stage: Kernel) -> list[Buffer]:
    return tree.parts(stage.body, Buffer)


def _type(buffer: Buffer) -> tuple[object, ...]:
    return buffer.dtype, buffer.is_scalar, [getattr(size, "value", size) for size in buffer.shape]


def evaluate(model: Model) -> Values:
    """A kernel that is too large to interpret gets ones for its results, so that it can still be cut."""
    assembly, values = assembled(model), dict(model.inputs)
    kernel, inputs = assembly.kernel, list(map(to_array, model.inputs.values()))

    def note(name: str, arrays: list[Tensor]) -> None:
        values[name] = arrays[0] if len(arrays) == 1 else tuple(arrays)  # type: ignore[assignment]

    def after(position: int) -> None:
        for name, (last, buffers) in assembly.results.items():
            if last == position:
                note(name, [to_tensor(machine.contents(buffer)) for buffer in buffers])

    machine = Machine(poison=POISON, is_strict=True, after=after)
    try:
        assembly.signature.run(kernel, inputs, machine)
        if any(cells.has_given_poison for cells in machine.buffers.values()):
            assembly.signature.run_as_reference(kernel, inputs, machine.numbers)
    except NotImplementedError:
        symbols = loops.symbols_of(kernel.parameters[: len(inputs)], inputs)
        for name, (_, buffers) in assembly.results.items():
            note(name, [to_tensor(np.ones(loops.shape_of(b.shape, symbols), b.dtype)) for b in buffers])
    picks = (node for node in model.nodes if node.op == PICK)
    return values | {pick.name: values[pick.operands[0]][pick.args[1]] for pick in picks}
