"""Running a node so that its result can be held against a compiler: it is defined, and nobody disputes it."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import onnx

from mutfuzz.dialects.onnx.graph import check_fully, evaluate, to_onnx
from mutfuzz.dialects.onnx.graph import feed as feed_of
from mutfuzz.dialects.onnx.kernels import Opsets, by_definition, by_runtime, by_specification, inferred
from mutfuzz.dialects.onnx.runs import Plain, agree, size_of
from mutfuzz.dialects.onnx.walk import attributes_of, walk
from mutfuzz.model.graph import Model, leaves, map_leaves
from mutfuzz.support.errors import Rejected, rejecting
from mutfuzz.support.log import dropping

MOST_ELEMENTS = 1 << 21
_MOST_IN_LOOPS = 1 << 12
# The reference evaluator loops over the results of these in Python.
_LOOPED = ("Pool", "Conv", "Resize", "Upsample", "Grid", "Roi", "LRN", "Scatter", "GatherND", "Unpool", "Erf", "Gelu")
# The values of an operand decide how large the results of these are.
_GROWING = ("ConstantOfShape", "Expand", "OneHot", "Pad", "Range", "Resize", "Tile", "Upsample")
# By NumPy's letter for a kind of type.
_NEARER_TYPES: tuple[dict[str, str], ...] = (
    {},
    {"f": "float32", "i": "int64", "u": "int64"},
    dict.fromkeys("fiu", "float32"),
)
_SOME_OPSET = 23  # that ONNX Runtime has kernels for


class Disputed(Rejected):
    """The model runs, but nobody could say that another result is wrong."""


@dataclass(frozen=True)
class Agreed:
    """A kernel. One that `insists` refuses a node that is too large for a second opinion."""

    opsets: Opsets
    insists: bool = False
    needs_agreement: bool = True  # without it, a node only has to be defined

    def __call__(self, node: onnx.NodeProto, feed: dict[str, Any]) -> list[Any]:
        if node.op_type.startswith("Optional"):
            return by_specification(node, feed, self.opsets)
        if reason := _undefined(node, [feed.get(name) for name in node.input]):
            raise Disputed(f"{node.op_type} {reason}")
        if node.op_type in _GROWING:
            shapes = (shape or () for shape, _ in inferred(node, feed, self.opsets))
            if any(math.prod(shape) > MOST_ELEMENTS for shape in shapes):
                raise Rejected("too large")
        results = self._of_both(node, feed)
        if _is_rarely_meant(feed.get(node.input[0]) if node.input else None):
            self._require_its_definition(node, feed, results)
        return results

    def _require_its_definition(self, node: onnx.NodeProto, feed: dict[str, Any], results: list[Any]) -> None:
        """Only its values count: the evaluator gets the shapes of some bodies wrong."""
        defined = None
        with dropping(f"the body of {node.op_type} does not run", Rejected):
            defined = by_definition(node, feed, self.opsets)
        if defined and list(map(np.shape, defined)) == list(map(np.shape, results)) and not agree(results, defined):
            raise Disputed(f"the implementations of {node.op_type} depart from the body in its schema")

    def _of_both(self, node: onnx.NodeProto, feed: dict[str, Any]) -> list[Any]:
        try:
            results = by_runtime(node, feed, self.opsets)
        except Rejected as refusal:
            if not _lacks_the_kernel(refusal):
                raise
            return self._without_runtime(node, feed)
        if self._is_affordable(node, results) and self.needs_agreement:
            second = None
            with dropping(f"the reference evaluator lacks this {node.op_type}", Rejected):
                second = by_specification(node, feed, self.opsets)
            _require_agreement(node, results, second)
        return results

    def _is_affordable(self, node: onnx.NodeProto, values: Any) -> bool:
        is_slow = any(word in node.op_type for word in _LOOPED) and size_of(values) > _MOST_IN_LOOPS
        if is_slow and self.insists:
            raise Rejected("too large for a second opinion")
        return not is_slow

    def _without_runtime(self, node: onnx.NodeProto, feed: dict[str, Any]) -> list[Any]:
        """ONNX Runtime lacks the type or the opset, so it is asked about the nearest that it has."""
        self._is_affordable(node, feed)
        results = Plain(self.opsets, arbitrates=False)(node, feed)
        older = tuple((domain, min(version, _SOME_OPSET)) for domain, version in self.opsets)
        for types in _NEARER_TYPES:
            converted = map_leaves(feed, partial(_converted, types))
            second = None
            with dropping(f"ONNX Runtime has no such {node.op_type}", Rejected):
                second = by_runtime(node, converted, older)
            if second is not None:
                pairs = zip(leaves(second), leaves(results), strict=False)
                _require_agreement(node, results, [theirs.astype(ours.dtype) for theirs, ours in pairs])
                return results
        raise Disputed(f"only the reference evaluator runs this {node.op_type}")


def is_disputed(model: Model) -> bool:
    proto = to_onnx(model)
    try:
        walk(proto.graph, feed_of(proto, list(model.inputs.values())), Agreed(tuple(model.opsets.items())))
    except Rejected as error:
        return isinstance(error, Disputed)
    return any(attribute.HasField("g") for node in proto.graph.node for attribute in node.attribute) and _is_stale(
        model
    )


def _is_stale(model: Model) -> bool:
    """A subgraph declares its shapes, and an edit outside it may have changed the true ones."""
    with dropping("the checker objects", Rejected), rejecting():
        check_fully(model, evaluate(model))
        return False
    return True


def _is_rarely_meant(operand: Any) -> bool:
    """ONNX tests an operator against its body only on ordinary floats."""
    return isinstance(operand, np.ndarray) and (operand.dtype.kind in "iub" or not operand.size)


def _converted(types: dict[str, str], array: Any) -> Any:
    return array.astype(types.get(array.dtype.kind, array.dtype))


def _lacks_the_kernel(refusal: Rejected) -> bool:
    return any(words in str(refusal) for words in ("NOT_IMPLEMENTED", "ValidateOpsetForDomain", "*guarantees*"))


def _require_agreement(node: onnx.NodeProto, first: list[Any], second: list[Any] | None) -> None:
    if second is not None and not agree(first, second):
        raise Disputed(f"ONNX Runtime and the reference evaluator disagree about {node.op_type}")


def _undefined(node: onnx.NodeProto, operands: list[Any]) -> str | None:
    """What the specification leaves open, even where both implementations happen to do the same."""
    operator = node.op_type
    if operator in ("Div", "Mod") and not operands[1].all():
        return "divides by zero"
    if operator == "Pow" and operands[0].dtype.kind != "f" and not _are_counts(operands[1], 16):
        return "raises an integer to a power that is no small whole number"
    if operator == "DynamicQuantizeLinear" and not operands[0].size:
        return "takes the range of no values"
    if operator == "BitShift" and not _are_counts(operands[1], 8 * operands[0].itemsize):
        return "shifts past the type's width"
    if operator in ("Cast", "CastLike") and operands[0].dtype.kind == "f" and operands[0].size:
        to = attributes_of(node).get("to")
        target = onnx.helper.tensor_dtype_to_np_dtype(to) if to else operands[1].dtype
        low, high = float(operands[0].min()), float(operands[0].max())
        if target.kind in "iu" and not np.iinfo(target).min <= low <= high <= np.iinfo(target).max:
            return "is out of range"
    if operator.startswith("Scatter") and attributes_of(node).get("reduction", b"none") == b"none":
        return "writes to one place twice" if _has_repeats(node, *operands[:2]) else None
    if operator == "MaxUnpool" and len(np.unique(operands[1])) < operands[1].size:
        return "writes to one place twice"
    return None


def _are_counts(values: Any, limit: int) -> bool:
    return bool(((values >= 0) & (values < limit) & (values % 1 == 0)).all())


def _has_repeats(node: onnx.NodeProto, data: Any, indices: Any) -> bool:
    if node.op_type == "ScatterND":
        rows = indices.reshape(-1, indices.shape[-1]) % data.shape[: indices.shape[-1]]
        return len(np.unique(rows, axis=0)) < len(rows)
    axis = attributes_of(node).get("axis", 0)
    return bool((np.diff(np.sort(indices % data.shape[axis], axis), axis=axis) == 0).any())
