"""ONNX models in the same graph representation, run by ONNX Runtime."""

from collections.abc import Iterator, Sequence
from typing import Any

import onnx
import onnx.inliner
import onnxruntime
from onnx import AttributeProto, helper, numpy_helper
from torch import Tensor

from mutfuzz.errors import rejecting
from mutfuzz.model.edit import prune
from mutfuzz.model.graph import PICK, Model, Node, Ref, Values
from mutfuzz.model.literals import Array, to_array, to_tensor

_PLAIN = (AttributeProto.FLOAT, AttributeProto.INT, AttributeProto.STRING)
_LISTS = (AttributeProto.FLOATS, AttributeProto.INTS, AttributeProto.STRINGS)


def session(proto: onnx.ModelProto) -> Any:
    """ONNX Runtime with its own rewrites off: it is the reference here."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(proto.SerializeToString(), options, providers=["CPUExecutionProvider"])


def graph_inputs(proto: onnx.ModelProto) -> list[onnx.ValueInfoProto]:
    weights = {tensor.name for tensor in proto.graph.initializer}
    return [value for value in proto.graph.input if value.name not in weights]


def feed(proto: onnx.ModelProto, inputs: Sequence[Tensor]) -> dict[str, Array]:
    return {value.name: to_array(tensor) for value, tensor in zip(graph_inputs(proto), inputs, strict=True)}


@rejecting()
def from_onnx(proto: onnx.ModelProto, inputs: Sequence[Tensor]) -> Model:
    """Keys of `kwargs` that start with `_` hold what is not an attribute: the domain, the number of
    outputs, and the values that subgraphs read."""
    if proto.functions:
        proto = onnx.inliner.inline_local_functions(proto)
    given = {value.name: tensor for value, tensor in zip(graph_inputs(proto), inputs, strict=True)}
    nodes, constants = read_graph(proto.graph, set(given))
    opsets = {entry.domain: entry.version for entry in proto.opset_import}
    return prune(Model(given, tuple(nodes), tuple(value.name for value in proto.graph.output), constants, opsets))


def read_graph(graph: onnx.GraphProto, outer: set[str]) -> tuple[list[Node], dict[str, Tensor]]:
    """The nodes and constants of a graph that can see the values named in `outer`."""
    constants = {tensor.name: to_tensor(numpy_helper.to_array(tensor)) for tensor in graph.initializer}
    defined = {*outer, *constants}
    nodes = []
    for item in graph.node:
        if item.op_type == "Constant" and item.attribute[0].name == "value":
            constants[item.output[0]] = to_tensor(numpy_helper.to_array(item.attribute[0].t))
        else:
            kwargs = {attribute.name: _attribute(attribute) for attribute in item.attribute}
            extras = {
                "_domain": item.domain,
                "_outputs": len(item.output) if len(item.output) > 1 else 0,
                "_reads": tuple(Ref(name) for name in dict.fromkeys(_inner_reads(item)) if name in defined),
            }
            kwargs |= {key: value for key, value in extras.items() if value}
            name = f"{'+'.join(item.output)}()" if "_outputs" in kwargs else item.output[0]
            args = tuple(Ref(operand) if operand else None for operand in item.input)
            nodes.append(Node(name, f"onnx.{item.op_type}", args, kwargs))
            if "_outputs" in kwargs:
                nodes += [Node(out, PICK, (Ref(name), i)) for i, out in enumerate(item.output) if out]
        defined.update(item.output)
    return nodes, constants


def _attribute(attribute: AttributeProto) -> Any:
    """Numbers and text as themselves; tensors, graphs and empty lists as the serialized attribute."""
    value = helper.get_attribute_value(attribute)
    if attribute.type in _PLAIN:
        return value.decode() if isinstance(value, bytes) else value
    if attribute.type in _LISTS and value:
        return [item.decode() if isinstance(item, bytes) else item for item in value]
    return attribute.SerializeToString()


def _inner_reads(item: onnx.NodeProto) -> Iterator[str]:
    for attribute in item.attribute:
        for graph in (attribute.g, *attribute.graphs):
            for inner in graph.node:
                yield from inner.input
                yield from _inner_reads(inner)
            yield from (value.name for value in graph.output)


def calls(model: Model) -> Iterator[tuple[Node, list[str], list[str], dict[str, Any]]]:
    """Each operator with the names of its inputs and outputs, and its attributes."""
    picked = {(node.operands[0], node.args[1]): node.name for node in model.nodes if node.op == PICK}
    for node in model.operators:
        count = node.kwargs.get("_outputs", 0)
        outputs = [picked.get((node.name, i), f"{node.name}:{i}") for i in range(count)] or [node.name]
        attributes = {key: value for key, value in node.kwargs.items() if not key.startswith("_")}
        yield node, [arg.name if arg else "" for arg in node.args], outputs, attributes


def typed(name: str, tensor: Tensor) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(to_array(tensor).dtype), tensor.shape)


def ir_version(model: Model) -> int:
    return max(4, helper.find_min_ir_version_for([helper.make_opsetid("", model.opsets.get("", 1))], True))


@rejecting()
def to_onnx(model: Model, outputs: Sequence[str] | None = None) -> onnx.ModelProto:
    """The model as ONNX. Its outputs carry no types, which spares running it: both consumers infer them."""
    nodes = []
    for node, operands, results, attributes in calls(model):
        plain = {key: value for key, value in attributes.items() if not isinstance(value, bytes)}
        item = helper.make_node(node.label, operands, results, domain=node.kwargs.get("_domain"), **plain)
        item.attribute.extend(AttributeProto.FromString(v) for k, v in attributes.items() if k not in plain)
        nodes.append(item)
    graph = helper.make_graph(
        nodes,
        "model",
        [typed(name, tensor) for name, tensor in model.inputs.items()],
        [helper.make_empty_tensor_value_info(name) for name in outputs or model.outputs],
        [numpy_helper.from_array(to_array(tensor), name) for name, tensor in model.constants.items()],
    )
    opsets = [helper.make_opsetid(domain, version) for domain, version in model.opsets.items()]
    return helper.make_model(graph, opset_imports=opsets, ir_version=ir_version(model))


@rejecting()
def evaluate(model: Model) -> Values:
    names = [node.name for node in model.nodes if "_outputs" not in node.kwargs]
    proto = to_onnx(model, names)
    results = session(proto).run(None, feed(proto, list(model.inputs.values())))
    values: Values = {node.name: () for node in model.nodes}
    for name, result in zip(names, results, strict=True):
        values[name] = tuple(map(to_tensor, result)) if isinstance(result, list) else to_tensor(result)
    return {**model.inputs, **model.constants, **values}
