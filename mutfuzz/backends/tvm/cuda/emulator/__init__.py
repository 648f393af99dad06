"""A CUDA device on the CPU. It runs the source that TVM generates, under TVM's own host code and virtual machine.

This package imports only TVM and the standard library, and itself only relatively: `replay` loads it by its path
into Pythons that have no mutfuzz.
"""

from .device import install, source_only
from .errors import EmulatorUnavailable, KernelFault, NotEmulated, UndefinedResult

__all__ = ["EmulatorUnavailable", "KernelFault", "NotEmulated", "UndefinedResult", "install", "source_only"]
