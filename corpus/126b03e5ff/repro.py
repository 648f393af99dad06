import numpy as np
import tvm
from tvm.script import ir as I
from tvm.script import tirx as T


@I.ir_module
class Module:
    @T.prim_func(s_tir=True)
    def main(lv5: T.Buffer((T.int64(3), T.int64(3), T.int64(3), T.int64(3)), "float32"), T_split_1: T.Buffer((T.int64(1), T.int64(3), T.int64(3), T.int64(3)), "float32")):
        T.func_attr({"tirx.noalias": True})
        for i0, i1, i2, i3 in T.grid(T.int64(1), T.int64(3), T.int64(3), T.int64(3)):
            with T.sblock("T_split_1"):
                v0, v1, v2, v3 = T.axis.remap("SSSS", [i0, i1, i2, i3])
                T_split_1[v0, v1, v2, v3] = lv5[v0 + T.int64(1), v1, v2, v3]


inputs = [
    (np.arange(81) % 7 * 0.5 - 1.25).reshape(3, 3, 3, 3).astype(np.float32),
]
expected = [
    np.array([1.75, -1.25, -0.75, -0.25, 0.25, 0.75, 1.25, 1.75, -1.25, -0.75, -0.25, 0.25, 0.75, 1.25, 1.75, -1.25, -0.75, -0.25, 0.25, 0.75, 1.25, 1.75, -1.25, -0.75, -0.25, 0.25, 0.75], np.float32).reshape(1, 3, 3, 3),
]
print('expected:', expected, flush=True)

mod = Module.clone()

target = tvm.target.Target('llvm')
sch = tvm.s_tir.Schedule(mod['main'])
sch.transform_block_layout(sch.get_sblock("T_split_1"), lambda i0, i1, i2, i3: [i1, i2, i3])
sch.pad_einsum(sch.get_sblock("T_split_1"), [4, 4, 4])
mod['main'] = sch.mod['main'].with_attr('tirx.is_scheduled', True)
executable = tvm.compile(mod, target)

arguments = [tvm.runtime.tensor(x) for x in [*inputs, np.full((1, 3, 3, 3), 77, 'float32')]]
executable['main'](*arguments)
actual = [arguments[1].numpy()]
print('actual:', actual)
np.testing.assert_allclose(actual[0].astype('float64'), expected[0].astype('float64'), rtol=0, atol=6.7e-06)
