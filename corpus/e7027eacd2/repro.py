import numpy as np
import tvm
from tvm.script import ir as I
from tvm.script import tirx as T


@I.ir_module
class Module:
    @T.prim_func(s_tir=True)
    def main(lv: T.Buffer((T.int64(3), T.int64(3), T.int64(3), T.int64(3)), "float32"), lv_red: T.Buffer((T.int64(3), T.int64(1), T.int64(3), T.int64(3)), "float32")):
        T.func_attr({"op_pattern": 4, "tirx.noalias": True})
        for i0, i1, i2, i3, i4 in T.grid(T.int64(3), T.int64(1), T.int64(3), T.int64(3), T.int64(3)):
            with T.sblock("lv_red"):
                v0, v1, v2, v3, v4 = T.axis.remap("SSSSR", [i0, i1, i2, i3, i4])
                with T.init():
                    lv_red[v0, v1, v2, v3] = T.float32(0.0)
                lv_red[v0, v1, v2, v3] = lv_red[v0, v1, v2, v3] + lv[v0, v4, v2, v3]


inputs = [
    (np.arange(81) % 7 * 0.5 - 1.25).reshape(3, 3, 3, 3).astype(np.float32),
]
expected = [
    np.array([-0.75, 0.75, 2.25, 0.25, 1.75, -0.25, 1.25, -0.75, 0.75, 1.25, -0.75, 0.75, 2.25, 0.25, 1.75, -0.25, 1.25, -0.75, -0.25, 1.25, -0.75, 0.75, 2.25, 0.25, 1.75, -0.25, 1.25], np.float32).reshape(3, 1, 3, 3),
]
print('expected:', expected, flush=True)

mod = Module.clone()

target = tvm.target.Target('llvm')
sch = tvm.s_tir.Schedule(mod['main'])
sch.transform_block_layout(sch.get_sblock("lv_red"), lambda i0, i1, i2, i3, i4: [i0, i2, i3, i4])
sch.split(sch.get_loops("lv_red")[3], [None, 16])
sch.rfactor(sch.get_loops("lv_red")[4], 0)
mod['main'] = sch.mod['main'].with_attr('tirx.is_scheduled', True)
executable = tvm.compile(mod, target)

arguments = [tvm.runtime.tensor(x) for x in [*inputs, np.full((3, 1, 3, 3), 77, 'float32')]]
executable['main'](*arguments)
actual = [arguments[1].numpy()]
print('actual:', actual)
np.testing.assert_allclose(actual[0].astype('float64'), expected[0].astype('float64'), rtol=0, atol=8.6e-06)
