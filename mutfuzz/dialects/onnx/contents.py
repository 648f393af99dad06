"""Replacing every name and every value in an ONNX model, also in attributes and subgraphs."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import onnx
import torch
from onnx import AttributeProto, TensorProto, numpy_helper
from torch import Tensor

from mutfuzz.dialects.onnx.graph import attribute_value, node_proto, to_onnx
from mutfuzz.model import edit
from mutfuzz.model.edit import Change, Rename
from mutfuzz.model.graph import PICK, Model, Node
from mutfuzz.model.literals import to_array, to_tensor

_NAMES_OF_VALUES = {"NodeProto.input", "NodeProto.output", "ValueInfoProto.name"}
_PART_OF_THE_OPERATOR = {"NodeProto.op_type", "NodeProto.domain", "AttributeProto.name"}
_ANNOTATIONS = ("metadata_props", "external_data", "quantization_annotation", "device_configurations")
# The endings of the text attributes that choose what an operator does. Any other text, such as a class label, is data.
_SWITCHES = tuple(
    "action activation activations approximate auto_pad direction equation function kernel_type mode modes norm "
    "policy reduction transform".split()
)
# Operands that are settings, by the names that the schemas give them. Other operators take these as attributes.
_SETTINGS = frozenset(
    "K M axes axis block_shape delta depth dft_length ends frame_length frame_step image_shape k limit "
    "max_output_boxes_per_class output_shape pads position repeats roi scales shape size sizes split start starts "
    "steps".split()
)
_SHAPE_ARITHMETIC = frozenset(
    "Add Cast Concat Div Equal Gather Identity Mul Reshape Slice Squeeze Sub Transpose Unsqueeze Where".split()
)
_LONGEST_SETTING = 32


def _messages(message: Any) -> Iterator[Any]:
    """A protobuf message, and all that it holds once the caller has edited it."""
    yield message
    for field, value in message.ListFields():
        if field.type == field.TYPE_MESSAGE:
            for item in [value] if hasattr(value, "ListFields") else value:
                yield from _messages(item)


def _with_attributes(node: Node, change: Callable[[onnx.NodeProto], None]) -> Node:
    """The node, after `change` has edited its ONNX form in place."""
    if node.op == PICK:
        return node
    proto = node_proto(node, [node.name])
    change(proto)
    return replace(node, kwargs=node.kwargs | {item.name: attribute_value(item) for item in proto.attribute})


def renamed(model: Model, value: Rename, symbol: Rename) -> Model:
    """Text that is neither a name nor part of an operator is dropped: exporters put stack traces there."""

    def rename_in_attributes(node: onnx.NodeProto) -> None:
        node.DiscardUnknownFields()
        for attribute in node.attribute:
            for message in _messages(attribute):
                _rename_fields(message, value, symbol)

    model = edit.renamed(model, value, symbol)
    model = replace(model, nodes=tuple(_with_attributes(node, rename_in_attributes) for node in model.nodes))
    domains = {"", *(node.domain for node in _nodes(model))}
    return replace(model, opsets={domain: version for domain, version in model.opsets.items() if domain in domains})


def _rename_fields(message: Any, value: Rename, symbol: Rename) -> None:
    for field, content in message.ListFields():
        place = f"{message.DESCRIPTOR.name}.{field.name}"
        if place in _NAMES_OF_VALUES and not isinstance(content, str):
            content[:] = [name and value(name) for name in content]  # an empty name is a gap
        elif place in _NAMES_OF_VALUES or place == "TensorProto.name":
            message.name = content and value(content)
        elif place == "GraphProto.name":
            message.name = "body"
        elif field.name == "dim_param":
            message.dim_param = symbol(content)
        elif field.name in _ANNOTATIONS or (field.type == field.TYPE_STRING and place not in _PART_OF_THE_OPERATOR):
            message.ClearField(field.name)


def _nodes(model: Model) -> list[onnx.NodeProto]:
    """In order, each followed by those of its subgraphs."""
    graph = to_onnx(replace(model, inputs={}, constants={})).graph
    return [message for message in _messages(graph) if isinstance(message, onnx.NodeProto)]


def _settings(model: Model) -> set[str]:
    """The values that serve only as shapes, axes and the like, directly or after some arithmetic."""
    settings, data = set[str](), set(model.outputs)
    for node in reversed(_nodes(model)):
        computes_a_setting = node.op_type in _SHAPE_ARITHMETIC and set(node.output) <= settings - data
        parameters = []
        if not node.domain and onnx.defs.has(node.op_type):
            parameters = [parameter.name for parameter in onnx.defs.get_schema(node.op_type).inputs]
        for position, name in enumerate(node.input):
            is_declared_so = position < len(parameters) and parameters[position] in _SETTINGS
            is_setting = is_declared_so or computes_a_setting or node.op_type == "ConstantOfShape"
            (settings if is_setting else data).add(name)
    return settings - data


def with_values(model: Model, change: Change) -> Model:
    """The elements of a setting go to `change` one by one, like the numbers in attributes."""
    settings = _settings(model)

    def changed(name: str, tensor: Tensor) -> Tensor:
        if name not in settings or tensor.numel() > _LONGEST_SETTING or tensor.dtype == torch.bool:
            return change(tensor)  # type: ignore[no-any-return]
        return torch.tensor(list(map(change, tensor.flatten().tolist())), dtype=tensor.dtype).reshape(tensor.shape)

    def change_tensor(name: str, tensor: TensorProto) -> None:
        if tensor.data_type == TensorProto.STRING:
            tensor.string_data[:] = [change(text.decode()).encode() for text in tensor.string_data]
            return
        array = numpy_helper.to_array(tensor)
        new = to_array(changed(name, to_tensor(array))).astype(array.dtype)
        tensor.CopyFrom(numpy_helper.from_array(new, tensor.name))

    def change_node(node: onnx.NodeProto) -> None:
        result = node.output[0] if node.op_type == "Constant" else ""
        for attribute in node.attribute:
            _change_plain_attribute(node, attribute, change, lambda tensor: changed(result, tensor))
            for graph in (attribute.g, *attribute.graphs):
                for weight in graph.initializer:
                    change_tensor(weight.name, weight)
                for sparse in graph.sparse_initializer:
                    change_tensor("", sparse.values)
                for inner in graph.node:
                    change_node(inner)
            if attribute.type not in (AttributeProto.GRAPH, AttributeProto.GRAPHS):
                for tensor in [message for message in _messages(attribute) if isinstance(message, TensorProto)]:
                    change_tensor(result, tensor)

    return replace(
        model,
        inputs={name: changed(name, tensor) for name, tensor in model.inputs.items()},
        constants={name: changed(name, tensor) for name, tensor in model.constants.items()},
        nodes=tuple(_with_attributes(node, change_node) for node in model.nodes),
    )


def _change_plain_attribute(
    node: onnx.NodeProto, attribute: AttributeProto, change: Change, change_table: Callable[[Tensor], Tensor]
) -> None:
    """A list of numbers is a table of data in a constant and in the classical models, and elsewhere a setting."""
    holds_tables = node.op_type in ("Constant", "TfIdfVectorizer") or node.domain == "ai.onnx.ml"
    for numbers, dtype in ((attribute.floats, np.float32), (attribute.ints, np.int64)):
        if numbers and holds_tables:
            numbers[:] = change_table(to_tensor(np.array(numbers, dtype))).tolist()
        elif numbers:
            numbers[:] = list(map(change, numbers))
    if attribute.type == AttributeProto.FLOAT:
        attribute.f = change(attribute.f)
    elif attribute.type == AttributeProto.INT:
        attribute.i = change(attribute.i)
    elif attribute.type == AttributeProto.STRING and not attribute.name.endswith(_SWITCHES):
        attribute.s = change(attribute.s.decode()).encode()
    elif attribute.type == AttributeProto.STRINGS and not attribute.name.endswith(_SWITCHES):
        attribute.strings[:] = [change(text.decode()).encode() for text in attribute.strings]
