"""Where kernels run: finding the GPUs, choosing between them and the emulator, and setting TVM up for the choice."""

import ctypes
import functools
import json
import logging
import os
from pathlib import Path
from typing import NamedTuple

import tvm
import tvm_ffi

from ..common.probing import NoDevice as NoDevice
from ..common.probing import asked_apart
from . import architectures, emulator, toolchain

_log = logging.getLogger(__name__)
RUNTIME_LIBRARY = "libcudart.so.13"


class Gpu(NamedTuple):
    name: str
    arch: str


@functools.cache
def _runtime_problem() -> str | None:
    """TVM gives up on CUDA without a word if the loader misses libcudart, and pip installs that off its path."""
    if tvm_ffi.get_global_func("ffi.Module.create.cuda", allow_missing=True):
        return None
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        return "there is no NVIDIA driver"
    try:
        ctypes.CDLL(str(toolchain.wheel_file(f"lib/{RUNTIME_LIBRARY}") or RUNTIME_LIBRARY))
        ctypes.CDLL(str(Path(tvm.__file__).with_name("lib") / "libtvm_runtime_cuda.so"))
    except OSError as error:
        return f"TVM's CUDA runtime does not load: {error}"
    return None


def _ask_the_driver() -> list[Gpu]:
    found: list[Gpu] = []
    while (device := tvm.cuda(len(found))).exist:
        found.append(Gpu(str(device.device_name), f"sm_{device.compute_version.replace('.', '')}"))
    return found


@functools.cache
def gpus() -> list[Gpu]:
    """A process that has started CUDA can neither fork nor change to the emulator, so a child does the asking."""
    if _runtime_problem():
        return []
    return [Gpu(*gpu) for gpu in asked_apart(_ask_the_driver) or []]


def architecture_for(target: str) -> str:
    """The one that a `--target` names, else the GPU's."""
    named = json.loads(target).get("arch") if target.startswith("{") else None
    return str(named or (gpus()[0].arch if gpus() else architectures.DEFAULT))


@functools.cache
def _emulator_problem() -> str | None:
    try:
        emulator.load()
    except emulator.EmulatorUnavailable as error:
        _log.debug("no emulator: %s", error)
        return str(error)
    return None


def choose(wish: str, arch: str) -> str:
    """`gpu`, `emulated` or `none` for code of `arch`, given what `--device` says."""
    present = gpus()[0] if gpus() else None
    fits = bool(present and architectures.runs_on(arch, present.arch))
    if wish == "auto" and present:  # one process serves all targets, and it can have only one kind of device
        return "gpu" if fits else "none"
    if wish == "auto":
        return "none" if _emulator_problem() else "emulated"
    if wish == "gpu" and not present:
        raise NoDevice(_runtime_problem() or "the driver offers no GPU, or is too old for CUDA 13")
    if wish == "gpu" and present and not fits:
        raise NoDevice(f"{present.name} is {present.arch}, and cannot run code for {arch}")
    if wish == "emulated" and (problem := _emulator_problem()):
        raise NoDevice(problem)
    return wish


def device_for(wish: str, target: str) -> str:
    return choose(wish, architecture_for(target))


def use(device: str, arch: str, hurry: bool = False) -> None:
    """From here on, what TVM builds for CUDA is compiled for `arch` and runs on `device`."""
    if device == "gpu":
        toolchain.on_compile(lambda source: toolchain.cubin(source, arch))
    else:
        toolchain.on_compile(lambda source: toolchain.check(source, arch, hurry))
    if device == "emulated":
        emulator.install()


def prepare_script(device: str, target: str) -> None:
    """Sets a fresh process up for a repro script, which only asks for `tvm.cuda()`."""
    use(device, architecture_for(target))
    if device == "none":
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
