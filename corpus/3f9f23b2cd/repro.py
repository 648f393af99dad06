import numpy as np
import tvm
from tvm.script import ir as I
from tvm.script import tirx as T


@I.ir_module
class Module:
    @T.prim_func(s_tir=True)
    def main(lv1: T.Buffer((T.int64(3), T.int64(3), T.int64(3)), "float32"), compute: T.Buffer((T.int64(3), T.int64(3), T.int64(3)), "float32")):
        T.func_attr({"op_pattern": 0, "tirx.noalias": True})
        for i0, i1, i2 in T.grid(T.int64(3), T.int64(3), T.int64(3)):
            with T.sblock("compute"):
                v0, v1, v2 = T.axis.remap("SSS", [i0, i1, i2])
                compute[v0, v1, v2] = T.tanh(lv1[v0, v1, v2])


inputs = [
    (np.arange(27) % 7 * 0.5 - 1.25).reshape(3, 3, 3).astype(np.float32),
]
expected = [
    np.array([-0.84828365, -0.63514894, -0.24491866, 0.24491866, 0.63514894, 0.84828365, 0.94137555, -0.84828365, -0.63514894, -0.24491866, 0.24491866, 0.63514894, 0.84828365, 0.94137555, -0.84828365, -0.63514894, -0.24491866, 0.24491866, 0.63514894, 0.84828365, 0.94137555, -0.84828365, -0.63514894, -0.24491866, 0.24491866, 0.63514894, 0.84828365], np.float32).reshape(3, 3, 3),
]
print('expected:', expected, flush=True)

mod = Module.clone()

target = tvm.target.Target('llvm')
sch = tvm.s_tir.Schedule(mod['main'])
sch.reindex(sch.get_sblock("compute"), ("read", 0))
sch.reindex(sch.get_sblock("compute"), ("read", 0))
sch.compute_at(sch.get_sblock("lv1_reindex_reindex_reindex"), sch.get_loops("compute")[2])
sch.vectorize(sch.get_loops("compute")[1])
mod['main'] = sch.mod['main'].with_attr('tirx.is_scheduled', True)
executable = tvm.compile(mod, target)

arguments = [tvm.runtime.tensor(x) for x in [*inputs, np.full((3, 3, 3), 77, 'float32')]]
executable['main'](*arguments)
actual = [arguments[1].numpy()]
print('actual:', actual)
np.testing.assert_allclose(actual[0].astype('float64'), expected[0].astype('float64'), rtol=0, atol=6.5e-06)
