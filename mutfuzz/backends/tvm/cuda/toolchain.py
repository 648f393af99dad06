"""CUDA: scheduling, launch limits, and compiling the emitted source, none of which needs a GPU."""

import functools
import importlib.util
import math
import os
import re
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import tvm
import tvm_ffi
from tvm.support import nvcc

from mutfuzz.errors import MutfuzzError, brief

DEFAULT_ARCHITECTURE = "sm_90"
# The same on every architecture that CUDA 13 compiles for. The assembler checks shared memory itself.
_LIMITS = {
    "threadIdx.x": 1024,
    "threadIdx.y": 1024,
    "threadIdx.z": 64,
    "blockIdx.x": 2**31 - 1,
    "blockIdx.y": 65535,
    "blockIdx.z": 65535,
}
_THREADS_PER_BLOCK = 1024
_architecture = DEFAULT_ARCHITECTURE


def devices() -> list[str]:
    names: list[str] = []
    while tvm.cuda(len(names)).exist:
        names.append(str(tvm.cuda(len(names)).device_name))
    return names


def architecture() -> str:
    device = tvm.cuda()
    return f"sm_{device.compute_version.replace('.', '')}" if device.exist else DEFAULT_ARCHITECTURE


def can_run(target: Any) -> bool:
    return bool(tvm.cuda().exist) and str(target.attrs["arch"]) == architecture()


@functools.cache
def _toolchain() -> tuple[str, list[str]]:
    """NVRTC with the headers of the `cuda` extra, else nvcc; with the options that it needs."""
    spec = importlib.util.find_spec("nvidia")
    for folder in (spec.submodule_search_locations or []) if spec else []:
        root = Path(folder, "cu13")
        if all((root / "include" / part).exists() for part in ("cuda_runtime.h", "crt", "cccl")):
            os.environ["CUDA_PATH"] = str(root)
            return "nvrtc", [f"-I{root / 'include' / 'cccl'}"]
    if shutil.which("nvcc"):
        return "nvcc", []
    raise MutfuzzError("--target cuda: no CUDA compiler. Install the `cuda` extra (`make install` does), or nvcc")


def compiler_name() -> str:
    return _toolchain()[0]


def use_architecture(name: str) -> None:
    """Compile for `name` from here on, also when TVM asks on a machine with a GPU."""
    global _architecture
    _architecture = name
    tvm_ffi.register_global_func(
        "tvm_callback_cuda_compile", lambda source, *_: bytearray(compile_source(str(source))), override=True
    )


def compile_source(source: str) -> bytes:
    return _compile(source, _architecture)


@functools.lru_cache(maxsize=64)
def _compile(source: str, arch: str) -> bytes:
    compiler, options = _toolchain()
    return bytes(nvcc.compile_cuda(source, "cubin", arch=arch, options=options, compiler=compiler))


def require_compiler(arch: str) -> None:
    """A toolchain that cannot compile an empty kernel is a broken installation, not a finding."""
    try:
        _compile('extern "C" __global__ void nothing() {}', arch)
    except MutfuzzError:
        raise
    except Exception as error:
        raise MutfuzzError(f"--target cuda: {compiler_name()} cannot compile for {arch}: {brief(error)}") from error


def sources(module: Any) -> Iterator[str]:
    if module.kind == "cuda":
        yield str(module.inspect_source("cuda") or module.inspect_source())
    for imported in module.imports:
        yield from sources(imported)


def check_launches(kernels: Any) -> None:
    """Raise for a kernel that no GPU would launch. Each outermost loop of a function is a kernel."""
    for function in kernels.functions.values():
        for kernel in re.split(r"\n {4}(?=for )", function.script()):
            extents: dict[str, int] = {}
            for size, tag in re.findall(r'thread_binding\((?:T.int64\()?(\d+)\)?, thread="(.+?)"', kernel):
                extents[tag] = max(extents.get(tag, 1), int(size))
            check_extents(extents)


def check_extents(extents: dict[str, int]) -> None:
    for tag, extent in extents.items():
        if extent > _LIMITS.get(tag, extent):
            raise RuntimeError(f"launch size beyond the limit: {tag} is {extent}, at most {_LIMITS[tag]}")
    threads = math.prod(extent for tag, extent in extents.items() if tag.startswith("threadIdx"))
    if threads > _THREADS_PER_BLOCK:
        raise RuntimeError(f"launch size beyond the limit: {threads} threads a block, at most {_THREADS_PER_BLOCK}")
