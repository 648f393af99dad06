"""Running a Relax function without any of TVM's kernels, to see whether the graph itself is right."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor
from tvm import relax

from mutfuzz.dialects.tvmscript.relax.semantics import MEANINGS
from mutfuzz.model.graph import map_leaves
from mutfuzz.model.literals import to_tensor
from mutfuzz.model.values import tensors_in


def operator_of(binding: Any) -> str | None:
    """The name of the operator that a binding calls, such as `relax.nn.conv2d`."""
    operator: Any = getattr(binding.value, "op", None)
    return str(operator.name) if type(operator).__name__ == "Op" else None


def bindings_of(function: Any) -> list[Any]:
    return [binding for block in function.body.blocks for binding in block.bindings]


def calls_in(mod: Any) -> Iterator[tuple[str, Any]]:
    """Each call of an operator, with that operator's name: in every function, and in branches too."""
    found: list[Any] = []
    for function in mod.functions.values():
        if isinstance(function, relax.Function):
            relax.analysis.post_order_visit(function, found.append)
    for call in found:
        if type(getattr(call, "op", None)).__name__ == "Op":
            yield str(call.op.name), call


class Interpreter:
    """Each operator is computed in float64, and its result is rounded to the type that the graph gives it.

    Raises NotImplementedError for what `semantics` lacks, and PyTorch's errors for an impossible call.
    """

    def __init__(self, function: Any, inputs: list[Tensor]) -> None:
        self.values: dict[Any, Any] = {}
        sizes: dict[Any, int] = {}
        for parameter, x in zip(function.params, inputs, strict=True):
            declared = zip(parameter.ty.shape, x.shape, strict=True)
            sizes |= {size: length for size, length in declared if type(size).__name__.endswith("Var")}
        self.function = function.bind_symbolic_vars(sizes) if sizes else function
        self.values.update(zip(self.function.params, inputs, strict=True))

    def run(self) -> list[Tensor]:
        return tensors_in(self._value(self.function.body))

    def _value(self, expression: Any) -> Any:
        match type(expression).__name__:
            case "Var" | "DataflowVar" if expression in self.values:
                return self.values[expression]
            case "GenericConst" if hasattr(expression.value, "numpy"):
                return to_tensor(expression.value.numpy())
            case "IntImm" | "FloatImm":
                return expression.value
            case "Tuple":
                return tuple(map(self._value, expression.fields))
            case "ShapeExpr":
                return tuple(map(self._value, expression.values))
            case "TupleGetItem":
                return self._value(expression.tuple_value)[expression.index]
            case "If":
                return self._value(expression.true_branch if self._value(expression.cond) else expression.false_branch)
            case "SeqExpr":
                for block in expression.blocks:
                    for binding in block.bindings:
                        self.values[binding.var] = self.bound(binding)
                return self._value(expression.body)
            case other:
                raise NotImplementedError(other)

    def bound(self, binding: Any) -> Any:
        if not (name := operator_of(binding)):
            return self._value(binding.value)
        if name.removeprefix("relax.") not in MEANINGS:
            raise NotImplementedError(name)
        return self.applied(binding, [self._value(argument) for argument in binding.value.args])

    def applied(self, binding: Any, arguments: list[Any]) -> Any:
        meaning = MEANINGS[str(binding.value.op.name).removeprefix("relax.")]
        return _as_declared(meaning(binding.value.attrs, *map_leaves(arguments, _widened)), binding.var.ty)


def _widened(value: Any) -> Any:
    return value.double() if isinstance(value, Tensor) and value.is_floating_point() else value


def dtype_of(kind: Any) -> torch.dtype | None:
    """That of a Relax tensor type."""
    return getattr(torch, str(getattr(kind, "dtype", "")).removeprefix("T."), None)


def _as_declared(value: Any, kind: Any) -> Any:
    if isinstance(value, tuple) and hasattr(kind, "fields"):
        return tuple(map(_as_declared, value, kind.fields))
    return value.to(dtype_of(kind) or value.dtype) if isinstance(value, Tensor) else value
