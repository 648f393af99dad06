"""ONNX models in the same graph representation."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import onnx
import onnx.inliner
from onnx import AttributeProto, helper, numpy_helper
from torch import Tensor

from mutfuzz.dialects.axes import Axes
from mutfuzz.dialects.onnx.kernels import ir_version, require_valid
from mutfuzz.dialects.onnx.runs import Plain
from mutfuzz.dialects.onnx.walk import Kernel, inner_reads, walk
from mutfuzz.model.edit import prune
from mutfuzz.model.graph import PICK, Model, Node, Ref, Values, map_leaves
from mutfuzz.model.literals import Array, is_packed, to_array, to_tensor
from mutfuzz.support.errors import rejecting

_PLAIN = (AttributeProto.FLOAT, AttributeProto.INT, AttributeProto.STRING)
_LISTS = (AttributeProto.FLOATS, AttributeProto.INTS, AttributeProto.STRINGS)
_MOST_CHECKED = 256  # elements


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
    outputs = tuple(value.name for value in proto.graph.output)
    return prune(Model(given, tuple(nodes), outputs, constants, opsets_of(proto), _symbols(proto), dialect="onnx"))


def read_graph(graph: onnx.GraphProto, outer: set[str]) -> tuple[list[Node], dict[str, Tensor]]:
    """The nodes and constants of a graph that can see the values named in `outer`."""
    constants, items = {}, []
    for tensor in graph.initializer:
        if _is_plain(tensor):
            constants[tensor.name] = to_tensor(numpy_helper.to_array(tensor))
        else:
            items.append(helper.make_node("Constant", [], [tensor.name], value=tensor))
    defined = {*outer, *constants}
    nodes = []
    for item in (*items, *graph.node):
        if item.op_type == "Constant" and item.attribute[0].name == "value" and _is_plain(item.attribute[0].t):
            constants[item.output[0]] = to_tensor(numpy_helper.to_array(item.attribute[0].t))
        else:
            kwargs = {attribute.name: attribute_value(attribute) for attribute in item.attribute}
            extras = {
                "_domain": item.domain,
                "_outputs": len(item.output) if len(item.output) > 1 else 0,
                "_reads": tuple(Ref(name) for name in dict.fromkeys(inner_reads(item)) if name in defined),
            }
            kwargs |= {key: value for key, value in extras.items() if value}
            name = f"{'+'.join(item.output)}()" if "_outputs" in kwargs else item.output[0]
            args = tuple(Ref(operand) if operand else None for operand in item.input)
            nodes.append(Node(name, f"onnx.{item.op_type}", args, kwargs))
            if "_outputs" in kwargs:
                nodes += [Node(out, PICK, (Ref(name), i)) for i, out in enumerate(item.output) if out]
        defined.update(item.output)
    return nodes, constants


def _is_plain(tensor: onnx.TensorProto) -> bool:
    """Weights of a packed type have no form in PyTorch, so they stay in a node."""
    return not is_packed(np.dtype(helper.tensor_dtype_to_np_dtype(tensor.data_type)))


def plain_value(value: bytes | float) -> str | float:
    """A float32 in its fewest digits."""
    if isinstance(value, bytes):
        return value.decode()
    return float(str(np.float32(value))) if isinstance(value, float) else value


def attribute_value(attribute: AttributeProto) -> Any:
    """Numbers and text as themselves; tensors, graphs and empty lists as the serialized attribute."""
    value = helper.get_attribute_value(attribute)
    if attribute.type in _PLAIN:
        return plain_value(value)
    if attribute.type in _LISTS and value:
        return list(map(plain_value, value))
    return attribute.SerializeToString()


def calls(model: Model) -> Iterator[tuple[Node, list[str], list[str], dict[str, Any]]]:
    """Each operator with the names of its inputs and outputs, and its attributes."""
    picked = {(node.operands[0], node.args[1]): node.name for node in model.nodes if node.op == PICK}
    for node in model.operators:
        count = node.kwargs.get("_outputs", 0)
        outputs = [picked.get((node.name, i), f"{node.name}:{i}") for i in range(count)] or [node.name]
        yield node, _operand_names(node), outputs, _attributes(node)


def _operand_names(node: Node) -> list[str]:
    return [arg.name if arg else "" for arg in node.args]


def _attributes(node: Node) -> dict[str, Any]:
    return {key: value for key, value in node.kwargs.items() if not key.startswith("_")}


def node_proto(node: Node, results: Sequence[str]) -> onnx.NodeProto:
    attributes = _attributes(node)
    plain = {key: value for key, value in attributes.items() if not isinstance(value, bytes)}
    item = helper.make_node(node.label, _operand_names(node), results, domain=node.kwargs.get("_domain"), **plain)
    item.attribute.extend(AttributeProto.FromString(v) for k, v in attributes.items() if k not in plain)
    item.attribute.sort(key=lambda attribute: attribute.name)  # as `make_node` has them in a script
    return item


def stored(name: str, value: Any) -> Any:
    """An attribute as a node holds it."""
    return attribute_value(helper.make_attribute(name, value))


def typed(name: str, tensor: Tensor) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(to_array(tensor).dtype), tensor.shape)


@rejecting()
def to_onnx(model: Model, outputs: Sequence[str] | None = None) -> onnx.ModelProto:
    """The model as ONNX. Its outputs carry no types, which spares running it: both consumers infer them."""
    graph = helper.make_graph(
        [node_proto(node, results) for node, _, results, _ in calls(model)],
        "model",
        [typed(name, tensor) for name, tensor in model.inputs.items()],
        [helper.make_empty_tensor_value_info(name) for name in outputs or model.outputs],
        [numpy_helper.from_array(to_array(tensor), name) for name, tensor in model.constants.items()],
    )
    opsets = [helper.make_opsetid(domain, version) for domain, version in model.opsets.items()]
    return helper.make_model(graph, opset_imports=opsets, ir_version=ir_version(model.opsets))


def opsets_of(proto: onnx.ModelProto) -> dict[str, int]:
    return {"" if entry.domain == "ai.onnx" else entry.domain: entry.version for entry in proto.opset_import}


@rejecting()
def evaluate(model: Model) -> Values:
    """A sequence is a tuple of tensors, and an empty optional is None."""
    proto = to_onnx(model)
    require_valid(proto)
    kernel = Plain(tuple(model.opsets.items()), arbitrates=False)
    scope = walk(proto.graph, feed(proto, list(model.inputs.values())), kernel)
    values = {node.name: scope.get(node.name, ()) for node in model.nodes}
    values = {name: tuple(value) if isinstance(value, list) else value for name, value in values.items()}
    return {**model.inputs, **model.constants, **map_leaves(values, lambda v: None if v is None else to_tensor(v))}


@rejecting()
def apply(node: Node, values: Values, kernel: Kernel) -> Any:
    """One node's value. That of an operator with several results is a tuple of them."""
    if node.op == PICK:
        return values[node.operands[0]][node.args[1]]

    def converted(value: Any, change: Callable[[Any], Any], sequence: type) -> Any:
        if isinstance(value, tuple | list):
            return sequence(map(change, value))
        return None if value is None else change(value)

    names = [f"result {i}" for i in range(node.kwargs.get("_outputs", 1))]
    given = {name: converted(values[name], to_array, list) for name in node.operands}
    scope = walk(onnx.GraphProto(node=[node_proto(node, names)]), given, kernel)
    results = tuple(converted(scope[name], to_tensor, tuple) for name in names)
    return results if "_outputs" in node.kwargs else results[0]


@rejecting()
def check_fully(model: Model, values: Values) -> None:
    """ONNX's full checker, which also compares the shapes that it infers with those of `values`."""
    large = {name: x for name, x in model.constants.items() if x.numel() > _MOST_CHECKED}  # only their types matter
    small = {name: x for name, x in model.constants.items() if name not in large}
    proto = to_onnx(replace(model, inputs=model.inputs | large, constants=small))
    for output in proto.graph.output:
        if isinstance(value := values[output.name], Tensor):
            output.CopyFrom(typed(output.name, value))
        else:
            element = typed("", value[0]).type.tensor_type.elem_type
            output.CopyFrom(helper.make_tensor_sequence_value_info(output.name, element, None))
    unknown = (node.name for node in model.nodes if "_domain" in node.kwargs or node.op == PICK)
    proto.graph.value_info.extend(
        typed(name, values[name]) for name in unknown if isinstance(values[name], Tensor) and name not in model.outputs
    )
    onnx.checker.check_model(proto, full_check=True)


def declared_symbols(proto: onnx.ModelProto) -> Axes | None:
    """An axis without a name gets one."""
    axes = [
        {
            axis: dim.dim_param or f"input{i}_axis{axis}"
            for axis, dim in enumerate(value.type.tensor_type.shape.dim)
            if not dim.HasField("dim_value") or dim.dim_value < 0
        }
        for i, value in enumerate(graph_inputs(proto))
    ]
    return axes if any(axes) else None


def _symbols(proto: onnx.ModelProto) -> dict[str, dict[int, str]]:
    """Of every value that inference reaches, since reduction may make any of them an input."""
    if not (declared := declared_symbols(proto)):
        return {}
    graph = onnx.shape_inference.infer_shapes(proto, data_prop=True).graph
    found = {
        value.name: {
            axis: "size" if dim.dim_param.startswith("unk__") else dim.dim_param
            for axis, dim in enumerate(value.type.tensor_type.shape.dim)
            if dim.dim_param
        }
        for value in graph.value_info
    }
    found.update(zip((value.name for value in graph_inputs(proto)), declared, strict=True))
    return {name: axes for name, axes in found.items() if axes}
