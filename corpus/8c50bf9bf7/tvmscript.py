import numpy as np
import tvm
import tvm_ffi
from tvm.s_tir import dlight
from tvm.script import ir as I
from tvm.script import tirx as T


@I.ir_module
class Module:
    @T.prim_func(s_tir=True)
    def main(lv: T.Buffer((T.int64(4), T.int64(1)), "float32"), param_0: T.Buffer((T.int64(1), T.int64(4)), "float32"), param_1: T.Buffer((T.int64(4),), "float32"), T_add_intermediate: T.Buffer((T.int64(4), T.int64(4)), "float32")):
        T.func_attr({"tirx.noalias": True})
        matmul_intermediate = T.sblock_alloc_buffer((T.int64(4), T.int64(4)), "float32")
        for i0, i1, i2 in T.grid(T.int64(4), T.int64(4), T.int64(1)):
            with T.sblock("matmul"):
                v0, v1, v2 = T.axis.remap("SSR", [i0, i1, i2])
                with T.init():
                    matmul_intermediate[v0, v1] = T.float32(0.0)
                matmul_intermediate[v0, v1] = matmul_intermediate[v0, v1] + lv[v0, v2] * param_0[v2, v1]
        for i0, i1 in T.grid(T.int64(4), T.int64(4)):
            with T.sblock("T_add"):
                v0, v1 = T.axis.remap("SS", [i0, i1])
                T_add_intermediate[v0, v1] = param_1[v1] + matmul_intermediate[v0, v1]


inputs = [
    np.array([4.0, -4.0, -2.0, 2.0], np.float32).reshape(4, 1),
    np.array([3.0, 2.0, 3.0, -3.0], np.float32).reshape(1, 4),
    np.array([-3.0, -4.0, 4.0, -2.0], np.float32),
]
expected = [
    np.array([9.0, 4.0, 16.0, -14.0, -15.0, -12.0, -8.0, 10.0, -9.0, -8.0, -2.0, 4.0, 3.0, 0.0, 10.0, -8.0], np.float32).reshape(4, 4),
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
mod = on_one_thread(dlight.ApplyDefaultSchedule(dlight.gpu.Fallback()))(mod)
executable = tvm.compile(mod, target)

arguments = [tvm.runtime.tensor(x) for x in [*inputs, np.full((4, 4), 77, 'float32')]]
executable['main'](*arguments)
actual = [arguments[3].numpy()]
print('actual:', actual)
np.testing.assert_allclose(actual[0].astype('float64'), expected[0].astype('float64'), rtol=0, atol=6.1e-05)
