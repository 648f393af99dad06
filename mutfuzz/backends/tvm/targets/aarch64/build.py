"""Compiling for 64-bit Arm processors."""

from mutfuzz.backends.tvm.targets.aarch64.target import TARGET
from mutfuzz.backends.tvm.targets.common.cross_build import CrossBuilder

BUILDER = CrossBuilder(TARGET)
