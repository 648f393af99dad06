"""Finding the operator whose kernel is wrong or missing, and the attributes that this takes."""

import functools
import inspect
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor
from tvm import relax

from mutfuzz.backends.monitor import Monitor
from mutfuzz.backends.tvm import compiler, prefixes, settings, targets
from mutfuzz.backends.tvm.interpreter import Interpreter, bindings_of, operator_of
from mutfuzz.model.config import Config
from mutfuzz.model.values import tensors_in
from mutfuzz.routes.exported import Exported
from mutfuzz.support.errors import Rejected, rejecting
from mutfuzz.support.log import dropping

_NEAR = 1e-2  # the relative distance up to which two wrong results are the same one


def are_near(first: list[Tensor], second: list[Tensor]) -> bool:
    def is_near(a: Tensor, b: Tensor) -> bool:
        if a.shape != b.shape:
            return False
        scale = float(a.double().nan_to_num(0, 0, 0).abs().max()) if a.numel() else 0.0
        return torch.allclose(a.double(), b.double(), rtol=0, atol=_NEAR * scale, equal_nan=True)

    return len(first) == len(second) and all(map(is_near, first, second))


def first_wrong_kernel(mod: Any, interpreter: Interpreter, exported: Exported, config: Config) -> Any:
    """The binding of the first operator whose kernel disagrees with the interpreter, if one is seen to."""
    calls = [binding for _, binding in prefixes.operators(mod)]
    if len(calls) == 1:
        return calls[0]
    meant = [interpreter.values[b.var] for b in bindings_of(interpreter.function) if operator_of(b)]
    with dropping("a part of the graph does not compile", Rejected), rejecting():
        for binding, value in zip(calls, meant, strict=True):
            part = compiler.optimize(prefixes.ending_in(mod, binding), config, Monitor())
            computed = compiler.link(part, exported, config, Monitor()).run(exported.inputs)
            if tensors_in(value) and not are_near(tensors_in(value)[:1], computed[:1]):
                return binding
    return None


def broken_type(mod: Any, exported: Exported, config: Config) -> str | None:
    """A dtype of the module in which small whole numbers do not survive, so that every operator goes wrong in it."""
    bindings = [binding for _, binding in prefixes.operators(mod)]
    kinds = [each.ty for each in (*mod["main"].params, *(binding.var for binding in bindings))]
    plain = config.but(opt=0, passes=()).with_value(settings.SCHEDULE, settings.SCHEDULE.default)
    numbers = relax.const([1.0, 2.0, 3.0], "float32")
    dtypes = {str(kind.dtype).removeprefix("T.") for kind in kinds if hasattr(kind, "dtype")} - {"bool"}
    for dtype in sorted(dtypes | ({"float16"} if "ToMixedPrecision" in config.passes else set())):
        with dropping("the conversion does not compile or run", Rejected), rejecting():
            builder = relax.BlockBuilder()
            with builder.function("main", [relax.Var(each.name, each.ty) for each in mod["main"].params]):
                builder.emit_func_output(builder.emit(relax.op.astype(relax.op.astype(numbers, dtype), "float32")))
            part = compiler.optimize(builder.get(), plain, Monitor())
            if compiler.link(part, exported, plain, Monitor()).run(exported.inputs)[0].tolist() != [1, 2, 3]:
                return dtype
    return None


def without_kernels(mod: Any, config: Config) -> list[tuple[str, Any]]:
    """The operators that legalization leaves as they are, each with its binding."""
    with targets.tvm_target(config):
        for step in (relax.backend.DispatchSortScan(), relax.transform.LegalizeOps()):
            mod = step(mod)
    operators = prefixes.operators(mod)
    return [
        (name, b) for name, b in operators if not name.startswith("relax.call_") and b.value.op.get_attr("FLegalize")
    ]


def needed_switches(mod: Any, binding: Any, exported: Exported, config: Config) -> Iterator[str]:
    """The attributes that choose what a failing operator computes, and at whose defaults its kernel is right.

    Where it fails at a default too, the search goes on from there.
    """
    call = binding.value
    make = functools.reduce(getattr, call.op.name.split(".")[1:], relax.op)
    parameters = inspect.signature(make).parameters
    fields = () if call.attrs is None else type(call.attrs).__tvm_ffi_type_info__.fields
    attributes = {field.name: getattr(call.attrs, field.name) for field in fields if field.name in parameters}
    for name, value in list(attributes.items()):
        default = parameters[name].default
        is_a_switch = isinstance(value, str | bool) and isinstance(default, str | bool)
        if not is_a_switch or value == default or name == "keepdims" or name.endswith(("layout", "dtype")):
            continue
        with dropping(f"the operator cannot do without {name}", Rejected), rejecting():
            plainer = prefixes.ending_in(mod, binding, lambda _: make(*call.args, **attributes | {name: default}))  # noqa: B023
            if _is_right(relax.transform.DeadCodeElimination()(plainer), exported, config):
                yield f"{name}={value}"
            else:
                attributes[name] = default


def _is_right(mod: Any, exported: Exported, config: Config) -> bool:
    """Whether the module compiles, and agrees with the interpreter as far as that knows its operators."""
    with dropping("it does not compile or run", Rejected), rejecting():
        optimized = compiler.optimize(mod.clone(), config, Monitor())
        computed = compiler.link(optimized, exported, config, Monitor()).run(exported.inputs)
        try:
            meant = Interpreter(mod["main"], exported.select(exported.inputs)).run()
        except NotImplementedError:
            return True
        return are_near(meant[:1], computed[:1])
    return False
