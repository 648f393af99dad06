"""Kernels on an OpenCL platform."""

import contextlib
import ctypes
import functools
import glob
import importlib
import os
import re
import shutil
import tempfile
from typing import Any

import numpy as np
import tvm

from ..common.bridge import device_code, host_functions


@tvm.error.register_error
class DeviceFault(RuntimeError):
    """A kernel did what OpenCL forbids."""


@tvm.error.register_error
class DataRace(RuntimeError):
    """Its work-items race."""


def oclgrind_driver() -> str | None:
    prefix = os.path.dirname(os.path.dirname(shutil.which("oclgrind") or "/"))
    return next(
        (
            path
            for folder in ("lib*", "lib*/oclgrind")
            for path in glob.glob(f"{prefix}/{folder}/liboclgrind-rt-icd.so")
        ),
        None,
    )


@functools.cache
def opencl_devices() -> dict[str, Any]:
    """One of each platform, by the platform's name. Oclgrind is not among the drivers that a system lists."""
    os.environ.update(OCLGRIND_DATA_RACES="1", OCLGRIND_MAX_ERRORS=str(2**30), PYOPENCL_NO_CACHE="1")
    oclgrind = oclgrind_driver()
    with contextlib.suppress(OSError):
        ctypes.CDLL(oclgrind, os.RTLD_DEEPBIND)  # or it would call the LLVM of another driver that is loaded
    listed = os.environ.get("OCL_ICD_VENDORS", "/etc/OpenCL/vendors")
    with tempfile.TemporaryDirectory() as vendors:
        for path in glob.glob(f"{listed}/*.icd"):
            shutil.copy(path, vendors)
        with open(f"{vendors}/oclgrind.icd", "w") as file:
            print(oclgrind or "", file=file)
        os.environ["OCL_ICD_VENDORS"] = vendors
        try:
            platforms = importlib.import_module("pyopencl").get_platforms()
        except Exception:  # noqa: BLE001 (there is no pyopencl, or no driver)
            platforms = []
        os.environ["OCL_ICD_VENDORS"] = listed
    return {each.name: device for each in platforms for device in each.get_devices()[:1]}


@functools.cache
def opencl_queue(platform_name: str) -> Any:
    cl = importlib.import_module("pyopencl")
    return cl.CommandQueue(cl.Context([opencl_devices()[platform_name]]))


def printed_by(action: Any) -> str:
    """Oclgrind prints what it sees, and reports success all the same."""
    with tempfile.TemporaryFile() as log, os.fdopen(os.dup(2)) as stderr:
        os.dup2(log.fileno(), 2)
        try:
            action()
        finally:
            os.dup2(stderr.fileno(), 2)
        log.seek(0)
        return log.read(100_000).decode(errors="replace")


def raise_for(report: str, name: str) -> None:
    if lack := re.search(r"FATAL ERROR.*\n(.*)", report):
        raise NotImplementedError(f"the device lacks this: {lack[1]}")
    if access := re.search(r"Invalid (read|write).*", report):
        raise DeviceFault(f"out-of-bounds {access[1]}\nin kernel {name}: {access[0]}")
    if fault := re.search(r"Work-group divergence detected|Invalid memory \w+ - source pointer is not aligned", report):
        raise DeviceFault(f"{'divergent barrier' if 'group' in fault[0] else 'misaligned access'}\nin kernel {name}")
    if race := re.search(r".*data race.*", report):
        raise DataRace(f"work-items race\nin kernel {name}: {race[0]}")


def load(library: Any, platform_name: str) -> dict[str, Any]:
    cl, queue = importlib.import_module("pyopencl"), opencl_queue(platform_name)
    _, source = device_code(library)
    for extension, dtype in (("cl_khr_fp16", "float16"), ("cl_khr_fp64", "float64")):
        if extension in source and extension not in queue.device.extensions:
            raise NotImplementedError(f"the device lacks {dtype}")
    program = cl.Program(queue.context, source or " ")
    try:
        printed_by(program.build)  # its warnings
    except cl.Error as error:
        if refusal := re.search(r"(?m)(?:^error: .*?:\d+:\d+>?:|:\d+: error:) (.*)", str(error)):
            raise RuntimeError(f"invalid OpenCL C: {refusal[1]}") from None
        raise NotImplementedError(f"the device lacks the means to build this: {error}") from None

    def launch(name: str, arguments: list[Any], groups: list[int], threads: list[int]) -> None:
        if np.prod(threads) > queue.device.max_work_group_size:
            raise NotImplementedError(f"the device lacks work-groups of {np.prod(threads)}")
        arrays = {x.ctypes.data: x for x in arguments if x.ndim}
        flags = cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR
        buffers = {key: cl.Buffer(queue.context, flags, hostbuf=x if x.size else b" ") for key, x in arrays.items()}
        values = [buffers[x.ctypes.data] if x.ndim else x for x in arguments]
        try:
            kernel, size = cl.Kernel(program, name), np.multiply(groups, threads).tolist()
        except cl.Error:  # that is how Oclgrind refuses a function that it does not know
            raise NotImplementedError(f"the device lacks something that {name} calls") from None
        raise_for(printed_by(lambda: kernel(queue, size, threads, *values).wait()), name)
        for key, x in arrays.items():
            if x.size:
                cl.enqueue_copy(queue, x, buffers[key])

    return host_functions(library, launch)
