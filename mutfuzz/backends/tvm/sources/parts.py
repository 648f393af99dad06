"""The parts of TVM that are written in Python."""

import re
from pathlib import Path

import tvm_ffi
from tvm import relax

from mutfuzz.backends.monitor import Monitor
from mutfuzz.backends.tvm import compiler, targets
from mutfuzz.backends.tvm.importers import imported
from mutfuzz.backends.tvm.sources.frames import PACKAGE
from mutfuzz.model.config import Config
from mutfuzz.model.verdict import Component
from mutfuzz.routes.exported import Exported

_FILES = {
    Component.IMPORTER: r"relax/frontend/(torch/|onnx/|common\.py)",
    Component.OPERATOR: r"relax/transform/legalize_ops/|relax/backend/(dispatch_|gpu_generic/(cumsum|sampling))|topi/",
    Component.PASS: r"relax/transform/(?!transform\.py)",
    Component.SCHEDULE: r"s_tir/dlight/",
}


def part_of(file: str) -> Component | None:
    if not Path(file).is_relative_to(PACKAGE):
        return None
    relative = Path(file).relative_to(PACKAGE).as_posix()
    return next((part for part, pattern in _FILES.items() if re.match(pattern, relative)), None)


def digest(exported: Exported, config: Config, part: Component) -> int:
    mod = imported(exported, config)
    if part == Component.OPERATOR and not config.passes:
        with targets.tvm_target(config):
            mod = relax.transform.LegalizeOps()(relax.backend.DispatchSortScan()(mod))
    elif part != Component.IMPORTER:
        mod = compiler.optimize(mod, config, Monitor())
    return int(tvm_ffi.structural_hash(mod))
