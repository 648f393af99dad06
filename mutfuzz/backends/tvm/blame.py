"""Looking inside TVM for the step at fault, where leaving steps out cannot tell."""

import logging
from collections.abc import Iterator
from typing import Any

from torch import Tensor
from tvm import relax

from mutfuzz.backends.base import Witness
from mutfuzz.backends.tvm import lowering, steps, targets
from mutfuzz.backends.tvm.importers import imported, signature_of
from mutfuzz.backends.tvm.interpreter import Interpreter, bindings_of, dtype_of, operator_of
from mutfuzz.backends.tvm.kernels import are_near, first_wrong_kernel, without_kernels
from mutfuzz.backends.tvm.primitives.blame import examine_schedule as examine_schedule
from mutfuzz.backends.tvm.primitives.culprits import Bench
from mutfuzz.backends.tvm.spots import spot as spot
from mutfuzz.dialects.tvmscript.relax.semantics import OutOfBounds
from mutfuzz.model.config import SCRIPT_ROUTE, Config
from mutfuzz.model.evidence import UNDECIDED, Blame
from mutfuzz.model.verdict import Component
from mutfuzz.routes.exported import Exported
from mutfuzz.support.errors import Rejected, rejecting
from mutfuzz.support.log import dropping

_log = logging.getLogger(__name__)


def examine_kernels(exported: Exported, config: Config, witness: Witness) -> Blame | None:
    is_a_fault = witness.actual is None and not signature_of(exported)
    if is_a_fault and (shared := lowering.out_of_bounds(imported(exported, config), exported.select(exported.inputs))):
        return shared
    examiner = targets.of(config).examiner
    return examiner.examine(exported, config, witness) if examiner else None


def faulty_kernel(exported: Exported, config: Config, message: str) -> str | None:
    examiner = targets.of(config).examiner
    return examiner.faulty_kernel(exported, config, message) if examiner else None


def _on_importer(reason: str) -> Blame:
    return Blame(stage=steps.IMPORT.name, component=Component.IMPORTER, reason=reason)


def _on_operator(name: str | None, reason: str) -> Blame:
    return Blame(stage=steps.LEGALIZE.name, component=Component.OPERATOR, culprit=name, reason=reason)


def examine(exported: Exported, config: Config, witness: Witness) -> Blame | None:
    if config.route != SCRIPT_ROUTE:
        return _examine_graph(exported, config, witness)
    mod = imported(exported, config)
    if signature := signature_of(exported):
        with dropping("the kernel cannot be interpreted", Rejected):
            bench = Bench(mod["main"], signature, exported.inputs)
            return lowering.examine_kernel(bench, mod["main"], config) if witness.actual else None
        return None
    found = _examine_graph(exported, config, witness)
    if found and found.component != Component.IMPORTER:
        return found
    return (
        _on_operator(None, "inferred: the module has met no importer and no optimization") if witness.actual else None
    )


def _examine_graph(exported: Exported, config: Config, witness: Witness) -> Blame | None:
    mod = imported(exported, config)
    if mismatch := _wrong_type(mod["main"].ret_ty, witness.expected):
        return _on_importer(f"the imported function returns {mismatch}")
    if witness.actual is None and (unfinished := _unfinished(mod, config)):
        return unfinished
    try:
        with rejecting():
            interpreter = Interpreter(mod["main"], exported.select(exported.inputs))
            meant = interpreter.run()
    except Rejected as error:
        if isinstance(error.__cause__, OutOfBounds):
            return _on_importer("the imported graph indexes out of bounds")
        _log.debug("the imported graph cannot be interpreted: %s", error)
        return _undecided(interpreter) if isinstance(error.__cause__, NotImplementedError) and witness.actual else None
    if witness.actual is None:
        is_misshapen = [y.shape for y in meant] != [y.shape for y in witness.expected]
        return _on_importer("the imported graph gives another shape when it is interpreted") if is_misshapen else None
    if witness.is_right(meant):
        culprit = operator_of(wrong) if (wrong := first_wrong_kernel(mod, interpreter, exported, config)) else None
        inputs = exported.select(exported.inputs)
        if targets.of(config).is_host and (below := lowering.examine(mod, inputs, config, witness, culprit)):
            return below
        return _on_operator(culprit, "the imported graph is right when it is interpreted, and its kernels are not")
    if are_near(meant, witness.actual):
        return _on_importer("the imported graph gives the same wrong result when it is interpreted")
    return None


def _undecided(interpreter: Interpreter) -> Blame | None:
    """For a graph in which the interpreter has stopped at something that it does not know."""
    stopped_at = next((b for b in bindings_of(interpreter.function) if b.var not in interpreter.values), None)
    name = stopped_at and operator_of(stopped_at)
    if name == "relax.call_tir":
        return _on_importer("inferred: the importer makes one of the kernels itself")
    return _on_operator(
        name, f"{UNDECIDED}: it may be the importer, since mutfuzz cannot interpret {name or 'the graph'}"
    )


def _tensor_types(kind: Any) -> Iterator[Any]:
    if hasattr(kind, "fields"):
        for field in kind.fields:
            yield from _tensor_types(field)
    elif isinstance(kind, relax.TensorType):
        yield kind


def _wrong_type(returned: Any, expected: list[Tensor]) -> str | None:
    kinds = list(_tensor_types(returned))
    for kind, tensor in zip(kinds, expected, strict=True) if len(kinds) == len(expected) else ():
        sizes = [getattr(size, "value", None) for size in getattr(kind.shape, "values", ())]
        is_other_size = any(size not in (None, length) for size, length in zip(sizes, tensor.shape, strict=False))
        if kind.ndim not in (-1, tensor.dim()) or is_other_size:
            return "another shape"
        if dtype_of(kind) not in (None, tensor.dtype):
            return "another dtype"
    return None


def _unfinished(mod: Any, config: Config) -> Blame | None:
    """For a module that does not compile: the first operator that is left without a kernel, and why."""
    with dropping("legalization itself fails", Rejected), rejecting():
        left = without_kernels(mod, config)
        for name, binding in left:
            kinds = (kind for value in (*binding.value.args, binding.var) for kind in _tensor_types(value.ty))
            if any(not isinstance(kind.shape, relax.ShapeExpr) for kind in kinds):
                return _on_importer(f"the importer leaves a shape unknown at {name}")
        if left:
            return _on_operator(left[0][0], "the operator is left without a kernel")
    return None
