"""An ONNX graph as readable Python."""

from typing import Any

import onnx
from onnx import AttributeProto, numpy_helper
from torch import Tensor

from mutfuzz.dialects.onnx.graph import calls, evaluate, to_onnx, typed
from mutfuzz.dialects.onnx.kernels import ir_version
from mutfuzz.model.graph import Model
from mutfuzz.model.literals import is_packed, tensor_source, to_tensor
from mutfuzz.model.plain import is_name
from mutfuzz.model.text import literal


def _initializer(name: str, tensor: Tensor) -> str:
    return f"onnx.numpy_helper.from_array({tensor_source(tensor)}.numpy(), {name!r})"


def _value(name: str, value: object) -> str:
    if not isinstance(value, Tensor):
        return f"helper.make_empty_tensor_value_info({name!r})"
    kind = onnx.TensorProto.DataType.Name(typed(name, value).type.tensor_type.elem_type)
    return f"helper.make_tensor_value_info({name!r}, onnx.TensorProto.{kind}, {list(value.shape)})"


def _attribute(value: Any) -> str | None:
    """None for one that `make_node` cannot be given."""
    if not isinstance(value, bytes):
        return literal(value)
    attribute = AttributeProto.FromString(value)
    if attribute.type == AttributeProto.TENSOR:
        array = numpy_helper.to_array(attribute.t)
        if not is_packed(array.dtype):
            return _initializer("", to_tensor(array))
        kind = (
            f"helper.tensor_dtype_to_np_dtype(onnx.TensorProto.{onnx.TensorProto.DataType.Name(attribute.t.data_type)})"
        )
        return f"onnx.numpy_helper.from_array({tensor_source(to_tensor(array))}.numpy().astype({kind}))"
    if attribute.type == AttributeProto.GRAPH:
        lines = (f"        {line + ' '!r}" for line in onnx.printer.to_text(attribute.g).splitlines())
        return "\n".join(["onnx.parser.parse_graph(", *lines, "    )"])
    if attribute.type == AttributeProto.TYPE_PROTO and attribute.tp.HasField("tensor_type"):
        kind = attribute.tp.tensor_type
        sizes = [dim.dim_value for dim in kind.shape.dim]
        return (
            f"helper.make_tensor_type_proto(onnx.TensorProto.{onnx.TensorProto.DataType.Name(kind.elem_type)}, {sizes})"
        )
    return None


def source(model: Model) -> list[str]:
    """Lines that leave the model in `proto` and its inputs in `feed`."""
    values = evaluate(model)
    lines, later = ["nodes = ["], []
    for i, (node, operands, results, attributes) in enumerate(calls(model)):
        words = [repr(node.label), repr(operands), repr(results)]
        if "_domain" in node.kwargs:
            words.append(f"domain={node.kwargs['_domain']!r}")
        for key, value in attributes.items():
            if text := _attribute(value):
                words.append(f"{key}={text}" if is_name(key) else f"**{{{key!r}: {text}}}")
            else:
                later.append(f"nodes[{i}].attribute.append(onnx.AttributeProto.FromString({value!r}))")
        lines.append(f"    helper.make_node({', '.join(words)}),")
    inferred = onnx.shape_inference.infer_shapes(to_onnx(model)).graph
    optionals = {
        value.name for value in (*inferred.output, *inferred.value_info) if value.type.HasField("optional_type")
    }
    groups = (
        [_value(name, values[name]) for name in model.inputs],
        [_value(name, None if name in optionals else values[name]) for name in model.outputs],
        [_initializer(name, tensor) for name, tensor in model.constants.items()],
    )
    lines += ["]", *later, "graph = helper.make_graph(", "    nodes,", "    'model',"]
    lines += [f"    [{', '.join(group)}]," for group in groups]
    opsets = ", ".join(f"helper.make_opsetid({domain!r}, {int(v)})" for domain, v in model.opsets.items())
    lines += [")", f"proto = helper.make_model(graph, opset_imports=[{opsets}], ir_version={ir_version(model.opsets)})"]
    given = ", ".join(f"{name!r}: {tensor_source(tensor)}.numpy()" for name, tensor in model.inputs.items())
    return [*lines, f"feed = {{{given}}}"]
