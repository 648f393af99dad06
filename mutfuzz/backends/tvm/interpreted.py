"""A model that is interpreted instead of compiled, and the kinds of kernel that this leaves untested."""

import bisect
import hashlib
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import tvm_ffi
from torch import Tensor

from mutfuzz.backends.monitor import FORM, Monitor
from mutfuzz.backends.tvm.interpreter import Interpreter, operator_of
from mutfuzz.dialects.tvmscript.relax.semantics import ELEMENTWISE
from mutfuzz.model.graph import leaves, map_leaves
from mutfuzz.routes.exported import Exported
from mutfuzz.support.errors import Rejected

_LONG, _MANY = 32, 4096  # for an axis, and for the elements of a tensor
_MAGNITUDES = (2.0**4, 2.0**7, 2.0**15, 2.0**31, math.inf)  # a value from each on may overflow somewhere


@dataclass
class Interpreted:
    mod: Any
    exported: Exported
    monitor: Monitor
    runnable: bool = True

    def run(self, inputs: Sequence[Tensor]) -> list[Tensor]:
        interpreter = _Noting(self.mod["main"], self.exported.select(inputs))
        outputs = interpreter.run()
        self.monitor.features |= interpreter.forms
        return outputs


class _Noting(Interpreter):
    """A form is an operator with its attributes, and with the kind of each operand."""

    def __init__(self, function: Any, inputs: list[Tensor]) -> None:
        super().__init__(function, inputs)
        self.forms: set[str] = set()

    def applied(self, binding: Any, arguments: list[Any]) -> Any:
        operator, attributes = str(operator_of(binding)), tvm_ffi.structural_hash(binding.value.attrs)
        tensors = [value for value in leaves(arguments) if isinstance(value, Tensor)]
        shapes = {tensor.shape for tensor in tensors}
        is_shape_blind = operator.removeprefix("relax.") in ELEMENTWISE and len(shapes) == 1
        of_shapes = [] if is_shape_blind else [_kind_of_shape(tensor.shape) for tensor in tensors]
        form = repr((operator, attributes, len(shapes), of_shapes, map_leaves(arguments, _kind)))
        self.forms.add(FORM + hashlib.sha256(form.encode()).hexdigest()[:16])
        result = super().applied(binding, arguments)
        _require_declared_shapes(result, binding.var.ty)
        return result


def _require_declared_shapes(value: Any, kind: Any) -> None:
    """A kernel computes as many elements as TVM has inferred, and the interpreter as many as there should be."""
    if isinstance(value, tuple):
        for item, field in zip(value, getattr(kind, "fields", ()), strict=False):
            _require_declared_shapes(item, field)
    elif isinstance(value, Tensor):
        declared = [getattr(size, "value", None) for size in getattr(kind.shape, "values", [None])]
        if declared != list(value.shape):
            raise Rejected("TVM infers another shape, or none")


def _kind_of_shape(shape: Sequence[int]) -> tuple[object, ...]:
    return len(shape), 0 in shape, 1 in shape, max(shape, default=0) >= _LONG


def _kind(value: Any) -> object:
    """What a kernel may treat differently."""
    if type(value) is int:
        return "negative" if value < 0 else min(value, 2)
    if not isinstance(value, Tensor):
        return value
    numbers = value.double()
    largest = float(numbers.abs().nan_to_num(math.inf, math.inf).max()) if value.numel() else 0.0
    signs = bool((numbers < 0).any()), bool((numbers == 0).any())
    return value.dtype, signs, bisect.bisect(_MAGNITUDES, largest), value.numel() >= _MANY
