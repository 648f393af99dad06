"""Loaded by TVM in every process under the stand-in, which cannot execute a cubin.

Each CUDA module is also compiled for the emulator's machine, and its cubin is told where that library is.
"""

import hashlib
import os
from pathlib import Path

import tvm_ffi


def _with_library(source, _target):
    from mutfuzz.backends.tvm.targets.cuda.emulator.build import compile_kernels
    from mutfuzz.backends.tvm.targets.cuda.emulator.translate import translate

    library = Path(os.environ["STANDIN_LIBRARIES"], hashlib.sha256(source.encode()).hexdigest() + ".so")
    if not library.exists():
        compile_kernels(translate(str(source)), library)
    return f'{source}\n__device__ char standin_kernels[] = "STANDIN_KERNELS={library}";\n'


def register():
    tvm_ffi.register_global_func("tvm_callback_cuda_postproc", _with_library)
