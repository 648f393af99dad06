"""From scheduled kernels to device code, and what can be read from that code without running it."""

import contextlib
import re
from collections.abc import Iterator
from typing import Any

import tvm_ffi

from mutfuzz.backends.tvm import settings
from mutfuzz.backends.tvm.targets.cuda import devices, emulator, toolchain
from mutfuzz.backends.tvm.targets.cuda.emulator.program import check_extents
from mutfuzz.backends.tvm.targets.cuda.target import TARGET
from mutfuzz.model.config import Config
from mutfuzz.model.verdict import Device
from mutfuzz.support.errors import MutfuzzError, brief

_FLOAT_EPSILON = 2.0**-23
# The functions that `--use_fast_math` approximates, with the epsilon at which to judge a module that calls them. The
# oracle allows an operator 8 times that. NVIDIA documents 2**-11 for tanh, and a few ULPs for the others.
_APPROXIMATED = {"tanh": 2.0**-14} | dict.fromkeys(
    ("exp", "exp10", "log", "log2", "log10", "pow", "sin", "cos", "tan"), 4 * _FLOAT_EPSILON
)
_POSTPROCESS = "tvm_callback_cuda_postproc"


def architecture(config: Config) -> str:
    return devices.architecture_for(config.target)


def validate(config: Config) -> None:
    """A toolchain that cannot compile an empty kernel is a broken installation, not a finding."""
    arch = architecture(config)
    try:
        toolchain.check('extern "C" __global__ void nothing() {}', arch)
    except toolchain.NoToolchain as error:
        raise MutfuzzError(f"--target cuda: {error}") from None
    except (RuntimeError, ValueError, OSError) as error:
        raise MutfuzzError(f"--target cuda: {toolchain.name()} cannot compile for {arch}: {brief(error)}") from error
    TARGET.device(config)


def _with_exact_math(source: str, _target: Any) -> str:
    """The functions for doubles are never approximated."""
    calls = rf"\b({'|'.join(_APPROXIMATED)})f\("
    unary = "".join(
        f"static __device__ float exact_{name}(float x) {{ return {name}((double)x); }}\n"
        for name in _APPROXIMATED
        if name != "pow"
    )
    power = "static __device__ float exact_pow(float x, float y) { return pow((double)x, (double)y); }\n"
    return unary + power + re.sub(calls, r"exact_\1(", str(source))


@contextlib.contextmanager
def _postprocessing_without_fast_math() -> Iterator[None]:
    before = tvm_ffi.get_global_func(_POSTPROCESS, allow_missing=True) or (lambda source, _: source)
    tvm_ffi.register_global_func(
        _POSTPROCESS, lambda source, target: before(_with_exact_math(source, target), target), override=True
    )
    try:
        yield
    finally:
        tvm_ffi.register_global_func(_POSTPROCESS, before, override=True)


@contextlib.contextmanager
def building(config: Config, fast_math: bool) -> Iterator[None]:
    """Around TVM's build, whose modules then run on the configuration's device."""
    device = TARGET.device(config)
    devices.use(device, architecture(config), hurry=_is_quick(config))
    with contextlib.ExitStack() as stack:
        if device == Device.NONE:
            stack.enter_context(emulator.source_only())
        if not fast_math:
            stack.enter_context(_postprocessing_without_fast_math())
        yield


def _is_quick(config: Config) -> bool:
    return config[settings.LLVM_OPT] == settings.LLVM_OPT.quick


def sources(module: Any) -> Iterator[str]:
    if module.kind == "cuda":
        yield str(module.inspect_source("cuda") or module.inspect_source())
    for imported in module.imports:
        yield from sources(imported)


def check(kernels: Any, generated: list[str], config: Config) -> None:
    """Raise for kernels that no GPU would launch or compile. Each outermost loop of a function is a kernel."""
    for function in kernels.functions.values():
        for kernel in re.split(r"\n {4}(?=for )", function.script()):
            extents: dict[str, int] = {}
            for size, tag in re.findall(r'thread_binding\((?:T.int64\()?(\d+)\)?, thread="(.+?)"', kernel):
                extents[tag] = max(extents.get(tag, 1), int(size))
            check_extents(extents, architecture(config))
    if TARGET.device(config) == Device.NONE:  # a device has had them compiled
        for source in generated:
            toolchain.check(source, architecture(config), _is_quick(config))


def precision(generated: list[str]) -> float:
    """The epsilon to which fast math lowers the precision of these modules."""
    bodies = "".join(source.partition("__global__")[2] for source in generated)
    return max((epsilon for name, epsilon in _APPROXIMATED.items() if f"{name}f(" in bodies), default=0.0)
