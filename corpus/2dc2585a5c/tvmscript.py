import numpy as np
import tvm
import tvm_ffi
from tvm.s_tir import dlight
from tvm.script import ir as I
from tvm.script import tirx as T


@I.ir_module
class Module:
    @T.prim_func(s_tir=True)
    def main(x: T.Buffer((T.int64(2), T.int64(3)), "float32"), param_0: T.Buffer((T.int64(3), T.int64(3)), "float32"), param_1: T.Buffer((T.int64(3),), "float32"), matmul_intermediate: T.Buffer((T.int64(2), T.int64(3)), "float32")):
        T.func_attr({"tirx.noalias": True})
        for i0, i1, i2 in T.grid(T.int64(2), T.int64(3), T.int64(3)):
            with T.sblock("matmul"):
                v0, v1, v2 = T.axis.remap("SSR", [i0, i1, i2])
                with T.init():
                    matmul_intermediate[v0, v1] = T.float32(0.0)
                matmul_intermediate[v0, v1] = matmul_intermediate[v0, v1] + x[v0, v2] * param_0[v2, v1]
        for i0, i1 in T.grid(T.int64(2), T.int64(3)):
            with T.sblock("T_add"):
                v0, v1 = T.axis.remap("SS", [i0, i1])
                matmul_intermediate[v0, v1] = param_1[v1] + matmul_intermediate[v0, v1]


inputs = [
    np.array([-1.25, -0.75, -0.25, 0.25, 0.75, 1.25], np.float32).reshape(2, 3),
    (np.arange(9) % 7 * 0.5 - 1.25).reshape(3, 3).astype(np.float32),
    np.array([-1.25, -0.75, -0.25], np.float32),
]
expected = [
    np.array([-0.3125, -0.0625, -0.6875, 0.8125, -1.9375, -0.3125], np.float32).reshape(2, 3),
]
print('expected:', expected, flush=True)

mod = Module.clone()

def on_one_thread(rule):
    def serial(loop):
        return loop if loop.thread_binding is None else tvm.tirx.For(loop.loop_var, loop.min, loop.extent, 0, loop.body)

    def apply(mod):
        with tvm.target.Target({'kind': 'cuda', 'arch': 'sm_70', 'max_threads_per_block': 1024}):
            mod = rule(mod)
        for name, kernel in list(mod.functions_items()):
            if isinstance(kernel, tvm.tirx.PrimFunc):
                mod[name] = kernel.with_body(tvm_ffi.structural_map(kernel.body, (tvm.tirx.For, serial)))
        return mod

    return apply

target = tvm.target.Target('llvm')
mod = on_one_thread(dlight.ApplyDefaultSchedule(dlight.gpu.Matmul()))(mod)
executable = tvm.compile(mod, target)

arguments = [tvm.runtime.tensor(x) for x in [*inputs, np.full((2, 3), 77, 'float32')]]
executable['main'](*arguments)
actual = [arguments[3].numpy()]
print('actual:', actual)
for y, right in zip(actual, expected, strict=True):
    assert (y.shape, y.dtype) == (right.shape, right.dtype)
    np.testing.assert_allclose(y.astype('float64'), right.astype('float64'), rtol=0.05, atol=0.05)
