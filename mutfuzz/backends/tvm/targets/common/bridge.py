"""From TVM's own host code to a GPU's driver. Tensors stay in the host's memory, and each launch copies them."""

import ctypes
import functools
import json
import math
from typing import Any

import numpy as np
import tvm

from .launching import function_names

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
