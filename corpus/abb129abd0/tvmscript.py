import sys

import numpy as np
import tvm
from tvm.s_tir import dlight
from tvm.script import ir as I
from tvm.script import tirx as T


@I.ir_module
class Module:
    @T.prim_func(s_tir=True)
    def main(param_0: T.Buffer((T.int64(3), T.int64(1), T.int64(3)), "float32"), pad_temp: T.Buffer((T.int64(3), T.int64(3), T.int64(3)), "float32"), param_1: T.Buffer((T.int64(1), T.int64(3), T.int64(1)), "float32"), T_add_intermediate: T.Buffer((T.int64(3), T.int64(3), T.int64(1)), "float32")):
        T.func_attr({"tirx.noalias": True})
        group_conv1d_ncw_intermediate = T.sblock_alloc_buffer((T.int64(3), T.int64(3), T.int64(1)), "float32")
        for i0, i1, i2, i3, i4 in T.grid(T.int64(3), T.int64(3), T.int64(1), T.int64(1), T.int64(3)):
            with T.sblock("group_conv1d_ncw"):
                v0, v1, v2, v3, v4 = T.axis.remap("SSSRR", [i0, i1, i2, i3, i4])
                with T.init():
                    group_conv1d_ncw_intermediate[v0, v1, v2] = T.float32(0.0)
                group_conv1d_ncw_intermediate[v0, v1, v2] = group_conv1d_ncw_intermediate[v0, v1, v2] + pad_temp[v0, v1 + v3, v2 + v4] * param_0[v1, v3, v4]
        for i0, i1, i2 in T.grid(T.int64(3), T.int64(3), T.int64(1)):
            with T.sblock("T_add"):
                v0, v1, v2 = T.axis.remap("SSS", [i0, i1, i2])
                T_add_intermediate[v0, v1, v2] = group_conv1d_ncw_intermediate[v0, v1, v2] + param_1[T.int64(0), v1, v2]


inputs = [
    (np.arange(9) % 7 * 0.5 - 1.25).reshape(3, 1, 3).astype(np.float32),
    (np.arange(27) % 7 * 0.5 - 1.25).reshape(3, 3, 3).astype(np.float32),
    np.array([-1.25, -0.75, -0.25], np.float32).reshape(1, 3, 1),
]
expected = [
    np.array([0.9375, 1.4375, 4.9375, -1.3125, -0.6875, -1.4375, -3.5625, -1.9375, -1.6875], np.float32).reshape(3, 3, 1),
]
print('expected:', expected, flush=True)

mod = Module.clone()

arch = 'sm_' + tvm.cuda().compute_version.replace('.', '') if tvm.cuda().exist else 'sm_90'
target = tvm.target.Target({'kind': 'cuda', 'arch': arch}, host='llvm')
with target:
    mod = dlight.ApplyDefaultSchedule(dlight.gpu.GEMV())(mod)
executable = tvm.compile(mod, target)
if not tvm.cuda().exist:
    print('this needs a GPU')
    sys.exit(77)

arguments = [tvm.runtime.tensor(x, tvm.cuda()) for x in [*inputs, np.full((3, 3, 1), 77, 'float32')]]
executable['main'](*arguments)
actual = [arguments[3].numpy()]
print('actual:', actual)
for y, right in zip(actual, expected, strict=True):
    assert (y.shape, y.dtype) == (right.shape, right.dtype)
    np.testing.assert_allclose(y.astype('float64'), right.astype('float64'), rtol=0.05, atol=0.05)
