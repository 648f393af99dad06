import ctypes
import functools
import importlib
import json
import math
import os
import re
import sys
from typing import Any

import numpy as np
import torch
import tvm
from torch import nn
from tvm import relax
from tvm.relax.frontend.torch import from_exported_program


class Model(nn.Module):
    def forward(self, x):
        return torch.neg(x)


torch.set_grad_enabled(False)
torch.manual_seed(0)
model = Model().eval()
x = torch.tensor(-7, dtype=torch.int16)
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

@functools.cache
def webgpu_adapters() -> dict[str, Any]:
    """The first of each kind: `gpu`, and in software `Vulkan` (lavapipe) and `OpenGL` (llvmpipe)."""
    try:
        adapters = importlib.import_module("wgpu").gpu.enumerate_adapters_sync()
    except (ImportError, RuntimeError):
        adapters = []
    is_software = {each: each.info["adapter_type"] == "CPU" for each in reversed(adapters)}
    return {each.info["backend_type"] if is_software[each] else "gpu": each for each in is_software}


@functools.cache
def webgpu_device(kind: str) -> Any:
    adapter = webgpu_adapters()[kind]
    return adapter.request_device_sync(required_features=sorted({"shader-f16"} & set(adapter.features)))


def pipeline_of(device: Any, name: str, code: str) -> tuple[Any, Any, list[bool]]:
    wgpu = importlib.import_module("wgpu")
    if "enable subgroups" in code or ("enable f16" in code and "shader-f16" not in device.features):
        raise NotImplementedError(f"the device lacks {'float16' if 'enable f16' in code else 'subgroups'}")
    try:
        shader = device.create_shader_module(code=code)
    except wgpu.GPUValidationError as error:
        details = str(error).partition("wgpuDeviceCreateShaderModule")[2].strip()
        if "nesting limit" in details:
            raise NotImplementedError("the device lacks expressions that are nested so deeply") from None
        causes = re.findall(r"(?m)(?:parsing error:|^ += ) *(.*)", details) or details.splitlines()[-1:]
        raise RuntimeError(f"invalid WGSL: {causes[-1].strip()}\n{details}") from None
    is_written = [access == "read_write" for access in re.findall(r"var<storage, (\w+)>", code)]
    kinds = [*("storage" if written else "read-only-storage" for written in is_written), "uniform"]
    entries = [{"binding": i, "visibility": "COMPUTE", "buffer": {"type": kind}} for i, kind in enumerate(kinds)]
    try:
        bindings = device.create_bind_group_layout(entries=entries)
        layout = device.create_pipeline_layout(bind_group_layouts=[bindings])
        pipeline = device.create_compute_pipeline(layout=layout, compute={"module": shader, "entry_point": name})
    except wgpu.GPUError as error:
        raise NotImplementedError(f"the device lacks this: {' '.join(str(error).split())}") from None
    return pipeline, bindings, is_written


def load(library: Any, kind: str, edit: Any = str) -> dict[str, Any]:
    device, (_, source) = webgpu_device(kind), device_code(library)
    shaders = [part.split("\n", 1) for part in source.split("// Function: ") if "@compute" in part]
    pipelines = {name: pipeline_of(device, name, edit(code)) for name, code in shaders}

    def launch(name: str, arguments: list[Any], groups: list[int], threads: list[int]) -> None:
        pipeline, bindings, is_written = pipelines[name]
        arrays, (x, y, z) = [each for each in arguments if each.ndim], groups
        if y > 65535 or any(each.size > device.limits["max-storage-buffer-binding-size"] for each in arrays):
            raise NotImplementedError("the device lacks room for a launch of this size")
        scalars = [each for each in [*arguments, np.uint32(x)] if not each.ndim]
        numbers = b"".join(each.astype(f"{each.dtype.kind}4").tobytes() for each in scalars)  # a shader has 32 bits
        padded = (each.tobytes().ljust(max(4, each.size + -each.size % 4), b"\0") for each in arrays)
        buffers = [device.create_buffer_with_data(data=data, usage="STORAGE|COPY_SRC") for data in padded]
        buffers.append(device.create_buffer_with_data(data=numbers, usage="UNIFORM"))
        entries = [{"binding": i, "resource": {"buffer": buffer}} for i, buffer in enumerate(buffers)]
        while x > 65535:  # a shader finds its group again from x and z
            x, z = (x + 1) // 2, 2 * z
        encoder = device.create_command_encoder()
        work = encoder.begin_compute_pass()
        work.set_pipeline(pipeline)
        work.set_bind_group(0, device.create_bind_group(layout=bindings, entries=entries))
        work.dispatch_workgroups(x, y, z)
        work.end()
        device.queue.submit([encoder.finish()])
        for array, buffer, written in zip(arrays, buffers, is_written, strict=False):
            if written:
                array[:] = np.frombuffer(device.queue.read_buffer(buffer), "uint8")[: array.size]

    return host_functions(library, launch)

# From here on it is TVM's usual way.

stand_in_for_the_runtime('webgpu')
target = tvm.target.Target('webgpu', host='llvm')
executable = tvm.compile(mod, target)
driver = os.environ.get('WEBGPU_ADAPTER', 'Vulkan')
require(driver in webgpu_adapters(), f"wgpu from PyPI, and the adapter {driver} (Debian's mesa-vulkan-drivers has Vulkan on the CPU)")
functions = load(executable.mod.imports[0], driver)

result = virtual_machine(executable, functions, tvm.device('webgpu'))['main'](tvm.runtime.tensor(x.numpy(), tvm.device('webgpu')))
actual = torch.tensor(result[0].numpy())
print('actual:', actual)
torch.testing.assert_close(actual, expected, rtol=0.001, atol=0.001, equal_nan=True)
