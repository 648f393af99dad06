"""The implementations of an ONNX operator: ONNX Runtime's, the reference evaluator's, and its schema's own body."""

import functools
from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnx import TensorProto, helper, numpy_helper
from onnx.inliner import inline_selected_functions
from onnx.reference import ReferenceEvaluator

from mutfuzz.dialects.onnx.saturation import may_saturate, with_unsigned_weights
from mutfuzz.model.literals import is_packed
from mutfuzz.support.errors import Rejected, rejecting
from mutfuzz.support.log import dropping

Opsets = tuple[tuple[str, int], ...]
# The reference evaluator has this operator only from this opset on, which added types and changed nothing else.
LATE_OPERATOR, LATE_OPSET = "DequantizeLinear", 19


def session(proto: onnx.ModelProto) -> Any:
    """ONNX Runtime with its own rewrites off: it is the reference here."""
    onnxruntime.set_default_logger_severity(3)  # some kernels warn about themselves, on the user's terminal
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 4
    options.enable_cpu_mem_arena = False  # there may be a session for each of a thousand nodes
    return onnxruntime.InferenceSession(proto.SerializeToString(), options, providers=["CPUExecutionProvider"])


@rejecting()
def require_valid(proto: onnx.ModelProto) -> None:
    """A model is valid if ONNX's checker says so, or if ONNX Runtime takes it all the same."""
    with dropping("the checker objects", onnx.checker.ValidationError, onnx.shape_inference.InferenceError, ValueError):
        typed = onnx.shape_inference.infer_shapes(proto, check_type=True, strict_mode=True)
        for value in (*typed.graph.input, *typed.graph.output):
            if value.type.HasField("tensor_type"):
                value.type.tensor_type.shape.SetInParent()  # the checker asks for one; no runtime does
        onnx.checker.check_model(typed)
        return
    session(proto)


def ir_version(opsets: Mapping[str, int]) -> int:
    return max(4, helper.find_min_ir_version_for([helper.make_opsetid("", opsets.get("", 1))], True))


def _type_of(value: Any, is_sized: bool) -> onnx.TypeProto:
    if isinstance(value, list):
        element = helper.np_dtype_to_tensor_dtype(value[0].dtype) if value else TensorProto.FLOAT
        return helper.make_sequence_type_proto(helper.make_tensor_type_proto(element, None))
    return helper.make_tensor_type_proto(
        helper.np_dtype_to_tensor_dtype(value.dtype), value.shape if is_sized else [None] * value.ndim
    )


def _alone(node: bytes, inputs: list[onnx.ValueInfoProto], opsets: Opsets, constants: Any = ()) -> onnx.ModelProto:
    item = onnx.NodeProto.FromString(node)
    outputs = [helper.make_empty_tensor_value_info(name) for name in item.output if name]
    imports = [helper.make_opsetid(domain, version) for domain, version in opsets]
    graph = helper.make_graph([item], "node", inputs, outputs, constants)
    return helper.make_model(graph, opset_imports=imports, ir_version=ir_version(dict(opsets)))


@functools.lru_cache(maxsize=4096)
def _session_or_refusal(node: bytes, inputs: tuple[bytes, ...], opsets: Opsets) -> Any:
    try:
        with rejecting():
            return session(_alone(node, list(map(onnx.ValueInfoProto.FromString, inputs)), opsets))
    except Rejected as error:
        return str(error)


def _declared(feed: Mapping[str, Any], is_sized: bool = False) -> list[onnx.ValueInfoProto]:
    return [helper.make_value_info(name, _type_of(value, is_sized)) for name, value in feed.items()]


@rejecting()
def by_runtime(node: onnx.NodeProto, feed: Mapping[str, Any], opsets: Opsets) -> list[Any]:
    """The node's results that have a name."""
    if may_saturate(node, feed):
        node, feed = with_unsigned_weights(node, feed)
    return as_deployed(node, feed, opsets)


@rejecting()
def as_deployed(node: onnx.NodeProto, feed: Mapping[str, Any], opsets: Opsets) -> list[Any]:
    """By the very kernel that ONNX Runtime chooses for these types on this CPU."""
    if any(value is None or is_packed(getattr(value, "dtype", np.dtype(int))) for value in feed.values()):
        raise Rejected("ONNX Runtime takes no such input from NumPy")
    inputs = _declared(feed, bool(node.domain))  # one session serves all sizes, but its own operators ask for them
    runtime = _session_or_refusal(node.SerializeToString(), tuple(v.SerializeToString() for v in inputs), opsets)
    if isinstance(runtime, str):
        raise Rejected(runtime)
    if any(word in output.type for output in runtime.get_outputs() for word in ("float8", "float4", "int4", "int2")):
        raise Rejected("ONNX Runtime gives no such result to NumPy")
    return list(runtime.run(None, dict(feed)))


@rejecting()
def by_specification(node: onnx.NodeProto, feed: Mapping[str, Any], opsets: Opsets) -> list[Any]:
    if node.op_type.startswith("Optional"):  # the evaluator wraps an optional in a list, as if it were a sequence
        held = next(iter(feed.values()), None)
        return [np.asarray(held is not None) if node.op_type == "OptionalHasElement" else held]
    if node.op_type == LATE_OPERATOR and not node.domain:
        opsets = tuple((domain, version if domain else max(version, LATE_OPSET)) for domain, version in opsets)
    known = {name: value for name, value in feed.items() if value is not None}
    evaluator = ReferenceEvaluator(_alone(node.SerializeToString(), _declared(known), opsets))
    with np.errstate(all="ignore"):
        results: Any = evaluator.run(None, {name: _copy(value) for name, value in feed.items()})
    return [value if value is None or isinstance(value, list) else np.asarray(value) for value in results]


@rejecting()
def by_definition(node: onnx.NodeProto, feed: Mapping[str, Any], opsets: Opsets) -> list[Any] | None:
    """The results of the simpler operators by which its schema defines it; None if it has no such body."""
    model = _alone(node.SerializeToString(), _declared(feed, is_sized=True), opsets)
    expanded = inline_selected_functions(model, [(node.domain, node.op_type)], inline_schema_functions=True)
    if any(step.op_type == node.op_type for step in expanded.graph.node):
        return None
    with np.errstate(all="ignore"):
        return list(map(np.asarray, ReferenceEvaluator(expanded).run(None, dict(feed))))


def _copy(value: Any) -> Any:
    return None if value is None else value.copy()


def inferred(node: onnx.NodeProto, feed: Mapping[str, Any], opsets: Opsets) -> list[tuple[Any, Any]]:
    """The shape and the dtype of each result by ONNX's own inference; None for what that leaves open."""
    if not all(isinstance(value, np.ndarray) for value in feed.values()):
        return []
    constants = [numpy_helper.from_array(value, name) for name, value in feed.items()]
    model = onnx.shape_inference.infer_shapes(_alone(node.SerializeToString(), [], opsets, constants))
    found = {value.name: value.type.tensor_type for value in (*model.graph.output, *model.graph.value_info)}

    def described(kind: Any) -> tuple[Any, Any]:
        is_known = kind.HasField("shape") and all(dim.HasField("dim_value") for dim in kind.shape.dim)
        shape = tuple(dim.dim_value for dim in kind.shape.dim) if is_known else None
        return shape, helper.tensor_dtype_to_np_dtype(kind.elem_type) if kind.elem_type else None

    return [described(found[name]) for name in node.output if name]
