"""Putting the body of an `If`, `Loop` or `Scan` in the place of its operator, so that it can be reduced."""

from collections.abc import Iterator
from dataclasses import replace

import onnx
import torch
from onnx import AttributeProto
from torch import Tensor

from mutfuzz.dialects.onnx.graph import calls, read_graph
from mutfuzz.model.edit import prune
from mutfuzz.model.graph import PICK, Model, Node, Values, family


def subgraphs(node: Node) -> dict[str, onnx.GraphProto]:
    attributes = {key: AttributeProto.FromString(v) for key, v in node.kwargs.items() if isinstance(v, bytes)}
    return {key: attribute.g for key, attribute in attributes.items() if attribute.type == AttributeProto.GRAPH}


def families_in(graph: onnx.GraphProto) -> set[str]:
    inner = (families_in(a.g) for item in graph.node for a in item.attribute if a.type == AttributeProto.GRAPH)
    return {family(item.op_type) for item in graph.node}.union(*inner) - {"constant", "identity"}


def unwrapped(model: Model, values: Values) -> Iterator[Model]:
    for node, operands, results, _ in calls(model):
        graphs = subgraphs(node)
        if node.label == "If":
            taken_first = sorted(graphs, key=lambda key: (key == "then_branch") != bool(values[operands[0]]))
            yield from (_with_branch(model, node, results, graphs[key]) for key in taken_first)
        elif node.label in ("Loop", "Scan"):
            yield _first_iteration(model, node, [values.get(name) for name in operands], graphs["body"], values)


def _with_branch(model: Model, node: Node, results: list[str], branch: onnx.GraphProto) -> Model:
    nodes, constants = read_graph(branch, set(model.names))
    names = {result: value.name for result, value in zip(results, branch.output, strict=True)}
    position = model.nodes.index(node)
    own_picks = {other.name for other in model.nodes if other.op == PICK and other.name in names}
    later = [other.rewired(names) for other in model.nodes[position + 1 :] if other.name not in own_picks]
    return prune(
        replace(
            model,
            nodes=(*model.nodes[:position], *nodes, *later),
            constants=model.constants | constants,
            outputs=tuple(names.get(name, name) for name in model.outputs),
        )
    )


def _first_iteration(
    model: Model, node: Node, operands: list[Tensor | None], body: onnx.GraphProto, values: Values
) -> Model:
    """The body alone, on what it gets the first time around."""
    if node.label == "Loop":
        given = [torch.tensor(0), torch.tensor(True), *operands[2:]]
    else:
        states = len(operands) - node.kwargs["num_scan_inputs"]
        axes = node.kwargs.get("scan_input_axes") or [0] * (len(operands) - states)
        slices = [x.select(axis, 0) for x, axis in zip(operands[states:], axes, strict=True) if x is not None]
        given = [*operands[:states], *slices]
    inputs = {value.name: x for value, x in zip(body.input, given, strict=True) if x is not None}
    outer = {ref.name: values[ref.name] for ref in node.kwargs.get("_reads", ())}
    nodes, constants = read_graph(body, {*inputs, *outer})
    computed = {inner.name for inner in nodes}
    return prune(
        replace(
            model,
            inputs=inputs | {name: x for name, x in outer.items() if name not in model.constants},
            constants=model.constants | constants,
            nodes=tuple(nodes),
            outputs=tuple(value.name for value in body.output if value.name in computed),
        )
    )
