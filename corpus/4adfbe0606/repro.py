import contextlib
import ctypes
import functools
import glob
import importlib
import json
import math
import os
import re
import shutil
import sys
import tempfile
from typing import Any

import numpy as np
import torch
import tvm
from torch import nn
from tvm import relax
from tvm.relax.frontend.torch import from_exported_program


class Model(nn.Module):
    def forward(self, x):
        return x.cumsum(2)


torch.set_grad_enabled(False)
model = Model().eval()
x = (torch.arange(27) % 7 * 0.25 + 0.5).reshape(3, 3, 3)
expected = model(x)
print('expected:', expected, flush=True)

program = torch.export.export(model, (x,))
mod = from_exported_program(program)

# What follows runs the compiled functions, for which TVM's wheel has no runtime.

def require(is_there: object, what: str) -> None:
    if not is_there:
        print(f"This needs {what}.")
        sys.exit(77)


def function_names(library: Any) -> list[str]:
    names = map(str, library["get_func_names"]())
    return [name.removeprefix("__tvm_ffi_") for name in names if name.startswith("__tvm_ffi_")]


def virtual_machine(executable: Any, functions: dict[str, Any], device: Any) -> Any:
    """It looks for a function in its own library first, and then among the global ones."""
    executable.mod.clear_imports()
    for name, function in functions.items():
        tvm.register_global_func(name, function, override=True)
    return relax.VirtualMachine(executable.mod, device)

running: dict[str, Any] = {}  # about the host function that is being called


@functools.cache
def stand_in_for_the_runtime(kind: str) -> None:
    """From now on, a library holds its kernels' source, after a line with their parameters."""
    stock = f"target.build.{kind}.stock"  # another script may have run in this process
    if not tvm.get_global_func(stock, allow_missing=True):
        tvm.register_global_func(stock, tvm.get_global_func(f"target.build.{kind}"))
    generate = tvm.get_global_func(stock)

    def build(mod: Any, target: Any) -> Any:
        kernels = {}
        for kernel in mod.functions.values():
            dtypes = [str(getattr(parameter.ty, "dtype", "")) for parameter in kernel.params]  # empty for a pointer
            axes = list(map(str, kernel.attrs["tirx.kernel_launch_params"]))
            kernels[str(kernel.attrs["global_symbol"])] = dtypes, axes
        text = f"{json.dumps(kernels)}\n{generate(mod, target).inspect_source()}"
        return tvm.get_global_func("runtime.CSourceModuleCreate")(text, kind, [], [])

    tvm.register_global_func(f"target.build.{kind}", build, override=True)
    tvm.register_global_func(f"device_api.{kind}", tvm.get_global_func("device_api.cpu"), override=True)


def device_code(library: Any) -> tuple[dict[str, Any], str]:
    header, _, source = (library.imports[0].inspect_source() if library.imports else "{}").partition("\n")
    return json.loads(header), source


def memory_at(pointer: Any) -> Any:
    """A workspace is no tensor, so only its allocator knows how long it is."""
    size = running["sizes"].get(pointer.value) if pointer else 0
    size = ctypes.CDLL(None).malloc_usable_size(pointer) if size is None else size
    return np.ctypeslib.as_array((ctypes.c_uint8 * size).from_address(pointer.value)) if size else np.empty(0, "uint8")


def launch_kernel(name: str, *values: Any) -> None:
    dtypes, axes = running["kernels"][name]
    arguments = [np.dtype(dtype).type(x) if dtype else memory_at(x) for dtype, x in zip(dtypes, values, strict=False)]
    sizes = dict(zip(axes, values[len(dtypes) :], strict=True))
    groups, threads = ([sizes.get(f"{level}Idx.{axis}") or 1 for axis in "xyz"] for level in ("block", "thread"))
    running["launch"](name, arguments, groups, threads)


@functools.cache  # host code keeps the address of the first function that it finds
def offer_kernel(name: str) -> None:
    tvm.register_global_func(name, functools.partial(launch_kernel, name), override=True)


def host_functions(library: Any, launch: Any) -> dict[str, Any]:
    """The library's functions. Their kernels go to `launch`, with a name, arguments, groups and threads."""
    kernels, _ = device_code(library)
    for name in kernels:
        offer_kernel(name)

    def call(function: Any, *arguments: Any) -> Any:
        tensors = [x for x in arguments if isinstance(x, tvm.runtime.Tensor)]
        sizes = sorted((x.data_ptr(), math.prod(x.shape) * x.dtype.itemsize) for x in tensors)
        running.update(kernels=kernels, sizes=dict(sizes), launch=launch)
        return function(*arguments)

    return {name: functools.partial(call, library[name]) for name in function_names(library)}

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

# From here on it is TVM's usual way.

stand_in_for_the_runtime('opencl')
target = tvm.target.Target('opencl', host='llvm')
executable = tvm.compile(mod, target)
driver = os.environ.get('OPENCL_PLATFORM', 'Oclgrind')
require(driver in opencl_devices(), f"pyopencl from PyPI, and the OpenCL platform {driver} (Debian has oclgrind and pocl-opencl-icd)")
functions = load(executable.mod.imports[0], driver)

result = virtual_machine(executable, functions, tvm.opencl())['main'](tvm.runtime.tensor(x.numpy(), tvm.opencl()))
actual = torch.tensor(result[0].numpy())
print('actual:', actual)
torch.testing.assert_close(actual, expected, rtol=0.001, atol=0.001, equal_nan=True)
