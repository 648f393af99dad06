import numpy as np
import tvm
from tvm.script import ir as I
from tvm.script import tirx as T


@I.ir_module
class Module:
    @T.prim_func(s_tir=True)
    def main(T_softmax_exp: T.Buffer((T.int64(1), T.int64(5), T.int64(1), T.int64(1)), "float32"), T_softmax_norm: T.Buffer((T.int64(1), T.int64(5), T.int64(1), T.int64(1)), "float32")):
        T.func_attr({"op_pattern": 4, "tirx.noalias": True})
        T_softmax_expsum = T.sblock_alloc_buffer((T.int64(1), T.int64(1), T.int64(1)), "float32")
        for i0, i1, i2, i3 in T.grid(T.int64(1), T.int64(1), T.int64(1), T.int64(5)):
            with T.sblock("T_softmax_expsum"):
                v0, v1, v2, v3 = T.axis.remap("SSSR", [i0, i1, i2, i3])
                with T.init():
                    T_softmax_expsum[v0, v1, v2] = T.float32(0.0)
                T_softmax_expsum[v0, v1, v2] = T_softmax_expsum[v0, v1, v2] + T_softmax_exp[v0, v3, v1, v2]
        for i0, i1, i2, i3 in T.grid(T.int64(1), T.int64(5), T.int64(1), T.int64(1)):
            with T.sblock("T_softmax_norm"):
                v0, v1, v2, v3 = T.axis.remap("SSSS", [i0, i1, i2, i3])
                T.sblock_attr({"axis": 1})
                T_softmax_norm[v0, v1, v2, v3] = T_softmax_exp[v0, v1, v2, v3] / T_softmax_expsum[v0, v2, v3]


inputs = [
    np.array([0.5, 0.75, 1.0, 1.25, 1.5], np.float32).reshape(1, 5, 1, 1),
]
expected = [
    np.array([0.1, 0.15, 0.2, 0.25, 0.3], np.float32).reshape(1, 5, 1, 1),
]
print('expected:', expected, flush=True)

mod = Module.clone()

target = tvm.target.Target('llvm')
sch = tvm.s_tir.Schedule(mod['main'])
sch.compute_at(sch.get_sblock("T_softmax_expsum"), sch.get_loops("T_softmax_norm")[1], preserve_unit_loops=True)
sch.decompose_reduction(sch.get_sblock("T_softmax_expsum"), sch.get_loops("T_softmax_expsum")[1])
mod['main'] = sch.mod['main'].with_attr('tirx.is_scheduled', True)
executable = tvm.compile(mod, target)

arguments = [tvm.runtime.tensor(x) for x in [*inputs, np.full((1, 5, 1, 1), 77, 'float32')]]
executable['main'](*arguments)
actual = [arguments[1].numpy()]
print('actual:', actual)
np.testing.assert_allclose(actual[0].astype('float64'), expected[0].astype('float64'), rtol=0, atol=1.1e-06)
