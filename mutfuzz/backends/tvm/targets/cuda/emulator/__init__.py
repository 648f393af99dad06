"""A CUDA device on the CPU. It runs the source that TVM generates, under TVM's own host code and virtual machine.

`load` builds it if need be, and `install` puts it in the GPU's place. It imports only TVM and the standard library.
"""

from .device import install, source_only
from .errors import EmulatorUnavailable, KernelFault, NotEmulated, UndefinedResult
from .machine import library as load

__all__ = ["EmulatorUnavailable", "KernelFault", "NotEmulated", "UndefinedResult", "install", "load", "source_only"]
