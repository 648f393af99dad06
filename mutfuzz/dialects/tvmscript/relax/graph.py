"""Running a graph of Relax calls by what its operators mean, with none of TVM's kernels."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor

from mutfuzz.dialects.noise import Arithmetic, Rounding, widened
from mutfuzz.dialects.tvmscript.relax import calls
from mutfuzz.dialects.tvmscript.relax.calls import Argument, Call, TensorType
from mutfuzz.dialects.tvmscript.relax.semantics import MEANINGS
from mutfuzz.dialects.tvmscript.tir import loops
from mutfuzz.dialects.tvmscript.tir.numbers import Filled, Jittered, Numbers, Wide
from mutfuzz.dialects.tvmscript.tir.signature import Signature
from mutfuzz.dialects.undefined import is_integer
from mutfuzz.model.graph import PICK, Model, Values
from mutfuzz.model.literals import dtype_name, to_array, to_tensor
from mutfuzz.model.values import tensors_in

Symbols = Mapping[str, int]

_BY_NAME = {
    Rounding.ONCE: "add divide multiply square subtract",
    Rounding.SOME: "exp floor_divide floor_mod mod nn.leakyrelu nn.prelu outer power rsqrt sqrt arange",
    Rounding.SUM: "cumprod cumsum einsum index_put matmul prod scatter_elements scatter_nd sum",
    Rounding.NEAR_ONE: "acos acosh asin asinh atan atan2 atanh cosh erf log_add_exp nn.gelu nn.gelu_tanh "
    "nn.log_softmax nn.selu nn.silu nn.softplus sigmoid sinh tanh",
    Rounding.APPROXIMATED: "cos log sin tan",
    Rounding.SAMPLES: "image.grid_sample image.resize2d image.resize3d",
}
_ROUNDING = {name: rounding for rounding, names in _BY_NAME.items() for name in names.split()}
_AVERAGES = ("mean", "avg_pool", "_norm", "softmax", "std", "variance", "attention")
_MAY_OVERFLOW = ("add", "astype", "multiply", "power", "square", "subtract")


def symbols_of(model: Model) -> dict[str, int]:
    pairs = ((x, axis, name) for key, x in model.inputs.items() for axis, name in model.symbols.get(key, {}).items())
    symbols: dict[str, int] = {}
    for x, axis, name in pairs:
        if symbols.setdefault(name, x.shape[axis]) != x.shape[axis]:
            raise ValueError(f"{name} stands for two sizes")
    return symbols


def _arithmetic(call: Call, operands: list[Tensor]) -> Arithmetic:
    name, longest = call.operator, max((size for x in operands[:2] for size in x.shape), default=1)
    if name == "astype" and call.results[0].dtype in ("float16", "bfloat16"):
        return Arithmetic(Rounding.ALWAYS)  # a fused kernel may skip the rounding
    if name.startswith("nn.conv"):
        return Arithmetic(Rounding.SUM, max(1, operands[1][0].numel()))
    if any(part in name for part in _AVERAGES) and name not in _ROUNDING:
        is_centred = name.endswith(("layer_norm", "group_norm", "instance_norm"))
        return Arithmetic(Rounding.ALWAYS, max(longest, 1), is_one_signed=True, centres=is_centred)
    rounding = _ROUNDING.get(name, Rounding.NONE)
    return Arithmetic(rounding, max(longest, 1) if rounding == Rounding.SUM else 1, name in ("sum", "cumsum"))


def _argument(argument: Argument, operands: list[Tensor], symbols: Symbols) -> Any:
    match argument:
        case calls.Operand(position):
            return operands[position]
        case calls.Group(items):
            return tuple(_argument(item, operands, symbols) for item in items)
        case calls.Shape(sizes):
            return loops.shape_of(sizes, symbols)
    return loops.size_of(argument.value, symbols)


def _ones(kinds: tuple[TensorType, ...], symbols: Symbols) -> list[Tensor]:
    return [torch.ones(loops.shape_of(kind.shape, symbols), dtype=getattr(torch, kind.dtype)) for kind in kinds]


@dataclass
class Run:
    """Each operator is computed in float64, and its result is rounded to its type. `numbers` says how."""

    numbers: Numbers = field(default_factory=Numbers)
    is_lenient: bool = False  # what cannot be interpreted gives ones; else it raises NotImplementedError

    def values(self, model: Model) -> Values:
        symbols, values = symbols_of(model), {**model.inputs, **model.constants}
        for node in model.nodes:
            operands = [values[name] for name in node.operands]
            if node.op == PICK:
                values[node.name] = operands[0][node.args[1]]
            else:
                call = calls.call_of(node)
                results = self._results(call, operands, symbols)
                values[node.name] = tuple(results) if call.gives_a_tuple else results[0]  # type: ignore[assignment]
        return values

    def _results(self, call: Call, operands: list[Tensor], symbols: Symbols) -> list[Tensor]:
        is_wide = isinstance(self.numbers, Wide)
        if not is_wide and list(map(dtype_name, operands)) != [kind.dtype for kind in call.operands]:
            raise ValueError(f"{call.operator} has operands of other types than it was written for")
        if call.operator == calls.ALIAS:
            return operands
        try:
            return self._of_a_kernel(call, operands, symbols) if call.kernel else self._meant(call, operands, symbols)
        except NotImplementedError:
            if not self.is_lenient:
                raise
        if [x.shape for x in operands] != [loops.shape_of(kind.shape, symbols) for kind in call.operands]:
            raise ValueError(f"{call.operator} has operands of other shapes than it was written for")
        return _ones(call.results, symbols)

    def _of_a_kernel(self, call: Call, operands: list[Tensor], symbols: Symbols) -> list[Tensor]:
        assert call.kernel
        parameters, given = call.kernel.parameters, _argument(call.arguments[0], operands, symbols)
        given = [x if isinstance(x, Tensor) else torch.tensor(x) for x in given]
        in_place: Any = dict(call.attributes).get("inplace_indices") or [-1] * len(call.results)
        outputs = []
        for position, blank in zip(in_place, _ones(call.results, symbols), strict=True):
            outputs.append(len(given) if position < 0 else position)
            given += [torch.full_like(blank, loops.UNWRITTEN)] if position < 0 else []
        if len(given) != len(parameters):
            raise NotImplementedError("a kernel that takes sizes as parameters")
        signature = Signature(parameters, tuple(range(len(given))), tuple(outputs))
        return list(map(to_tensor, signature.run_as_reference(call.kernel, list(map(to_array, given)), self.numbers)))

    def _meant(self, call: Call, operands: list[Tensor], symbols: Symbols) -> list[Tensor]:
        if not (meaning := MEANINGS.get(call.operator)):
            raise NotImplementedError(f"the operator {call.operator}")
        attributes, dtypes = SimpleNamespace(**dict(call.attributes)), [getattr(torch, k.dtype) for k in call.results]

        def wide(tensors: list[Tensor]) -> list[Tensor]:
            results = meaning(attributes, *(_argument(each, widened(tensors), symbols) for each in call.arguments))
            pairs = zip(tensors_in(results), dtypes, strict=True)
            return [y.double() if dtype.is_floating_point else y.to(dtype) for y, dtype in pairs]

        def plain(tensors: list[Tensor]) -> list[Tensor]:
            return [y.to(dtype).contiguous() for y, dtype in zip(wide(tensors), dtypes, strict=True)]

        match self.numbers:
            case Wide() as numbers:
                return [_noted(y, kind, numbers) for y, kind in zip(wide(operands), call.results, strict=True)]
            case Jittered(noise=noise):
                return noise.apply(_arithmetic(call, operands), plain, wide, operands) or plain(operands)
            case Filled(filler=filler):
                results = list(map(filler.without_nan, plain(operands)))
                if call.operator in _MAY_OVERFLOW and is_integer(results[0]) and results[0].is_signed():
                    return [filler.in_range(results[0], meaning(attributes, *(x.double() for x in operands)))]
                return results
        return plain(operands)


def _noted(result: Tensor, kind: TensorType, numbers: Wide) -> Tensor:
    if result.is_floating_point() and result.numel():
        numbers.rounder(kind.dtype)(float(result.abs().nan_to_num(0, 0, 0).max()))
    return result
