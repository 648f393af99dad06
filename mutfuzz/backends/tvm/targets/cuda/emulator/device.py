"""Puts the emulator where TVM expects a GPU."""

import contextlib
import functools
import os
from collections.abc import Iterator
from typing import Any

import tvm
import tvm_ffi

from . import machine
from .errors import EmulatorUnavailable, KernelFault, NotEmulated, UndefinedResult
from .program import Program, refuse_undefined

_SOURCE_ONLY = "TVM_COMPILE_FORCE_FALLBACK"


@contextlib.contextmanager
def source_only() -> Iterator[None]:
    """Inside, TVM's CUDA modules hold their source and cannot run, whatever the machine has."""
    before = os.environ.get(_SOURCE_ONLY)
    os.environ[_SOURCE_ONLY] = "1"
    try:
        yield
    finally:
        if before is None:
            del os.environ[_SOURCE_ONLY]
        else:
            os.environ[_SOURCE_ONLY] = before


def _build(generate: Any, mod: Any, target: Any) -> Any:
    with source_only():
        generated = generate(mod, target)
    program = Program(str(generated.inspect_source("cuda")), str(target.attrs["arch"]))
    with target:
        tvm_ffi.get_global_func("tvm_callback_cuda_compile")(program.source)  # a GPU's compiler must accept it too
    launchers = {}
    for function in mod.functions.values():
        name = str(function.attrs["global_symbol"])
        if name in program.kernels:
            tags = [str(tag) for tag in function.attrs["tirx.kernel_launch_params"]]
            launchers[name] = tvm_ffi.convert(functools.partial(program.launch, name, tags))
    return tvm_ffi.get_global_func("mutfuzz.emulator.module")(generated, launchers)


def _allocate_tensor(allocate: Any, *arguments: Any) -> Any:
    """The virtual machine rounds allocations up and reuses them, which would hide overruns and stale contents."""
    tensor = allocate(*arguments)
    if tensor.device == tvm.cuda():
        tvm_ffi.get_global_func("mutfuzz.emulator.reuse")(tensor)
    return tensor


@functools.cache
def install() -> None:
    """From now on `tvm.cuda()` is the emulator in this process, and what TVM builds for CUDA runs on it."""
    machine.library()
    for error in (EmulatorUnavailable, KernelFault, NotEmulated, UndefinedResult):
        tvm_ffi.register_error(error.__name__, error)
    tvm_ffi.register_global_func("mutfuzz.emulator.undefined", refuse_undefined, override=True)
    device_api = tvm_ffi.get_global_func("mutfuzz.emulator.device_api")
    tvm_ffi.register_global_func("device_api.cuda", device_api, override=True)
    if not tvm.cuda().exist or "emulator" not in tvm.cuda().device_name:  # TVM keeps the first one that it used
        raise EmulatorUnavailable("this process has already used CUDA's driver, and cannot change to the emulator")
    for name, wrapper in (("target.build.cuda", _build), ("vm.builtin.alloc_tensor", _allocate_tensor)):
        tvm_ffi.register_global_func(name, functools.partial(wrapper, tvm_ffi.get_global_func(name)), override=True)
