import ml_dtypes
import numpy as np
import tvm
from tvm.script import ir as I
from tvm.script import tirx as T


@I.ir_module
class Module:
    @T.prim_func(s_tir=True)
    def main(x: T.Buffer((T.int64(1), T.int64(3), T.int64(3), T.int64(3)), "bfloat16"), x_red_temp_v0: T.Buffer((), "int64")):
        T.func_attr({"tirx.noalias": True})
        fill = T.sblock_alloc_buffer((), "bfloat16")
        for i0, i1, i2, i3 in T.grid(T.int64(1), T.int64(3), T.int64(3), T.int64(3)):
            with T.sblock("x_red_temp"):
                v0, v1, v2, v3 = T.axis.remap("RRRR", [i0, i1, i2, i3])
                with T.init():
                    x_red_temp_v0[()] = T.int64(-1)
                    fill[()] = T.bfloat16(-3.4028234663852886e+38)
                t0: T.let[T.int64] = T.Select(fill[()] > x[v0, v1, v2, v3] or fill[()] == x[v0, v1, v2, v3] and x_red_temp_v0[()] < v0 * T.int64(27) + v1 * T.int64(9) + v2 * T.int64(3) + v3, x_red_temp_v0[()], v0 * T.int64(27) + v1 * T.int64(9) + v2 * T.int64(3) + v3)
                t1: T.let[T.bfloat16] = T.Select(fill[()] > x[v0, v1, v2, v3], fill[()], x[v0, v1, v2, v3])
                x_red_temp_v0[()] = t0
                fill[()] = t1


inputs = [
    (np.arange(27) % 7 * 0.5 - 1.25).reshape(1, 3, 3, 3).astype(ml_dtypes.bfloat16),
]
expected = [
    np.array(6, np.int64),
]
print('expected:', expected, flush=True)

mod = Module.clone()

target = tvm.target.Target('llvm')
executable = tvm.compile(mod, target)

arguments = [tvm.runtime.tensor(x) for x in [*inputs, np.full((), 77, 'int64')]]
executable['main'](*arguments)
actual = [arguments[1].numpy()]
print('actual:', actual)
for y, right in zip(actual, expected, strict=True):
    assert (y.shape, y.dtype) == (right.shape, right.dtype)
    np.testing.assert_allclose(y.astype('float64'), right.astype('float64'), rtol=0.05, atol=0.05)
