"""Asking NVRTC whether it accepts a source, in a fraction of the time that TVM takes to compile it.

Most of that second goes to two headers of libcu++, of which generated kernels use only the integer types.
"""

import importlib.util
from pathlib import Path

_HEADERS = {
    b"cuda/std/cstdint": b"""namespace cuda { namespace std {
        using int8_t = signed char; using int16_t = short; using int32_t = int; using int64_t = long long;
        using uint8_t = unsigned char; using uint16_t = unsigned short;
        using uint32_t = unsigned; using uint64_t = unsigned long long;
    } }""",
    b"cuda/std/type_traits": b"""namespace cuda { namespace std {
        struct is_same; struct is_same_v; struct is_integral; struct is_signed; struct is_unsigned;
        struct is_floating_point; struct enable_if; struct conditional;
    } }""",
}
# NVRTC's cache would start the driver.
_OPTIONS = ("-default-device", "--device-int128", "--use_fast_math", "--no-cache", "--minimal")


def is_installed() -> bool:
    return bool(importlib.util.find_spec("cuda") and importlib.util.find_spec("cuda.bindings"))


def accepts(source: str, arch: str, include: Path, assemble: bool) -> bool:
    """Without `assemble`, only its front end is asked. A refusal may be due to the stand-in headers."""
    from cuda.bindings import nvrtc

    options = [f"--gpu-architecture={arch}", f"-I{include}", *_OPTIONS]
    if not assemble:
        options.append("--fdevice-syntax-only")
    _, program = nvrtc.nvrtcCreateProgram(
        source.encode(), b"tvm_kernels.cu", len(_HEADERS), list(_HEADERS.values()), list(_HEADERS)
    )
    try:
        (status,) = nvrtc.nvrtcCompileProgram(program, len(options), [option.encode() for option in options])
    finally:
        nvrtc.nvrtcDestroyProgram(program)
    return bool(status == nvrtc.nvrtcResult.NVRTC_SUCCESS)
