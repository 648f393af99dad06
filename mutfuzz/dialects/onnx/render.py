"""An ONNX graph as readable Python: `onnx.helper` calls and NumPy arrays. Every name is quoted."""

from collections.abc import Iterable
from typing import Any

import onnx
from onnx import AttributeProto, TensorProto, helper, numpy_helper
from torch import Tensor

from mutfuzz.dialects.onnx.graph import evaluate, plain_value, to_onnx, typed
from mutfuzz.model.graph import Model
from mutfuzz.model.literals import array_source, dtype_name, to_tensor
from mutfuzz.model.plain import is_name
from mutfuzz.model.text import literal

_WIDTH = 100
_MOST_SETTINGS = 5
_OWN_KEYWORDS = ("op_type", "inputs", "outputs", "name", "doc_string", "domain", "overload")  # of `make_node`


def _wrapped(start: str, items: Iterable[str], end: str) -> str:
    """On one line if that is short, else with a line for each item."""
    items = list(items)
    line = f"{start}{', '.join(items)}{end}"
    if not items or (len(line) <= _WIDTH and "\n" not in line):
        return line
    return "\n".join([start, *(f"    {item},".replace("\n", "\n    ") for item in items), end])


def _list(items: Iterable[str]) -> str:
    return _wrapped("[", items, "]")


def _element(kind: int) -> str:
    return f"onnx.TensorProto.{TensorProto.DataType.Name(kind)}"


def _tensor(tensor: TensorProto) -> str:
    array, name = numpy_helper.to_array(tensor), f", {tensor.name!r}" if tensor.name else ""
    if tensor.data_type == TensorProto.STRING:
        return f"onnx.numpy_helper.from_array(np.array({array.tolist()!r}, object){name})"
    if array.dtype.type.__module__ == "ml_dtypes":  # NumPy has no name for it
        wide, kind = array_source(to_tensor(array).float()), _element(tensor.data_type)
        return f"onnx.numpy_helper.from_array({wide}.astype(helper.tensor_dtype_to_np_dtype({kind})){name})"
    return f"onnx.numpy_helper.from_array({array_source(to_tensor(array))}{name})"


def _sparse(tensor: onnx.SparseTensorProto) -> str:
    return f"helper.make_sparse_tensor({_tensor(tensor.values)}, {_tensor(tensor.indices)}, {list(tensor.dims)})"


def _tensor_type(kind: onnx.TypeProto.Tensor) -> str:
    sizes = [dim.dim_value if dim.HasField("dim_value") else dim.dim_param or None for dim in kind.shape.dim]
    return f"{_element(kind.elem_type)}, {sizes if kind.HasField('shape') else None!r}"


def _type(kind: onnx.TypeProto) -> str:
    for container in ("sequence", "optional"):
        if kind.WhichOneof("value") == f"{container}_type":
            return f"helper.make_{container}_type_proto({_type(getattr(kind, f'{container}_type').elem_type)})"
    if kind.HasField("map_type"):
        return f"helper.make_map_type_proto({_element(kind.map_type.key_type)}, {_type(kind.map_type.value_type)})"
    return f"helper.make_tensor_type_proto({_tensor_type(kind.tensor_type)})"


def _value(value: onnx.ValueInfoProto) -> str:
    if value.type.HasField("tensor_type"):
        return f"helper.make_tensor_value_info({value.name!r}, {_tensor_type(value.type.tensor_type)})"
    if value.type.WhichOneof("value"):
        return f"helper.make_value_info({value.name!r}, {_type(value.type)})"
    return f"helper.make_empty_tensor_value_info({value.name!r})"


def _setting(value: Any) -> str:
    if isinstance(value, list):
        return _list(map(_setting, value))
    writers: dict[type, Any] = {
        TensorProto: _tensor,
        onnx.SparseTensorProto: _sparse,
        onnx.GraphProto: _graph,
        onnx.TypeProto: _type,
    }
    return str(writers[type(value)](value)) if type(value) in writers else literal(plain_value(value))


def _node(node: onnx.NodeProto) -> str:
    words, others = [repr(node.op_type), repr(list(node.input)), repr(list(node.output))], []
    if node.domain:
        words.append(f"domain={node.domain!r}")
    for attribute in node.attribute:
        key, value = attribute.name, helper.get_attribute_value(attribute)
        if value == [] or key in _OWN_KEYWORDS:  # `make_node` cannot be given these
            kind = f"onnx.AttributeProto.{AttributeProto.AttributeType.Name(attribute.type)}"
            others.append(f"helper.make_attribute({key!r}, {_setting(value)}, attr_type={kind})")
        else:
            words.append(f"{key}={_setting(value)}" if is_name(key) else f"**{{{key!r}: {_setting(value)}}}")
    made = _wrapped("helper.make_node(", words, ")")
    if not others:
        return made
    fields = [f"{key}={word}" for key, word in zip(("op_type", "input", "output"), words, strict=False)]
    attributes = f"attribute=[*{made}.attribute, {', '.join(others)}]"
    return _wrapped("onnx.NodeProto(", [*fields, f"domain={node.domain!r}", attributes], ")")


def _graph(graph: onnx.GraphProto) -> str:
    parts = [
        _list(map(_node, graph.node)),
        repr(graph.name),
        *(_list(map(_value, g)) for g in (graph.input, graph.output)),
    ]
    weights = [_list(map(_tensor, graph.initializer))] if graph.initializer else []
    return _wrapped("helper.make_graph(", parts + weights, ")")


def _random_array(tensor: Tensor) -> str:
    """A few floats may be scales or bounds, which decide a shape, and so they stay."""
    if not tensor.is_floating_point() or tensor.numel() <= _MOST_SETTINGS:
        return array_source(tensor)
    return f"np.random.default_rng(0).random({tuple(tensor.shape)}).astype(np.{dtype_name(tensor)})"


def source(model: Model, *, any_values: bool = False) -> list[str]:
    """Lines that leave the model in `proto` and its inputs in `feed`."""
    values, proto = evaluate(model), to_onnx(model)
    inferred = onnx.shape_inference.infer_shapes(proto).graph
    optionals = {
        value.name for value in (*inferred.output, *inferred.value_info) if value.type.HasField("optional_type")
    }
    for output in proto.graph.output:
        if isinstance(values[output.name], Tensor) and output.name not in optionals:
            output.CopyFrom(typed(output.name, values[output.name]))
    opsets = ", ".join(f"helper.make_opsetid({domain!r}, {int(v)})" for domain, v in model.opsets.items())
    write = _random_array if any_values else array_source
    given = (f"{name!r}: {write(tensor)}" for name, tensor in model.inputs.items())
    return [
        *f"graph = {_graph(proto.graph)}".split("\n"),
        f"proto = helper.make_model(graph, opset_imports=[{opsets}], ir_version={proto.ir_version})",
        *_wrapped("feed = {", given, "}").split("\n"),
    ]
