"""Inputs that are sequences or optionals. Compilers take only tensors, so the graph is given a node that wraps them."""

import copy
from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx
from onnx import helper

from mutfuzz.dialects.onnx.graph import graph_inputs
from mutfuzz.model.literals import is_packed
from mutfuzz.support.errors import MutfuzzError

_USUAL_LENGTH = 2  # of a sequence for which no example is given


def with_tensor_inputs(
    proto: onnx.ModelProto, feed: Mapping[str, Any], label: object
) -> tuple[onnx.ModelProto, dict[str, Any], list[str]]:
    """The model and its example inputs with tensors in the place of containers, and a note on each change."""
    wrapped = [value.name for value in graph_inputs(proto) if not value.type.HasField("tensor_type")]
    feed, notes = dict(feed), []
    if wrapped:
        proto = copy.deepcopy(proto)
    for name in wrapped:
        position = [value.name for value in proto.graph.input].index(name)
        nodes: list[onnx.NodeProto] = []
        tensors = _unwrap(name, proto.graph.input[position].type, feed, nodes, label)
        inputs = [*proto.graph.input[:position], *tensors, *proto.graph.input[position + 1 :]]
        graph = proto.graph
        rebuilt = helper.make_graph([*nodes, *graph.node], graph.name, inputs, graph.output, graph.initializer)
        proto.graph.CopyFrom(rebuilt)
        notes.append(f"The input {name!r} is no tensor, so it was built inside the graph from {len(tensors)} tensors.")
    for value in graph_inputs(proto):
        kind = value.type.tensor_type.elem_type
        if kind in (onnx.TensorProto.UNDEFINED, onnx.TensorProto.STRING):
            raise MutfuzzError(f"{label}: its input {value.name!r} is not a tensor of numbers")
        if is_packed(dtype := np.dtype(helper.tensor_dtype_to_np_dtype(kind))):
            raise MutfuzzError(f"{label}: its input {value.name!r} is {dtype}, which only weights may be")
    return proto, feed, notes


def _unwrap(
    name: str, kind: onnx.TypeProto, feed: dict[str, Any], nodes: list[onnx.NodeProto], label: object
) -> list[onnx.ValueInfoProto]:
    """The tensors that make up a value. `nodes` gets those that build it, and `feed` the tensors' examples."""
    if kind.HasField("tensor_type"):
        if name in feed:  # the elements of a sequence may differ in shape
            kind = helper.make_tensor_type_proto(kind.tensor_type.elem_type, np.shape(feed[name]))
        return [helper.make_value_info(name, kind)]
    empty: dict[str, Any]
    has_example, example = name in feed, feed.pop(name, None)
    if kind.HasField("optional_type"):
        inner, operator = kind.optional_type.elem_type, "Optional"
        items, empty = [] if has_example and example is None else [example], {"op_type": "Optional", "type": inner}
    elif kind.HasField("sequence_type"):
        inner, operator = kind.sequence_type.elem_type, "SequenceConstruct"
        items = list(example) if has_example else [None] * _USUAL_LENGTH
        empty = {"op_type": "SequenceEmpty", "dtype": inner.tensor_type.elem_type}
    else:
        raise MutfuzzError(f"{label}: its input {name!r} is not made of tensors")
    parts = [f"{name}_{i}" for i in range(len(items))]
    feed.update(zip(parts, items, strict=True) if has_example else ())
    tensors = [tensor for part in parts for tensor in _unwrap(part, inner, feed, nodes, label)]
    settings: dict[str, Any] = {"op_type": operator} if parts else empty
    nodes.append(helper.make_node(inputs=parts, outputs=[name], **settings))
    return tensors
