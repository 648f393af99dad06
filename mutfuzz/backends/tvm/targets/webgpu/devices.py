"""Where shaders run: on a GPU, or else on lavapipe."""

import functools
import glob
import importlib.util
import os
import sys

from ..common.probing import NoDevice as NoDevice
from ..common.probing import choose, first_gpu
from . import launcher

_INSTALL = "run `make targets`, or `apt-get install mesa-vulkan-drivers` and `pip install wgpu`"


@functools.cache
def gpu() -> str | None:
    def ask() -> str | None:
        adapter = launcher.webgpu_adapters().get("gpu")
        return str(adapter.info["device"]) if adapter else None

    return first_gpu(ask)


@functools.cache
def _has_software() -> bool:
    return bool(importlib.util.find_spec("wgpu") and glob.glob("/usr/share/vulkan/icd.d/lvp_icd*.json"))


def device_for(wish: str, target: str) -> str:
    no_gpu = None if gpu() else "wgpu finds no GPU; install it and your GPU's Vulkan driver"
    return choose(wish, no_gpu, None if _has_software() else f"there is no WebGPU on the CPU; {_INSTALL}")


def prepare_script(device: str, target: str) -> None:
    if device == "gpu":
        os.environ["WEBGPU_ADAPTER"] = "gpu"
    if device == "none":
        sys.modules["wgpu"] = None  # type: ignore[assignment]  # importing it then fails
