"""For a right graph with a wrong result: whether its kernels are wrong as written, or are made so on the way down."""

from typing import Any

import numpy as np
import tvm
from torch import Tensor
from tvm import relax, tirx

from mutfuzz.backends.base import Witness
from mutfuzz.backends.monitor import Monitor
from mutfuzz.backends.tvm import compiler, prefixes, steps, targets
from mutfuzz.backends.tvm.interpreter import Interpreter, operator_of
from mutfuzz.backends.tvm.primitives.culprits import Bench
from mutfuzz.dialects.tvmscript.relax.semantics import OutOfBounds
from mutfuzz.dialects.tvmscript.tir import reader
from mutfuzz.dialects.tvmscript.tir.loops import Machine
from mutfuzz.dialects.tvmscript.tir.memory import OutsideABuffer
from mutfuzz.model.config import Config
from mutfuzz.model.evidence import Blame
from mutfuzz.model.literals import to_array, to_tensor
from mutfuzz.model.verdict import Component
from mutfuzz.support.errors import Rejected, rejecting
from mutfuzz.support.log import dropping


class _WithKernels(Interpreter):
    """For a legalized module."""

    def __init__(self, mod: Any, inputs: list[Tensor]) -> None:
        super().__init__(mod["main"], inputs)
        self.mod = mod

    def bound(self, binding: Any) -> Any:
        if operator_of(binding) != "relax.call_tir":
            if operator_of(binding):
                raise NotImplementedError("an operator without a kernel")
            return super().bound(binding)
        name, operands = binding.value.args
        kinds = getattr(binding.var.ty, "fields", [binding.var.ty])
        results = [np.zeros([int(size) for size in kind.shape], str(kind.dtype).removeprefix("T.")) for kind in kinds]
        kernel, machine = reader.read(self.mod[name]), Machine(poison=0.0, is_strict=True)
        machine.run(kernel, [*map(to_array, self._value(operands)), *results])
        tensors = tuple(to_tensor(machine.contents(buffer)) for buffer in kernel.parameters[-len(results) :])
        return tensors if hasattr(binding.var.ty, "fields") else tensors[0]


def examine(mod: Any, inputs: list[Tensor], config: Config, witness: Witness, operator: str | None) -> Blame | None:
    """None if the kernels are wrong as written, or cannot be interpreted. `operator` is the first that is wrong."""
    target = targets.tvm_target(config)
    with dropping("the kernels cannot be interpreted", Rejected), rejecting(), target:
        mod = relax.transform.LegalizeOps()(mod)
        if not witness.is_right(_WithKernels(mod, inputs).run()):
            return None
        with dropping("the lowered intrinsics cannot be interpreted", Rejected), rejecting():
            lower = tvm.transform.Sequential([tirx.transform.BindTarget(target), tirx.transform.LowerIntrin()])
            if not witness.is_right(_WithKernels(lower(mod), inputs).run()):
                reason = "its kernels are right when they are interpreted, and wrong once this pass has rewritten them"
                name = "tirx.LowerIntrin"
                return Blame(stage=name, component=Component.LOWERING, culprit=name, reason=reason)
        reason = "its kernels are right when they are interpreted, and their machine code is not"
        return Blame(stage=steps.GENERATE.name, component=Component.CODEGEN, culprit=operator, reason=reason)
    return None


def out_of_bounds(mod: Any, inputs: list[Tensor]) -> Blame | None:
    """A device may see an access that is outside a tensor on the CPU too, where nothing watches."""
    with dropping("the graph cannot be interpreted", Rejected), rejecting():
        try:
            Interpreter(mod["main"], inputs).run()
        except OutOfBounds:
            reason = "the imported graph indexes out of bounds"
            return Blame(stage=steps.IMPORT.name, component=Component.IMPORTER, reason=reason)
    for name, binding in prefixes.operators(mod):
        with dropping("the kernels cannot be interpreted", Rejected), rejecting(), tvm.target.Target("llvm"):
            try:
                _WithKernels(relax.transform.LegalizeOps()(prefixes.ending_in(mod, binding)), inputs).run()
            except OutsideABuffer:
                reason = "its kernel goes outside a tensor as it is written, for every target"
                return Blame(stage=steps.LEGALIZE.name, component=Component.OPERATOR, culprit=name, reason=reason)
    return None


def examine_kernel(bench: Bench, kernel: Any, config: Config) -> Blame:
    """For one kernel whose loops are right as they are written."""

    def build(mod: Any, watcher: Any) -> None:
        with targets.of(config).builder.building(config, Monitor()):
            compiler.built(mod, config, watcher)

    if name := bench.wrong_pass(kernel, build):
        reason = "the loops are right when they are interpreted, and wrong once this pass has rewritten them"
        return Blame(stage=name, component=Component.LOWERING, culprit=name, reason=reason)
    reason = "inferred: the loops are right after every TIR pass that they can be interpreted after"
    return Blame(stage=steps.GENERATE.name, component=Component.CODEGEN, reason=reason)
