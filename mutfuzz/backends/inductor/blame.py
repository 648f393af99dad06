"""Asking PyTorch's own `CompilerBisector` which layer of `torch.compile`, and which part of that, is at fault."""

import contextlib
import io
import re

from torch._inductor.compiler_bisector import BisectionResult, CompilerBisector

from mutfuzz.backends.base import Witness
from mutfuzz.backends.inductor import compiler
from mutfuzz.backends.monitor import Monitor
from mutfuzz.model.config import Config
from mutfuzz.model.evidence import Blame
from mutfuzz.model.verdict import Component
from mutfuzz.routes.exported import Exported
from mutfuzz.support.errors import Rejected, rejecting
from mutfuzz.support.log import dropping

# By the bisector's names for a subsystem, or else for a backend.
_PLACES = {
    "eager": ("TorchDynamo", Component.IMPORTER),
    "aot_eager": ("AOTAutograd", Component.PASS),
    "aot_eager_decomp_partition": ("the partitioner", Component.PASS),
    "aot_eager_decomp_partition_cse": ("the partitioner", Component.PASS),
    "decomposition": ("a decomposition", Component.OPERATOR),
    "pre_grad_passes": ("pre_grad_passes", Component.PASS),
    "joint_graph_passes": ("joint_graph_passes", Component.PASS),
    "post_grad_passes": ("post_grad_passes", Component.PASS),
    "inductor_layout_optimization": ("layout_optimization", Component.PASS),
    "inductor_comprehensive_padding": ("comprehensive_padding", Component.PASS),
    "inductor_emulate_precision_casts": ("the handling of casts", Component.LOWERING),
    "lowerings": ("a lowering", Component.LOWERING),
}
_ELSE = ("Inductor", Component.CODEGEN)
_CROSS_CHECK = "aot_eager_decomp_partition_crossref"  # it raises on strides that nothing else minds


def examine(exported: Exported, config: Config, witness: Witness) -> Blame | None:
    def is_right() -> bool:
        """`torch.compile` takes its backend from the bisector while that runs."""
        if CompilerBisector.get_backend() == _CROSS_CHECK:
            return True
        with dropping("it fails with this much", Rejected), rejecting():
            return witness.passes(compiler.function(exported.own_copy(), config, Monitor()))
        return False

    with dropping("the failure comes and goes", RuntimeError), contextlib.redirect_stdout(io.StringIO()):
        found = CompilerBisector.do_bisect(is_right)
        return _blame(found) if found else None
    return None


def _blame(found: BisectionResult) -> Blame:
    stage, component = _PLACES.get(found.subsystem or found.backend, _ELSE)
    detail = found.debug_info if found.debug_info != found.subsystem else None
    if detail and (operator := re.search(r"op='([\w.]+)'", detail)):
        detail = operator[1]
    reason = f"CompilerBisector stops at {', '.join(filter(None, (found.backend, found.subsystem, detail)))}"
    return Blame(stage=stage, component=component, culprit=detail and re.sub(r"_\d+$", "", detail), reason=reason)
