"""How this machine runs code for a processor: by itself if it is one, and else under qemu-user.

A repro script holds a copy of this, and `replay` loads it without mutfuzz.
"""

import platform
import re
import shutil
from pathlib import Path
from typing import Any

import tvm


def tools_for(target: Any, machine: str) -> tuple[str, tuple[str, ...]] | None:
    """A C compiler, and the command that goes ahead of a program. None if either is missing."""
    features = set(map(str, tvm.target.codegen.llvm_get_cpu_features(target)))
    if platform.machine() == machine and has_all_of(features) and (own := shutil.which("cc")):
        return own, ()
    bits = max(128, int(tvm.target.codegen.llvm_get_vector_width(target)))
    vectors = f",v=true,vlen={bits},vext_spec=v1.0" if "v" in features else ""
    processor = f"rv64{vectors}" if machine == "riscv64" else f"max,pauth=off,sve-default-vector-length={bits // 8}"
    compiler, qemu = shutil.which(f"{machine}-linux-gnu-gcc"), shutil.which(f"qemu-{machine}")
    return (compiler, (qemu, "-cpu", processor, "-L", f"/usr/{machine}-linux-gnu")) if compiler and qemu else None


def has_all_of(features: set[str]) -> bool:
    """Whether this processor has those of the optional instructions that TVM's code may hold."""
    names = {"sve": "sve", "sve2": "sve2", "sme": "sme", "dotprod": "asimddp", "fullfp16": "asimdhp", "i8mm": "i8mm"}
    patterns = {feature: rf"\b{name}\b" for feature, name in names.items()} | {"v": r"rv64[a-z]*v", "zfh": "_zfh"}
    description = Path("/proc/cpuinfo").read_text() if Path("/proc/cpuinfo").exists() else ""
    return all(re.search(patterns[feature], description) for feature in features & patterns.keys())
