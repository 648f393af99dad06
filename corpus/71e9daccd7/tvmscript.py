import sys

import numpy as np
import tvm
from tvm.s_tir import dlight
from tvm.script import ir as I
from tvm.script import tirx as T


@I.ir_module
class Module:
    @T.prim_func(s_tir=True)
    def main(x0: T.Buffer((T.int64(3), T.int64(3)), "float32"), B: T.Buffer((T.int64(3),), "float32"), matmul: T.Buffer((T.int64(3),), "float32")):
        T.func_attr({"op_pattern": 3, "tirx.noalias": True})
        for i0, i1 in T.grid(T.int64(3), T.int64(3)):
            with T.sblock("matmul"):
                v0, v1 = T.axis.remap("SR", [i0, i1])
                with T.init():
                    matmul[v0] = T.float32(0.0)
                matmul[v0] = matmul[v0] + x0[v0, v1] * B[v1]


inputs = [
    (np.arange(9) % 7 * 0.5 - 1.25).reshape(3, 3).astype(np.float32),
    np.array([-1.25, -0.75, -0.25], np.float32),
]
expected = [
    np.array([2.1875, -1.1875, -1.0625], np.float32),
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

arguments = [tvm.runtime.tensor(x, tvm.cuda()) for x in [*inputs, np.full((3,), 77, 'float32')]]
executable['main'](*arguments)
actual = [arguments[2].numpy()]
print('actual:', actual)
for y, right in zip(actual, expected, strict=True):
    assert (y.shape, y.dtype) == (right.shape, right.dtype)
    np.testing.assert_allclose(y.astype('float64'), right.astype('float64'), rtol=0.05, atol=0.05)
