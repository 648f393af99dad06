"""Two ways to put code on the emulator: TVM's default pipeline, and CUDA written by hand in TVM's manner."""

import contextlib
import textwrap

import ml_dtypes  # noqa: F401  (gives numpy its bfloat16)
import numpy as np
import tvm
import tvm_ffi
from tvm import relax

from mutfuzz.backends.tvm.targets.cuda.emulator.program import Program

TARGET = tvm.target.Target({"kind": "cuda", "arch": "sm_90"}, host={"kind": "llvm", "opt-level": 0})


def normal(*shape, dtype="float32"):
    return np.random.default_rng(0).normal(size=shape).astype(dtype)


@contextlib.contextmanager
def replaced(name, function):
    before = tvm_ffi.get_global_func(name, allow_missing=True)
    tvm_ffi.register_global_func(name, function, override=True)
    try:
        yield
    finally:
        if before:
            tvm_ffi.register_global_func(name, before, override=True)
        else:
            tvm_ffi.remove_global_func(name)


def through_tvm(function, *arrays, edit=None, shapes=None):
    """`function` of Relax variables, compiled for CUDA and run. `edit` changes the source that TVM generated."""

    def postprocess(source, _target):
        edited = edit(str(source)) if edit else source
        assert not edit or edited != source, "the fault was not injected"
        return edited

    builder = relax.BlockBuilder()
    shapes = shapes or [array.shape for array in arrays]
    inputs = [relax.Var(f"x{i}", relax.TensorType(shapes[i], str(x.dtype))) for i, x in enumerate(arrays)]
    with builder.function("main", inputs):
        with builder.dataflow():
            output = builder.emit_output(function(*inputs))
        builder.emit_func_output(output)
    with replaced("tvm_callback_cuda_postproc", postprocess), replaced("tvm_callback_cuda_compile", lambda _: b""):
        executable = tvm.compile(builder.get(), TARGET, relax_pipeline=relax.get_default_pipeline(TARGET))
    machine = relax.VirtualMachine(executable, tvm.cuda())
    return machine["main"](*(tvm.runtime.tensor(array, tvm.cuda()) for array in arrays)).numpy()


def by_hand(parameters, body, *values, blocks=1, threads=32, dynamic_shared=0):
    """Runs one kernel, and returns its first argument. `t` and `b` are the indices of thread and block."""
    body = "int t = threadIdx.x;\nint b = blockIdx.x;\n" + textwrap.dedent(body).strip("\n")
    program = Program(f'extern "C" __global__ void kernel({parameters}) {{\n{textwrap.indent(body, "  ")}\n}}\n')
    held = [tvm.runtime.tensor(value, tvm.cuda()) if isinstance(value, np.ndarray) else value for value in values]
    arguments = [value.data_ptr() if isinstance(value, tvm.runtime.Tensor) else value for value in held]
    tags = ["blockIdx.x", "threadIdx.x", "tirx.use_dyn_shared_memory"]
    program.launch("kernel", tags, *arguments, blocks, threads, dynamic_shared)
    return held[0].numpy()
