import numpy as np
import tvm
from tvm.script import ir as I
from tvm.script import tirx as T


@I.ir_module
class Module:
    @T.prim_func(s_tir=True)
    def main(B: T.Buffer((T.int64(5), T.int64(5), T.int64(3), T.int64(3)), "float32"), pad_temp: T.Buffer((T.int64(1), T.int64(5), T.int64(7), T.int64(7)), "float32"), conv2d_nchw: T.Buffer((T.int64(1), T.int64(5), T.int64(5), T.int64(5)), "float32")):
        T.func_attr({"tirx.noalias": True})
        for i0, i1, i2, i3, i4, i5, i6 in T.grid(T.int64(1), T.int64(5), T.int64(5), T.int64(5), T.int64(5), T.int64(3), T.int64(3)):
            with T.sblock("conv2d_nchw"):
                v0, v1, v2, v3, v4, v5, v6 = T.axis.remap("SSSSRRR", [i0, i1, i2, i3, i4, i5, i6])
                with T.init():
                    conv2d_nchw[v0, v1, v2, v3] = T.float32(0.0)
                conv2d_nchw[v0, v1, v2, v3] = conv2d_nchw[v0, v1, v2, v3] + pad_temp[v0, v4, v2 + v5, v3 + v6] * B[v1, v4, v5, v6]


inputs = [
    (np.arange(225) % 7 * 0.5 - 1.25).reshape(5, 5, 3, 3).astype(np.float32),
    (np.arange(245) % 7 * 0.5 - 1.25).reshape(1, 5, 7, 7).astype(np.float32),
]
expected = [
    np.array([-5.6875, -1.5625, 2.5625, 6.6875, 10.8125, -5.6875, -1.5625, 2.5625, 6.6875, 10.8125, -5.6875, -1.5625, 2.5625, 6.6875, 10.8125, -5.6875, -1.5625, 2.5625, 6.6875, 10.8125, -5.6875, -1.5625, 2.5625, 6.6875, 10.8125, -9.0625, -2.6875, 3.6875, 10.0625, 16.4375, -9.0625, -2.6875, 3.6875, 10.0625, 16.4375, -9.0625, -2.6875, 3.6875, 10.0625, 16.4375, -9.0625, -2.6875, 3.6875, 10.0625, 16.4375, -9.0625, -2.6875, 3.6875, 10.0625, 16.4375, -8.9375, -3.8125, 1.3125, 6.4375, 11.5625, -8.9375, -3.8125, 1.3125, 6.4375, 11.5625, -8.9375, -3.8125, 1.3125, 6.4375, 11.5625, -8.9375, -3.8125, 1.3125, 6.4375, 11.5625, -8.9375, -3.8125, 1.3125, 6.4375, 11.5625, -7.9375, -2.3125, 3.3125, 8.9375, 14.5625, -7.9375, -2.3125, 3.3125, 8.9375, 14.5625, -7.9375, -2.3125, 3.3125, 8.9375, 14.5625, -7.9375, -2.3125, 3.3125, 8.9375, 14.5625, -7.9375, -2.3125, 3.3125, 8.9375, 14.5625, -10.4375, -4.3125, 1.8125, 7.9375, 14.0625, -10.4375, -4.3125, 1.8125, 7.9375, 14.0625, -10.4375, -4.3125, 1.8125, 7.9375, 14.0625, -10.4375, -4.3125, 1.8125, 7.9375, 14.0625, -10.4375, -4.3125, 1.8125, 7.9375, 14.0625], np.float32).reshape(1, 5, 5, 5),
]
print('expected:', expected, flush=True)

mod = Module.clone()

target = tvm.target.Target('llvm')
sch = tvm.s_tir.Schedule(mod['main'])
sch.loop_partition(sch.get_loops("conv2d_nchw")[4], [4, None])
mod['main'] = sch.mod['main'].with_attr('tirx.is_scheduled', True)
executable = tvm.compile(mod, target)

arguments = [tvm.runtime.tensor(x) for x in [*inputs, np.full((1, 5, 5, 5), 77, 'float32')]]
executable['main'](*arguments)
actual = [arguments[2].numpy()]
print('actual:', actual)
np.testing.assert_allclose(actual[0].astype('float64'), expected[0].astype('float64'), rtol=0, atol=6.3e-05)
