"""An ONNX graph with its rounding made worse on purpose."""

from typing import Any

import onnx
from onnx import TensorProto, helper

from mutfuzz.dialects.onnx.graph import session
from mutfuzz.dialects.torch.modes import JITTER_ULPS


def with_jitter(proto: onnx.ModelProto, epsilon: float) -> Any:
    """A session in which every floating-point value that depends on the input is scaled by nearly 1."""
    proto = onnx.shape_inference.infer_shapes(proto)
    graph = proto.graph
    kinds: dict[str, Any] = {
        v.name: v.type.tensor_type.elem_type for v in (*graph.input, *graph.value_info, *graph.output)
    }
    spreads = {TensorProto.FLOAT: 2.0**-23 * JITTER_ULPS, TensorProto.DOUBLE: 2.0**-23, TensorProto.FLOAT16: 2.0**-10}
    varying = {value.name for value in graph.input} - {tensor.name for tensor in graph.initializer}
    nodes: list[onnx.NodeProto] = []
    for node in graph.node:
        is_shape = node.op_type in ("Shape", "Size")
        if varying.isdisjoint(node.input) or is_shape:
            nodes.append(node)
            continue
        varying.update(node.output)
        for i, name in enumerate(node.input):
            if name in varying and kinds.get(name) in spreads:
                spread, new = max(spreads[kinds[name]], epsilon), f"{name}~{len(nodes)}"
                bounds: dict[str, Any] = {"low": 1 - spread, "high": 1 + spread, "seed": float(len(nodes) + 1)}
                nodes += [
                    helper.make_node("RandomUniformLike", [name], [f"{new}r"], dtype=TensorProto.FLOAT, **bounds),
                    helper.make_node("Cast", [f"{new}r"], [f"{new}c"], to=kinds[name]),
                    helper.make_node("Mul", [name, f"{new}c"], [new]),
                ]
                node.input[i] = new
        nodes.append(node)
    copies = [onnx.NodeProto.FromString(node.SerializeToString()) for node in nodes]
    del graph.node[:]
    graph.node.extend(copies)
    return session(proto)
