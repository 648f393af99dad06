import numpy as np
import tvm
import tvm_ffi
from tvm.s_tir import dlight
from tvm.script import ir as I
from tvm.script import tirx as T


@I.ir_module
class Module:
    @T.prim_func(s_tir=True)
    def main(x: T.Buffer((T.int64(1), T.int64(2), T.int64(1), T.int64(1)), "float32"), param_0: T.Buffer((T.int64(2), T.int64(1), T.int64(3), T.int64(3)), "float32"), group_conv2d_nchw_intermediate: T.Buffer((T.int64(1), T.int64(2), T.int64(1), T.int64(1)), "float32")):
        T.func_attr({"tirx.noalias": True})
        pad_temp = T.sblock_alloc_buffer((T.int64(1), T.int64(2), T.int64(3), T.int64(3)), "float32")
        for i0, i1, i2, i3 in T.grid(T.int64(1), T.int64(2), T.int64(3), T.int64(3)):
            with T.sblock("pad_temp"):
                v0, v1, v2, v3 = T.axis.remap("SSSS", [i0, i1, i2, i3])
                pad_temp[v0, v1, v2, v3] = T.if_then_else(T.int64(2) <= v2 and v2 < T.int64(3) and T.int64(2) <= v3 and v3 < T.int64(3), x[v0, v1, v2 - T.int64(2), v3 - T.int64(2)], T.float32(0.0))
        for i0, i1, i2, i3, i4, i5, i6 in T.grid(T.int64(1), T.int64(2), T.int64(1), T.int64(1), T.int64(1), T.int64(3), T.int64(3)):
            with T.sblock("group_conv2d_nchw"):
                v0, v1, v2, v3, v4, v5, v6 = T.axis.remap("SSSSRRR", [i0, i1, i2, i3, i4, i5, i6])
                with T.init():
                    group_conv2d_nchw_intermediate[v0, v1, v2, v3] = T.float32(0.0)
                group_conv2d_nchw_intermediate[v0, v1, v2, v3] = group_conv2d_nchw_intermediate[v0, v1, v2, v3] + pad_temp[v0, v1 + v4, v2 + v5, v3 + v6] * param_0[v1, v4, v5, v6]


inputs = [
    np.array([-1.25, -0.75], np.float32).reshape(1, 2, 1, 1),
    (np.arange(18) % 7 * 0.5 - 1.25).reshape(2, 1, 3, 3).astype(np.float32),
]
expected = [
    np.array([0.9375, -0.1875], np.float32).reshape(1, 2, 1, 1),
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
mod = on_one_thread(dlight.ApplyDefaultSchedule(dlight.gpu.GEMV()))(mod)
executable = tvm.compile(mod, target)

arguments = [tvm.runtime.tensor(x) for x in [*inputs, np.full((1, 2, 1, 1), 77, 'float32')]]
executable['main'](*arguments)
actual = [arguments[2].numpy()]
print('actual:', actual)
for y, right in zip(actual, expected, strict=True):
    assert (y.shape, y.dtype) == (right.shape, right.dtype)
    np.testing.assert_allclose(y.astype('float64'), right.astype('float64'), rtol=0.05, atol=0.05)
