import sys

import numpy as np
import tvm
from tvm import relax
from tvm.script import ir as I
from tvm.script import tirx as T


@I.ir_module
class Module:
    @T.prim_func(s_tir=True)
    def main(x: T.Buffer((T.int64(1), T.int64(6), T.int64(6)), "float32"), T_power: T.Buffer((T.int64(1), T.int64(6), T.int64(6)), "float32")):
        T.func_attr({"op_pattern": 0, "tirx.noalias": True})
        for i0, i1, i2 in T.grid(T.int64(1), T.int64(6), T.int64(6)):
            with T.sblock("T_power"):
                v0, v1, v2 = T.axis.remap("SSS", [i0, i1, i2])
                T_power[v0, v1, v2] = T.pow(x[v0, v1, v2], T.float32(2.0))


inputs = [
    (np.arange(36) % 7 * 0.5 - 1.25).reshape(1, 6, 6).astype(np.float32),
]
expected = [
    np.array([1.5625, 0.5625, 0.0625, 0.0625, 0.5625, 1.5625, 3.0625, 1.5625, 0.5625, 0.0625, 0.0625, 0.5625, 1.5625, 3.0625, 1.5625, 0.5625, 0.0625, 0.0625, 0.5625, 1.5625, 3.0625, 1.5625, 0.5625, 0.0625, 0.0625, 0.5625, 1.5625, 3.0625, 1.5625, 0.5625, 0.0625, 0.0625, 0.5625, 1.5625, 3.0625, 1.5625], np.float32).reshape(1, 6, 6),
]
print('expected:', expected, flush=True)

mod = Module.clone()

arch = 'sm_' + tvm.cuda().compute_version.replace('.', '') if tvm.cuda().exist else 'sm_90'
target = tvm.target.Target({'kind': 'cuda', 'arch': arch}, host='llvm')
with target:
    mod = relax.backend.cuda.pipeline.legalize_passes(target)[-1](mod)
executable = tvm.compile(mod, target)
if not tvm.cuda().exist:
    print('this needs a GPU')
    sys.exit(77)

arguments = [tvm.runtime.tensor(x, tvm.cuda()) for x in [*inputs, np.full((1, 6, 6), 77, 'float32')]]
executable['main'](*arguments)
actual = [arguments[1].numpy()]
print('actual:', actual)
np.testing.assert_allclose(actual[0].astype('float64'), expected[0].astype('float64'), rtol=0, atol=5.8e-05)
