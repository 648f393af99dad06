"""The converter at fault: the one that raised, or the first whose result differs from the exported graph's."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor, fx
from tvm import relax

from mutfuzz.backends.base import Accusation
from mutfuzz.backends.tvm.importers import imported
from mutfuzz.backends.tvm.interpreter import Interpreter, dtype_of
from mutfuzz.backends.tvm.sources import frames
from mutfuzz.dialects.torch.catalog import ELEMENTWISE
from mutfuzz.model.config import Config
from mutfuzz.model.graph import family, leaves
from mutfuzz.model.source import Location, python_location
from mutfuzz.model.verdict import IMPORTER, Symptom
from mutfuzz.routes.exported import Exported
from mutfuzz.support import pycode
from mutfuzz.support.errors import Rejected, rejecting
from mutfuzz.support.log import dropping
from mutfuzz.support.pycode import Invocation

_FILES = "/relax/frontend/(torch|onnx)/"
_TABLE = "create_convert_map"  # many converters are nameless functions in it
_ULPS = 16  # by which a converter that is right may differ
_SHARE = 0.01  # of the graph's largest error, from which an error is not rounding


@dataclass(frozen=True)
class _Conversion:
    call: Invocation
    operator: str
    outputs: tuple[str, ...]  # their names in the exported graph
    is_in_place: bool = False

    @property
    def results(self) -> list[Any]:
        """Expressions; none if the converter raised."""
        return list(_fields(self.call.result))


def _fields(value: Any) -> Iterator[Any]:
    for leaf in leaves(value):
        if isinstance(leaf, relax.Tuple):
            yield from _fields(list(leaf.fields))
        elif leaf is not None:
            yield leaf


def locate(exported: Exported, config: Config, accusation: Accusation) -> Location | None:
    mod, outcome = None, accusation.outcome
    with pycode.invocations(_FILES) as root, dropping("the import fails", Rejected), rejecting():
        mod = imported(replace(exported, memo={}), config)
    conversions, expected = list(_conversions(root)), {}
    with dropping("the exported graph does not run", Rejected):
        expected = exported.values()
    has_raised = outcome.stage == IMPORTER and outcome.symptom == Symptom.RAISED
    if found := _first_misdeclared(conversions, expected, must_know_shapes=outcome.symptom == Symptom.RAISED):
        lacks_a_shape = not all(isinstance(kind.shape, relax.ShapeExpr) for _, kind in _declared(found, expected))
        is_only_unproven = (config.dynamic or lacks_a_shape) and family(found.operator) in ELEMENTWISE
        if is_only_unproven and _has_dtypes(found, expected):  # that its operands' symbolic sizes are equal
            return None
        if lacks_a_shape:
            found = next(filter(_is_left_unfolded, conversions[: conversions.index(found)]), found)
        return _place(found, is_about_types=not _has_dtypes(found, expected))
    if has_raised:
        place = frames.python(frames.without_a_victim(outcome, _FILES), _FILES)
        is_dispatcher = place and place.source.function.endswith(("_convert_operator", "_construct_nodes"))
        is_in_the_table = place and place.source.function.endswith(_TABLE)
        return _place(conversions[-1]) if (is_dispatcher or is_in_the_table) and conversions else place
    found = _first_wrong(conversions, expected, _interpreted(mod, exported)) if mod else None
    found = found or _only_suspect(conversions, accusation.operator)
    return _place(found) if found else None


def _conversions(root: Invocation) -> Iterator[_Conversion]:
    for call in root.walk():
        node = call.arguments.get("node")
        if call.caller in frames.DISPATCHERS and isinstance(node, fx.Node) and call.name != "retrieve_args":
            layer = getattr(call.arguments.get("self"), "named_modules", {}).get(node.target)
            name = type(layer).__name__ if node.op == "call_module" else getattr(node.target, "__name__", node.target)
            operator = str(name).partition(".")[0]
            is_in_place = operator.endswith("_") or bool(node.kwargs.get("inplace") or getattr(layer, "inplace", False))
            if not _picks_a_result(operator, node, call):
                yield _Conversion(call, operator, (node.name,), is_in_place)
        elif call.name == "_convert_operator":
            converter = next((inner for inner in call.inner if inner.name.startswith("_impl_v")), None)
            outputs = tuple(call.context["node"].output) if "node" in call.context else ()
            if converter:
                yield _Conversion(replace(converter, result=call.result), call.arguments["op_name"], outputs)


def _picks_a_result(operator: str, node: fx.Node, call: Invocation) -> bool:
    """Such a `getitem` only hands on what another converter made."""
    source = getattr(call.arguments.get("self"), "env", {}).get(node.args[0]) if operator == "getitem" else None
    return isinstance(source, list | tuple) or isinstance(getattr(source, "ty", None), relax.TupleType)


def _pairs(conversion: _Conversion, expected: dict[str, Any], actual: list[Any]) -> list[tuple[Tensor, Any]]:
    """Of a normalization's results only the first counts: PyTorch and Relax mean other things by the rest."""
    tensors = list(leaves([expected.get(name) for name in conversion.outputs]))
    count = 1 if len(tensors) != len(actual) or "norm" in conversion.operator.lower() else len(tensors)
    return [(x, y) for x, y in zip(tensors[:count], actual, strict=False) if isinstance(x, Tensor)]


def _declared(conversion: _Conversion, expected: dict[str, Any]) -> list[tuple[Tensor, Any]]:
    kinds = [getattr(result, "ty", None) for result in conversion.results]
    kinds = [field for kind in kinds for field in getattr(kind, "fields", [kind])]
    return [(x, kind) for x, kind in _pairs(conversion, expected, kinds) if isinstance(kind, relax.TensorType)]


def _has_dtypes(conversion: _Conversion, expected: dict[str, Any]) -> bool:
    return all(dtype_of(kind) in (None, x.dtype) for x, kind in _declared(conversion, expected))


def _first_misdeclared(
    conversions: list[_Conversion], expected: dict[str, Any], must_know_shapes: bool
) -> _Conversion | None:
    def has_shape(x: Tensor, kind: Any) -> bool:
        if not isinstance(kind.shape, relax.ShapeExpr):
            return not must_know_shapes
        sizes = [getattr(size, "value", None) for size in kind.shape.values]
        return len(sizes) == x.dim() and all(size in (None, n) for size, n in zip(sizes, x.shape, strict=True))

    for conversion in conversions:
        if not (_has_dtypes(conversion, expected) and all(has_shape(*p) for p in _declared(conversion, expected))):
            return conversion
    return None


def _is_left_unfolded(conversion: _Conversion) -> bool:
    """ONNX computes sizes with ordinary operators. One that is left to run time costs its readers their shapes."""

    def is_known(value: Any) -> bool:
        return not isinstance(value, relax.Var | relax.Call) or not isinstance(value.ty, relax.TensorType)

    operands = list(_fields(conversion.call.arguments.get("inputs")))
    holds_sizes = all(dtype_of(getattr(result, "ty", None)) == torch.int64 for result in conversion.results)
    return (
        bool(operands) and holds_sizes and all(map(is_known, operands)) and not all(map(is_known, conversion.results))
    )


def _interpreted(mod: Any, exported: Exported) -> Interpreter | None:
    """With the values up to the first operator that cannot be interpreted."""
    interpreter = None
    with dropping("the imported graph cannot be interpreted to its end", Rejected), rejecting():
        interpreter = Interpreter(mod["main"], exported.select(exported.inputs))
        interpreter.run()
    return interpreter


def _first_wrong(
    conversions: list[_Conversion], expected: dict[str, Any], interpreter: Interpreter | None
) -> _Conversion | None:
    errors = [_error(conversion, expected, interpreter) for conversion in conversions] if interpreter else []
    least = _SHARE * min(1.0, max(errors, default=0.0))
    return next((conversion for conversion, error in zip(conversions, errors, strict=False) if error > least), None)


def _error(conversion: _Conversion, expected: dict[str, Any], interpreter: Interpreter) -> float:
    """Relative to the largest value. It is 0 within rounding, and where it cannot be told."""
    with dropping("a converter's result cannot be interpreted", Rejected), rejecting():
        # An ONNX converter may return a call that is not bound to a variable yet.
        values = [interpreter.bound(SimpleNamespace(value=result, var=result)) for result in conversion.results]
        pairs = _pairs(conversion, expected, list(leaves(values)))
        return max((_distance(x, y) for x, y in pairs if isinstance(y, Tensor)), default=0.0)
    return 0.0


def _distance(expected: Tensor, actual: Tensor) -> float:
    if expected.shape != actual.shape:
        return math.inf
    x, y = expected.double(), actual.double()
    differs = ~torch.isclose(x, y, rtol=0, atol=0, equal_nan=True)
    if not differs.any():
        return 0.0
    scale = float(x.nan_to_num(0, 0, 0).abs().max()) or 1.0
    error = float((x - y)[differs].abs().nan_to_num(math.inf, math.inf).max()) / scale
    return error if not expected.is_floating_point() or error > _ULPS * torch.finfo(expected.dtype).eps else 0.0


def _only_suspect(conversions: list[_Conversion], operator: str) -> _Conversion | None:
    """Where no result is seen to be wrong: the converter of a lost write, or of the one operator that matters."""
    working = [conversion for conversion in conversions if conversion.operator != "Constant"]
    in_place = [conversion for conversion in working if conversion.is_in_place]
    named = [conversion for conversion in working if family(conversion.operator) == operator]
    for suspects in (in_place, working, named):
        if len({(suspect.call.file, suspect.call.line) for suspect in suspects}) == 1:
            return suspects[0]
    return None


def _place(conversion: _Conversion, *, is_about_types: bool = False) -> Location:
    """A converter reads the arguments, and may leave the rest, the type of the result included, to a shared routine."""
    call = conversion.call
    while call.inner and call.name != "<lambda>":
        last = call.inner[-1]
        if not (call.delegates_to(last.name) or (is_about_types and last.name.endswith("_impl"))):
            break
        call = last
    builder = call
    while builder.tail and not frames.is_a_helper(builder.tail.name):
        builder = builder.tail
    place, of_builder = (python_location(each.file, each.line, frames.PACKAGE) for each in (call, builder))
    source = of_builder.source
    if source.function.endswith(_TABLE):
        source = source.model_copy(update={"function": f"{source.function}[{conversion.operator}]"})
    return place.model_copy(update={"builder": source})
