"""The parts of TVM that are written in Python."""

from pathlib import Path

import tvm_ffi
from tvm import relax

from mutfuzz.backends.monitor import Monitor
from mutfuzz.backends.tvm import compiler, targets
from mutfuzz.backends.tvm.importers import imported
from mutfuzz.backends.tvm.layout import part_at
from mutfuzz.backends.tvm.sources.frames import PACKAGE
from mutfuzz.model.config import Config
from mutfuzz.model.verdict import Component
from mutfuzz.routes.exported import Exported


def part_of(file: str) -> Component | None:
    return part_at(Path(file).relative_to(PACKAGE).as_posix()) if Path(file).is_relative_to(PACKAGE) else None


def digest(exported: Exported, config: Config, part: Component) -> int:
    mod = imported(exported, config)
    if part == Component.OPERATOR and not config.passes:
        with targets.tvm_target(config):
            mod = relax.transform.LegalizeOps()(relax.backend.DispatchSortScan()(mod))
    elif part != Component.IMPORTER:
        mod = compiler.optimize(mod, config, Monitor())
    return int(tvm_ffi.structural_hash(mod))
