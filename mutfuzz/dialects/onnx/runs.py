"""Ways to run an ONNX node: as it is, in float64, with worse rounding, and with other values for undefined ones."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import onnx
import torch
from ml_dtypes import finfo

from mutfuzz.dialects.noise import Noise, Rounding
from mutfuzz.dialects.onnx.arithmetic import arithmetic
from mutfuzz.dialects.onnx.kernels import Opsets, by_runtime, by_specification, inferred
from mutfuzz.dialects.onnx.saturation import may_saturate
from mutfuzz.dialects.onnx.walk import attributes_of
from mutfuzz.dialects.undefined import Filler
from mutfuzz.model.graph import leaves, map_leaves
from mutfuzz.model.literals import to_array, to_tensor
from mutfuzz.support.errors import Rejected
from mutfuzz.support.log import dropping

_FLOATS = ("float16", "bfloat16", "float32", "float64")
# Their other operands are scales, exponents, bounds or thresholds, which every kernel takes as they are.
_PARAMETERS_AFTER_THE_FIRST = ("Resize", "Upsample", "Pow", "Dropout", "OneHot")
_CASTS = ("Cast", "CastLike")
# On integers, these can leave the range of their type.
_OVERFLOWS = frozenset(
    "Abs Add CumSum Div Einsum Gemm MatMul Mul Neg Pow ReduceL1 ReduceProd ReduceSum ReduceSumSquare Sub".split()
)
_RANDOM = ("Random", "Bernoulli", "Multinomial", "Dropout")
_MOST_RESULTS, _MOST_OPERANDS = 1 << 12, 1 << 16  # elements to arbitrate: the evaluator loops over results in Python


def _is_float(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.dtype.name in _FLOATS


def size_of(values: Any) -> int:
    return max((value.size for value in leaves(values) if value is not None), default=0)


def _wide(values: Any) -> Any:
    return map_leaves(values, lambda value: value.astype(np.float64) if _is_float(value) else value)


def agree(first: list[Any], second: list[Any]) -> bool:
    """Beyond doubt: smaller differences are left to the noise."""

    def is_close(a: Any, b: Any) -> bool:
        if a is None or b is None or a.shape != b.shape or not _is_float(a):
            return a is b or bool(np.array_equal(a, b))
        slack = max(1e-3, 16 * float(finfo(a.dtype).eps))
        a, b = _wide([a, b])
        return bool(np.allclose(a, b, slack, slack * np.abs(a[np.isfinite(a)]).max(initial=0), equal_nan=True))

    ours, theirs = list(leaves(first)), list(leaves(second))
    return len(ours) == len(theirs) and all(map(is_close, ours, theirs))


@dataclass
class Plain:
    """ONNX Runtime's kernel where it has one. With `arbitrates`, the reference evaluator's where the two disagree."""

    opsets: Opsets
    arbitrates: bool = True
    overruled: dict[str, str] = field(default_factory=dict)  # operators, by their first result
    lacks_kernels: bool = False
    avoids_saturation: bool = False  # a plain session of ONNX Runtime may give another result
    _trusted: dict[str, bool] = field(default_factory=dict)  # whether the evaluator is, for each node that was tried

    def __call__(self, node: onnx.NodeProto, feed: dict[str, Any]) -> list[Any]:
        key = "".join(node.output)
        if key in self.overruled:
            return by_specification(node, feed, self.opsets)
        try:
            results = by_runtime(node, feed, self.opsets)
        except Rejected as refusal:
            if not self.arbitrates and _is_about_arguments(refusal):
                raise
            try:
                results = by_specification(node, feed, self.opsets)
            except Rejected:
                raise refusal from None
            self.lacks_kernels = self._trusted[key] = True
            return self._as_typed(node, feed, results)
        self.avoids_saturation |= may_saturate(node, feed) and not node.domain
        is_small = size_of(results) <= _MOST_RESULTS and size_of(feed) <= _MOST_OPERANDS
        if self.arbitrates and key not in self._trusted and is_small:
            self._trusted[key] = False
            with dropping(f"the reference evaluator lacks this {node.op_type}", Rejected):
                return self._arbitrated(node, feed, results, by_specification(node, feed, self.opsets))
        return results

    def _arbitrated(self, node: onnx.NodeProto, feed: dict[str, Any], ours: list[Any], theirs: list[Any]) -> list[Any]:
        key, is_agreed = "".join(node.output), agree(ours, theirs)
        if not is_agreed:  # the evaluator has defects too, and ONNX's shape inference shows some of them
            pairs = zip(theirs, inferred(node, feed, self.opsets), strict=False)
            if node.op_type.startswith(_RANDOM) or any(shape not in (None, value.shape) for value, (shape, _) in pairs):
                return ours
            self.overruled[key] = node.op_type
        self._trusted[key] = True
        return ours if is_agreed else self._as_typed(node, feed, theirs)

    def _as_typed(self, node: onnx.NodeProto, feed: dict[str, Any], results: list[Any]) -> list[Any]:
        """The evaluator lets NumPy promote types."""
        if size_of(feed) > _MOST_OPERANDS or not (types := inferred(node, feed, self.opsets)):
            return results
        pairs = zip(results, types, strict=True)
        return [value.astype(kind) if kind and isinstance(value, np.ndarray) else value for value, (_, kind) in pairs]

    def in_float64(self, node: onnx.NodeProto, feed: dict[str, Any]) -> list[Any] | None:
        """None if neither implementation can."""
        key = "".join(node.output)
        kernels = [] if key in self.overruled else [by_runtime]
        if self._trusted.get(key):
            kernels.append(by_specification)
        for kernel in kernels:
            with dropping(f"no float64 for {node.op_type}", Rejected):
                return list(_wide(kernel(node, _wide(feed), self.opsets)))
        return None


class Specified(Plain):
    """The reference evaluator's kernels, and never ONNX Runtime's."""

    def __call__(self, node: onnx.NodeProto, feed: dict[str, Any]) -> list[Any]:
        return self._as_typed(node, feed, by_specification(node, feed, self.opsets))

    def in_float64(self, node: onnx.NodeProto, feed: dict[str, Any]) -> list[Any] | None:
        with dropping(f"no float64 for {node.op_type}", Rejected):
            return list(_wide(by_specification(node, _wide(feed), self.opsets)))
        return None


def _is_about_arguments(refusal: Rejected) -> bool:
    """ONNX Runtime has the kernel, and that finds the arguments wrong."""
    text = str(refusal).lower()
    return "status code returned" in text and not any(word in text for word in ("support", "not implemented"))


@dataclass
class Float64:
    """Runs each node in float64 where it can, and notes what came up on the way."""

    plain: Plain
    largest: float = 0.0
    epsilon: float = 0.0
    quantized: bool = False
    _types: dict[str, Any] = field(default_factory=dict)

    def __call__(self, node: onnx.NodeProto, feed: dict[str, Any]) -> list[Any]:
        narrow = {name: self._narrowed(name, value) for name, value in feed.items()}
        results = self.plain(node, narrow)
        floats = [value for value in leaves([narrow, results]) if _is_float(value)]
        self.epsilon = max([self.epsilon, *(float(finfo(value.dtype).eps) for value in floats)])
        self.quantized |= "Quantize" in node.op_type or node.op_type.startswith("QLinear")
        self._types.update(
            zip(filter(None, node.output), (getattr(value, "dtype", None) for value in results), strict=True)
        )
        if node.op_type not in _CASTS and all(map(_is_float, results)) and (wide := self.plain.in_float64(node, feed)):
            results = wide if [y.shape for y in wide] == [y.shape for y in results] else results
        for value in _wide([value for value in results if _is_float(value)]):
            self.largest = max(self.largest, float(np.abs(value[np.isfinite(value)]).max(initial=0)))
        return results

    def _narrowed(self, name: str, value: Any) -> Any:
        return value.astype(self._types[name]) if _is_float(value) and self._types.get(name) else value


@dataclass
class Jitter:
    plain: Plain
    noise: Noise

    def __call__(self, node: onnx.NodeProto, feed: dict[str, Any]) -> list[Any]:
        results = self.plain(node, feed)
        kind = arithmetic(node.op_type, attributes_of(node), list(feed.values()), results)
        is_exact = kind.rounding == Rounding.NONE and not self.noise.flushes
        if is_exact or not all(isinstance(value, np.ndarray) for value in results):
            return results
        fixed = node.input[1:] if node.op_type in _PARAMETERS_AFTER_THE_FIRST else ()
        floats = {name: to_tensor(value) for name, value in feed.items() if _is_float(value) and name not in fixed}

        def run(moved: dict[str, torch.Tensor]) -> list[torch.Tensor]:
            return list(map(to_tensor, self.plain(node, feed | {name: to_array(x) for name, x in moved.items()})))

        def run_wide(_: Any) -> list[torch.Tensor]:
            return list(map(to_tensor, self.plain.in_float64(node, feed) or [y * (1 + 1e-9) for y in _wide(results)]))

        if not floats and not any(map(_is_float, results)):
            return results
        noisy = self.noise.apply(kind, run, run_wide, floats)
        return results if noisy is None else [to_array(y).astype(x.dtype) for x, y in zip(results, noisy, strict=True)]


@dataclass
class Filled:
    plain: Plain
    filler: Filler

    def __call__(self, node: onnx.NodeProto, feed: dict[str, Any]) -> list[Any]:
        filled = {name: to_array(self.filler.without_nan(to_tensor(x))) for name, x in feed.items() if _is_float(x)}
        results = self.plain(node, feed | filled)
        is_integer = isinstance(results[0], np.ndarray) and results[0].dtype.kind in "iu"
        if is_integer and (unbounded := self._unbounded(node, feed)) is not None:
            return [to_array(self.filler.in_range(to_tensor(results[0]), to_tensor(unbounded)))]
        return results

    def _unbounded(self, node: onnx.NodeProto, feed: dict[str, Any]) -> Any:
        """What a cast from floats or an operator on signed integers would give if no type had limits."""
        first = feed.get(node.input[0]) if node.input else None
        if node.op_type in _CASTS:
            return first if _is_float(first) else None
        if node.op_type not in _OVERFLOWS or first is None or first.dtype.kind != "i":
            return None
        data = node.input[:1] if node.op_type.startswith(("Reduce", "Cum")) else node.input  # the rest are axes
        with dropping(f"{node.op_type} does not take floats", Rejected):
            wide = {name: feed[name].astype(np.float64) for name in data if name}
            return by_specification(node, feed | wide, self.plain.opsets)[0]
        return None
