"""Targets, and whether this machine can run their code."""

import functools
from typing import Any

import tvm

from mutfuzz.backends.tvm import space
from mutfuzz.backends.tvm.cuda import kernels
from mutfuzz.model.config import Config
from mutfuzz.model.verdict import Device
from mutfuzz.support.errors import MutfuzzError, brief


def target_of(config: Config) -> Any:
    if config.cuda:
        spec = {**space.target_spec(config), "arch": kernels.architecture(config)}
        return tvm.target.Target(spec, host=space.llvm_spec(config))
    if config.target == space.NATIVE:
        return tvm.target.Target({**space.llvm_spec(config), "mcpu": tvm.target.codegen.llvm_get_system_cpu()})
    return tvm.target.Target(space.llvm_spec(config))


def validate(config: Config) -> None:
    try:
        target = target_of(config)
    except (ValueError, TypeError, RuntimeError) as error:
        raise MutfuzzError(f"--target: TVM refuses {config.target}: {brief(error)}") from None
    if config.cuda:
        kernels.validate(config)
    elif "mcpu" in space.target_spec(config) and not _features(target):
        raise MutfuzzError(f"--target: LLVM does not know the mcpu in {config.target}")


def is_runnable(config: Config, target: Any) -> bool:
    if config.cuda:
        return kernels.device_of(config) != Device.NONE
    return config.target in ("cpu", space.NATIVE) or _host_runs(str(target))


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
