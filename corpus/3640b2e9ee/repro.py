import numpy as np
import tvm
from tvm.script import ir as I
from tvm.script import tirx as T


@I.ir_module
class Module:
    @T.prim_func(s_tir=True)
    def main(lv1: T.Buffer((T.int64(8), T.int64(3)), "float32"), B: T.Buffer((), "int64"), T_take: T.Buffer((T.int64(8),), "float32")):
        T.func_attr({"op_pattern": 8, "tirx.noalias": True})
        for i0 in range(T.int64(8)):
            with T.sblock("T_take"):
                v0 = T.axis.remap("S", [i0])
                T_take[v0] = lv1[v0, B[()]]


inputs = [
    (np.arange(24) % 7 * 0.5 - 1.25).reshape(8, 3).astype(np.float32),
    np.array(0, np.int64),
]
expected = [
    np.array([-1.25, 0.25, 1.75, -0.25, 1.25, -0.75, 0.75, -1.25], np.float32),
]
print('expected:', expected, flush=True)

mod = Module.clone()

target = tvm.target.Target('llvm')
sch = tvm.s_tir.Schedule(mod['main'])
sch.cache_read(sch.get_sblock("T_take"), 0, "global")
sch.reverse_compute_inline(sch.get_sblock("T_take"))
mod['main'] = sch.mod['main'].with_attr('tirx.is_scheduled', True)
executable = tvm.compile(mod, target)

arguments = [tvm.runtime.tensor(x) for x in [*inputs, np.full((8,), 77, 'float32')]]
executable['main'](*arguments)
actual = [arguments[2].numpy()]
print('actual:', actual)
np.testing.assert_allclose(actual[0].astype('float64'), expected[0].astype('float64'), rtol=0, atol=6.7e-06)
