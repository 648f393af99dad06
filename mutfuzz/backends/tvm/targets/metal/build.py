"""Generating Metal source."""

from mutfuzz.backends.tvm.targets.common.gpu_build import GpuBuilder
from mutfuzz.backends.tvm.targets.metal.target import TARGET

BUILDER = GpuBuilder(TARGET)
