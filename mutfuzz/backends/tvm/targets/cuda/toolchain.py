"""NVIDIA's compilers, which need no GPU: NVRTC with the headers of the `cuda` extra, or else nvcc."""

import functools
import importlib.util
import os
import re
import shutil
from collections.abc import Callable
from pathlib import Path

import tvm
import tvm_ffi
from tvm.support import nvcc

from . import nvrtc

_STATIC_SHARED_BYTES = 48 << 10


class NoToolchain(RuntimeError):
    pass


def wheel_file(path: str) -> Path | None:
    """A file or folder of NVIDIA's packages on PyPI."""
    spec = importlib.util.find_spec("nvidia")
    candidates = (Path(folder, "cu13", path) for folder in (spec and spec.submodule_search_locations) or [])
    return next((candidate for candidate in candidates if candidate.exists()), None)


@functools.cache
def _headers() -> Path | None:
    """NVRTC's; none if nvcc is to be used, which TVM's own variable can also ask for."""
    is_complete = all(wheel_file(f"include/{part}") for part in ("cuda_runtime.h", "crt", "cccl"))
    if is_complete and nvrtc.is_installed() and os.environ.get("TVM_CUDA_COMPILE_MODE", "").lower() != "nvcc":
        return wheel_file("include")
    if shutil.which("nvcc"):
        return None
    raise NoToolchain("no CUDA compiler. Install the `cuda` extra (`make install` does), or nvcc")


def name() -> str:
    return "nvrtc" if _headers() else "nvcc"


@functools.lru_cache(maxsize=64)
def cubin(source: str, arch: str) -> bytes:
    """Compiled as TVM does it."""
    options = []
    if headers := _headers():
        os.environ["CUDA_PATH"] = str(headers.parent)
        options = [f"-I{headers / 'cccl'}"]
    with tvm.target.Target({"kind": "cuda", "arch": arch}):  # TVM's way to nvcc asks for the current target
        return bytes(nvcc.compile_cuda(source, "cubin", arch=arch, options=options, compiler=name()))


def _may_exceed_shared_memory(source: str) -> bool:
    """That is the one thing that the assembler refuses in what TVM writes. No element takes more than 32 bytes."""
    for kernel in source.split("__global__"):
        arrays = re.findall(r"__shared__ .*?(\w+) \w+\[(\d+)\];", kernel)
        if sum(int(length) * (4 if kind == "float" else 32) for kind, length in arrays) > _STATIC_SHARED_BYTES:
            return True
    return False


@functools.lru_cache(maxsize=64)
def check(source: str, arch: str, hurry: bool = False) -> None:
    """Raise what `cubin` would, in less time. In a `hurry`, code is generated only where that might fail."""
    headers = _headers()
    if not (headers and nvrtc.accepts(source, arch, headers, not hurry or _may_exceed_shared_memory(source))):
        cubin(source, arch)


def on_compile(action: Callable[[str], bytes | None]) -> None:
    """What happens when TVM wants CUDA source compiled."""
    tvm_ffi.register_global_func(
        "tvm_callback_cuda_compile", lambda source, *_: bytearray(action(str(source)) or b""), override=True
    )
