"""Where OpenCL kernels run: on a GPU, or else on Oclgrind and PoCL."""

import functools
import importlib.util
import os
import sys
from pathlib import Path

from ..common.probing import NoDevice as NoDevice
from ..common.probing import choose, first_gpu
from . import launcher

_INSTALL = "run `make targets`, or `apt-get install oclgrind pocl-opencl-icd` and `pip install pyopencl`"
_GPU = 1 << 2  # the bit of a device's type


@functools.cache
def gpu() -> str | None:
    """The name of a platform that has one. Oclgrind claims to be of every type."""

    def ask() -> str | None:
        return next((name for name, device in launcher.opencl_devices().items() if device.type & ~1 == _GPU), None)

    return first_gpu(ask)


@functools.cache
def _has_software() -> bool:
    has_pocl = Path(os.environ.get("OCL_ICD_VENDORS", "/etc/OpenCL/vendors"), "pocl.icd").exists()
    return bool(importlib.util.find_spec("pyopencl") and (has_pocl or launcher.oclgrind_driver()))


def device_for(wish: str, target: str) -> str:
    no_gpu = None if gpu() else "pyopencl finds no GPU; install it and your GPU's OpenCL driver"
    return choose(wish, no_gpu, None if _has_software() else f"there is no OpenCL on the CPU; {_INSTALL}")


def prepare_script(device: str, target: str) -> None:
    if device == "gpu":
        os.environ["OPENCL_PLATFORM"] = str(gpu())
    if device == "none":
        sys.modules["pyopencl"] = None  # type: ignore[assignment]  # importing it then fails
