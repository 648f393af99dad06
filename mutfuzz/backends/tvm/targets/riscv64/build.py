"""Compiling for 64-bit RISC-V processors."""

from mutfuzz.backends.tvm.targets.common.cross_build import CrossBuilder
from mutfuzz.backends.tvm.targets.riscv64.target import TARGET

BUILDER = CrossBuilder(TARGET)
