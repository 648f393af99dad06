"""Compiling for a processor, and telling whether this machine can run its code."""

import functools
import platform
from typing import Any

import tvm

from mutfuzz.backends.monitor import Monitor
from mutfuzz.backends.tvm import steps
from mutfuzz.backends.tvm.targets.base import Builder, Spec
from mutfuzz.backends.tvm.targets.cpu.target import NATIVE, TARGET
from mutfuzz.model.config import Config
from mutfuzz.support.errors import MutfuzzError


class CpuBuilder(Builder):
    def tvm_target(self, config: Config) -> Any:
        spec = TARGET.host_spec(config)
        if config.target == NATIVE:
            spec["mcpu"] = tvm.target.codegen.llvm_get_system_cpu()
        return tvm.target.Target(spec)

    def validate(self, config: Config) -> None:
        require_known_processor(config, TARGET.spec(config), self.tvm_target(config))

    def is_runnable(self, config: Config) -> bool:
        return config.target in TARGET.specs or _host_runs(str(self.tvm_target(config)))

    def with_kept_steps(self, config: Config, monitor: Monitor) -> Config:
        is_kept = config.target == TARGET.name or monitor.begin(steps.PROCESSOR)
        return config if is_kept else config.but(target=TARGET.name)

    def require_bundling(self, config: Config) -> None:
        require_own_architecture(str(TARGET.spec(config).get("mtriple", "")).split("-")[0])

    def finish(self, library: Any, config: Config) -> None:
        if not self.is_runnable(config):
            library.inspect_source("asm")  # LLVM selects instructions only when it is asked for them


def require_known_processor(config: Config, spec: Spec, target: Any) -> None:
    if "mcpu" in spec and not _features(target):
        raise MutfuzzError(f"--target: LLVM does not know the mcpu in {config.target}")


def require_own_architecture(machine: str) -> None:
    if machine and machine != platform.machine():
        raise MutfuzzError(
            f"--target: a bundle carries TVM's runtime libraries, and this installation has them for "
            f"{platform.machine()} alone. Create the bundle on a machine with {machine}, "
            "or test here with `mutfuzz check`"
        )


def _features(target: Any) -> set[str]:
    known = tvm.target.codegen.llvm_get_cpu_archlist(target)
    mcpu = target.attrs.get("mcpu")
    return set(tvm.target.codegen.llvm_get_cpu_features(target)) if not mcpu or mcpu in known else set()


@functools.cache
def _host_runs(target_json: str) -> bool:
    """Code for another processor would die of an illegal instruction, which is no defect."""
    target = tvm.target.Target(target_json)
    codegen = tvm.target.codegen
    machine = str(target.attrs.get("mtriple", "")).split("-")[0]
    if machine and machine != codegen.llvm_get_system_triple().split("-")[0]:
        return False
    host = _features(tvm.target.Target({"kind": "llvm", "mcpu": codegen.llvm_get_system_cpu()}))
    vector = ("avx", "amx", "sse", "ssse", "fma", "f16c", "bmi", "xop", "sve", "sme", "neon", "dotprod")
    return all(feature in host for feature in _features(target) if feature.startswith(vector))


BUILDER = CpuBuilder()
