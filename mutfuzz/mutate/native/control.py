"""Operators that hold subgraphs. The bodies are drawn from the catalog like any other graph."""

from dataclasses import replace

import onnx
import torch

from mutfuzz.dialects.onnx import catalog
from mutfuzz.dialects.onnx.graph import stored, to_onnx, typed
from mutfuzz.model.edit import prune
from mutfuzz.model.graph import Node, Ref
from mutfuzz.mutate.native.writer import Writer

_NESTED_SHARE = 0.12
_PLAIN = ("Neg", "Relu", "Add", "Mul", "Identity")


def build(draft: Writer, operator: str, source: str) -> Node:
    if draft.opset < 11:  # before it, branches must agree in shape and bodies have a batch axis
        draft.relabel(11)
    draft.add({"If": _branches, "Loop": _loop, "Scan": _scan}[operator](draft, source))
    return draft.model.nodes[draft.position - 1]


def _body(draft: Writer, source: str, parameters: dict[str, torch.Tensor], count: int) -> onnx.GraphProto:
    """Computes `count` values of the source's type. The source is of the graph around it, or the last parameter."""
    like, prefix = draft.values[source], f"body{draft.rng.getrandbits(16)}_"
    given = {prefix + name: tensor for name, tensor in parameters.items()} or {source: like}
    inner = type(draft)(replace(draft.model, inputs=given, constants={}, nodes=(), outputs=()), given, draft.rng)
    is_plain, value = draft.rng.random() < 0.6, list(given)[-1]
    choices = _PLAIN if is_plain else [name for name in catalog.VERSIONS if name not in catalog.CONTROL]
    operator = "If" if draft.rng.random() < _NESTED_SHARE else draft.rng.choice(choices)
    value = inner.conform(inner.bring(operator, value)[1], like)
    results = [value, *(inner.write("Identity", value) for _ in range(count - 1))]
    if inner.model.opsets != draft.model.opsets or not inner.model.nodes:
        raise ValueError("the body needs another opset")
    model = prune(replace(inner.model, outputs=tuple(results)))
    known = {name: x for name, x in model.inputs.items() if name not in given}
    graph = to_onnx(replace(model, inputs={}, constants=model.constants | known)).graph
    graph.input.extend(typed(name, tensor) for name, tensor in given.items() if parameters)
    for output in graph.output:
        output.CopyFrom(typed(output.name, like))
    _rename(graph, prefix, set(given))
    return graph


def _rename(graph: onnx.GraphProto, prefix: str, kept: set[str]) -> None:
    """No name may stand twice in a graph and those within it."""

    def renamed(name: str) -> str:
        return name if not name or name in kept else prefix + name

    for value in (*graph.initializer, *graph.input, *graph.output):
        value.name = renamed(value.name)
    for node in graph.node:
        node.input[:], node.output[:] = list(map(renamed, node.input)), list(map(renamed, node.output))
        for attribute in node.attribute:
            if attribute.HasField("g"):
                _rename(attribute.g, prefix, kept)


def _condition(draft: Writer, source: str) -> str:
    truth, kind = torch.tensor(draft.rng.random() < 0.5), draft.rng.random()
    if kind < 0.4:
        return draft.input(truth.reshape(draft.rng.choice([(), (), (1,)])), "condition").name
    if kind < 0.55:
        return draft.constant(truth, "condition").name
    measure = draft.write("Size", source) if kind < 0.7 else draft.write("ReduceSum", source, keepdims=0)
    return draft.write("Greater", measure, draft.scalar(0.3, measure))


def _branches(draft: Writer, source: str) -> Node:
    count = draft.rng.choice([1, 1, 2])
    kwargs = {key: stored(key, _body(draft, source, {}, count)) for key in ("then_branch", "else_branch")}
    kwargs |= {"_reads": (Ref(source),)} | ({"_outputs": count} if count > 1 else {})
    return Node("if", "onnx.If", (Ref(_condition(draft, source)),), kwargs)


def _loop(draft: Writer, source: str) -> Node:
    parameters = {"i": torch.tensor(0), "goes_on": torch.tensor(True), "state": draft.values[source]}
    body = _body(draft, source, parameters, 1)
    goes_on = body.input[1].name
    body.node.append(onnx.helper.make_node("Identity", [goes_on], [f"{goes_on}_still"]))
    body.output.insert(0, typed(f"{goes_on}_still", parameters["goes_on"]))
    limits = (draft.constant(torch.tensor(draft.rng.randint(1, 3))), draft.constant(parameters["goes_on"]))
    return Node("loop", "onnx.Loop", (*limits, Ref(source)), {"body": stored("body", body)})


def _scan(draft: Writer, source: str) -> Node:
    row = draft.write("Gather", source, indices=0)
    body = _body(draft, row, {"row": draft.values[row]}, 1)
    return Node("scan", "onnx.Scan", (Ref(source),), {"body": stored("body", body), "num_scan_inputs": 1})
