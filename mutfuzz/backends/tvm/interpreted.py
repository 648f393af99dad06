"""A model that is interpreted instead of compiled, and the kinds of kernel that this leaves untested."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import tvm_ffi
from torch import Tensor

from mutfuzz.backends.monitor import FORM, Monitor
from mutfuzz.backends.tvm.interpreter import Interpreter, operator_of
from mutfuzz.model.graph import map_leaves
from mutfuzz.routes.exported import Exported

_LONG = 16  # from here on, a size or another integer is large
_LARGE = 16.0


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
        has_a_shape = type(getattr(binding.var.ty, "shape", None)).__name__
        attributes = tvm_ffi.structural_hash(binding.value.attrs)
        form = repr((operator_of(binding), attributes, has_a_shape, map_leaves(arguments, _kind)))
        self.forms.add(FORM + hashlib.sha256(form.encode()).hexdigest()[:16])
        return super().applied(binding, arguments)


def _kind(value: Any) -> object:
    """What a kernel may treat differently."""
    if type(value) is int:
        return "negative" if value < 0 else "long" if value >= _LONG else min(value, 2)
    if not isinstance(value, Tensor):
        return value
    numbers = value.double()
    has_negatives, has_zeros = bool((numbers < 0).any()), bool((numbers == 0).any())
    is_tame = bool((numbers.abs() < _LARGE).all())
    return value.dtype, list(map(_kind, value.shape)), has_negatives, has_zeros, is_tame
