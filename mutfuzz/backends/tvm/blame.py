"""Looking inside TVM for the step at fault, where leaving steps out cannot tell."""

import logging
import os
import pickle
import signal
import tempfile
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor
from tvm import relax

from mutfuzz.backends.base import Witness
from mutfuzz.backends.monitor import Monitor, Probe
from mutfuzz.backends.tvm import compiler, errors, lowering, prefixes, rewrites, steps, targets
from mutfuzz.backends.tvm.importers import imported
from mutfuzz.backends.tvm.interpreter import Interpreter, bindings_of, dtype_of, operator_of
from mutfuzz.backends.tvm.semantics import ELEMENTWISE, OutOfBounds
from mutfuzz.model.config import Config
from mutfuzz.model.evidence import Blame, Kernel, Rewrite, Trigger
from mutfuzz.model.values import tensors_in
from mutfuzz.model.verdict import Component, Outcome, Symptom, Verdict
from mutfuzz.routes.exported import Exported
from mutfuzz.support.errors import Rejected, brief, rejecting
from mutfuzz.support.log import dropping
from mutfuzz.support.raised import Raised

_log = logging.getLogger(__name__)
_PRODUCT, _IN_PLACE_PASS = "relax.matmul", "DataflowUseInplaceCalls"
_SECONDS_A_TRY = 20
_NEAR = 1e-2  # the relative distance up to which two wrong results are the same one
# Numbers that take a kernel through other code unless they have these values. All others are sizes or weights.
_NEUTRAL = {"dilation": 1, "groups": 1, "output_padding": 0, "padding": 0}
# Operators so common that a pass which fails on several of them was given a bad operand.
_ORDINARY_READERS = (relax.op.negative, relax.op.sum, relax.op.permute_dims, lambda x: relax.op.add(x, x))


def examine_kernels(exported: Exported, config: Config, witness: Witness) -> Blame | None:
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
        return None
    if witness.actual is None:
        is_misshapen = [y.shape for y in meant] != [y.shape for y in witness.expected]
        return _on_importer("the imported graph gives another shape when it is interpreted") if is_misshapen else None
    if witness.is_right(meant):
        culprit = operator_of(wrong) if (wrong := _first_wrong_kernel(mod, interpreter, exported, config)) else None
        inputs = exported.select(exported.inputs)
        if targets.of(config).is_host and (below := lowering.examine(mod, inputs, config, witness, culprit)):
            return below
        return _on_operator(culprit, "the imported graph is right when it is interpreted, and its kernels are not")
    if _are_near(meant, witness.actual):
        return _on_importer("the imported graph gives the same wrong result when it is interpreted")
    return None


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
        with targets.tvm_target(config):
            for step in (relax.backend.DispatchSortScan(), relax.transform.LegalizeOps()):
                mod = step(mod)
        left = [
            (name, binding)
            for name, binding in prefixes.operators(mod)
            if not name.startswith("relax.call_") and binding.value.op.get_attr("FLegalize")
        ]
        for name, binding in left:
            kinds = (kind for value in (*binding.value.args, binding.var) for kind in _tensor_types(value.ty))
            if any(not isinstance(kind.shape, relax.ShapeExpr) for kind in kinds):
                return _on_importer(f"the importer leaves a shape unknown at {name}")
        if left:
            return _on_operator(left[0][0], "the operator is left without a kernel")
    return None


def _are_near(first: list[Tensor], second: list[Tensor]) -> bool:
    def is_near(a: Tensor, b: Tensor) -> bool:
        if a.shape != b.shape:
            return False
        scale = float(a.double().nan_to_num(0, 0, 0).abs().max()) if a.numel() else 0.0
        return torch.allclose(a.double(), b.double(), rtol=0, atol=_NEAR * scale, equal_nan=True)

    return len(first) == len(second) and all(map(is_near, first, second))


def _first_wrong_kernel(mod: Any, interpreter: Interpreter, exported: Exported, config: Config) -> Any:
    """Its binding, if one is seen to be wrong."""
    calls = [binding for _, binding in prefixes.operators(mod)]
    if len(calls) == 1:
        return calls[0]
    meant = [interpreter.values[b.var] for b in bindings_of(interpreter.function) if operator_of(b)]
    with dropping("a part of the graph does not compile", Rejected), rejecting():
        for binding, value in zip(calls, meant, strict=True):
            part = compiler.optimize(prefixes.ending_in(mod, binding), config, Monitor())
            computed = compiler.link(part, exported, config, Monitor()).run(exported.inputs)
            if tensors_in(value) and not _are_near(tensors_in(value)[:1], computed[:1]):
                return binding
    return None


def wrong_kernel(exported: Exported, config: Config) -> Kernel | None:
    mod = imported(exported, config)
    with dropping("the imported graph cannot be interpreted", Rejected), rejecting():
        interpreter = Interpreter(mod["main"], exported.select(exported.inputs))
        interpreter.run()
        if binding := _first_wrong_kernel(mod, interpreter, exported, config):
            return Kernel(operator=binding.value.op.name, switches=frozenset(_switches(binding.value.attrs)))
    return None


def _switches(attributes: Any) -> Iterator[str]:
    fields = () if attributes is None else type(attributes).__tvm_ffi_type_info__.fields
    for name in (field.name for field in fields):
        value = getattr(attributes, name)
        if name in _NEUTRAL:
            if any(int(x) != _NEUTRAL[name] for x in ([value] if isinstance(value, int) else value)):
                yield name
        elif isinstance(value, str | bool) and name != "keepdims" and not name.endswith(("layout", "dtype")):
            yield f"{name}={value}"


def _overwritten(exported: Exported, config: Config) -> str:
    mod, target = imported(exported, config), targets.tvm_target(config)
    with target:
        for transform in steps.ahead_of_pipeline(config):
            mod = compiler.made(transform.source, target)(mod)
            if transform.step.name == _IN_PLACE_PASS:
                break
    return rewrites.overwritten(mod)


def rewrite(exported: Exported, config: Config, step: str) -> Rewrite | None:
    calls = list(prefixes.operators(imported(exported, config)))

    def result(binding: Any, *skipped: str) -> list[Tensor] | None:
        monitor = Monitor(probe=Probe(skipped=frozenset(skipped)))
        with dropping("a part of the graph does not run", Rejected), rejecting():
            part = compiler.optimize(prefixes.ending_in(imported(exported, config), binding), config, monitor)
            return compiler.link(part, exported, config, Monitor()).run(exported.inputs)
        return None

    def differs(binding: Any) -> bool:
        right, rewritten = result(binding, step), result(binding)
        return right is not None and rewritten is not None and not _are_near(right, rewritten)

    if not calls:
        return None
    if step == _IN_PLACE_PASS:
        return Rewrite(step=step, operator=calls[-1][0], operands=0, overwrites=_overwritten(exported, config))
    name, binding = next((call for call in calls[:-1] if differs(call[1])), calls[-1])
    operands = relax.analysis.all_vars(binding.value)
    reads = {source for source, producer in calls if any(producer.var.same_as(x) for x in operands)}
    return Rewrite(
        step=step,
        operator=name,
        operands=len(binding.value.args),
        is_elementwise=_is_elementwise(name),
        is_product=name == _PRODUCT,
        reads=frozenset(source for source in reads if not _is_elementwise(source)),
    )


def trigger(exported: Exported, config: Config, stage: str) -> Trigger | None:
    mod = imported(exported, config)

    def attempt(binding: Any, reader: Any = None) -> Outcome | None:
        """How `stage` fails on the graph up to there, if it does."""
        monitor = Monitor()
        try:
            part = compiler.optimize(prefixes.ending_in(mod, binding, reader), config, monitor)
            if stage == steps.GENERATE.name:
                compiler.link(part, exported, config, monitor)
        except Exception as error:  # noqa: BLE001 (it is the answer)
            _log.debug("a part of the graph fails in %s: %s", monitor.stage, brief(error))
            return errors.read(Raised.of(error)) if monitor.stage == stage else None
        return None

    calls = list(prefixes.operators(mod))
    for i, (name, binding) in enumerate(calls):
        is_last = i == len(calls) - 1
        if not is_last and (early := _apart(attempt, binding)):
            return Trigger(
                operator=name,
                is_elementwise=_is_elementwise(name),
                is_product=name == _PRODUCT,
                site=early.site,
                wording=early.wording,
                hints=early.hints,
            )
        if is_last:
            operands = relax.analysis.all_vars(binding.value)
            for source, producer in (call for call in calls[:i] if any(call[1].var.same_as(x) for x in operands)):
                if sum(bool(_apart(attempt, producer, reader)) for reader in _ORDINARY_READERS) > 1:
                    return Trigger(operator=source, breaks_readers=True)
            return Trigger(operator=name, is_elementwise=_is_elementwise(name), is_product=name == _PRODUCT)
    return None


def _is_elementwise(operator: str) -> bool:
    return operator.removeprefix("relax.") in ELEMENTWISE


def _apart(attempt: Callable[..., Outcome | None], *arguments: Any) -> Outcome | None:
    """In a process of its own: a pass that has failed once may have damaged memory."""
    with tempfile.TemporaryFile() as answer:
        if not (child := os.fork()):
            try:
                signal.alarm(_SECONDS_A_TRY)
                os.write(answer.fileno(), pickle.dumps(attempt(*arguments)))
            finally:
                os._exit(0)
        os.waitpid(child, 0)
        answer.seek(0)
        data = answer.read()
    return pickle.loads(data) if data else Outcome(Verdict.CRASH, symptom=Symptom.DIED)
