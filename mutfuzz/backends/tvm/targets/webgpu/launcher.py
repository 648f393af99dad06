"""Shaders on an adapter of wgpu's, bound and dispatched as TVM's web runtime does it."""

import functools
import importlib
import re
from typing import Any

import numpy as np

from ..common.bridge import device_code, host_functions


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
