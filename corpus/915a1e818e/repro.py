import numpy as np
import tvm
from tvm.script import ir as I
from tvm.script import tirx as T


@I.ir_module
class Module:
    @T.prim_func(s_tir=True)
    def main(lv2: T.Buffer((T.int64(3), T.int64(3), T.int64(1), T.int64(3), T.int64(1)), "float32"), T_multiply: T.Buffer((T.int64(3), T.int64(3), T.int64(1), T.int64(3), T.int64(1)), "float32")):
        T.func_attr({"op_pattern": 4, "tirx.noalias": True})
        lv2_red = T.sblock_alloc_buffer((T.int64(3), T.int64(1), T.int64(1), T.int64(3), T.int64(1)), "float32")
        T_divide = T.sblock_alloc_buffer((T.int64(3), T.int64(1), T.int64(1), T.int64(3), T.int64(1)), "float32")
        T_subtract = T.sblock_alloc_buffer((T.int64(3), T.int64(3), T.int64(1), T.int64(3), T.int64(1)), "float32")
        for i0, i1, i2, i3, i4, i5, i6 in T.grid(T.int64(3), T.int64(1), T.int64(1), T.int64(3), T.int64(1), T.int64(3), T.int64(1)):
            with T.sblock("lv2_red"):
                v0, v1, v2, v3, v4, v5, v6 = T.axis.remap("SSSSSRR", [i0, i1, i2, i3, i4, i5, i6])
                with T.init():
                    lv2_red[v0, v1, v2, v3, v4] = T.float32(0.0)
                lv2_red[v0, v1, v2, v3, v4] = lv2_red[v0, v1, v2, v3, v4] + lv2[v0, v5, v2, v3, v6]
        for i0, i1, i2, i3, i4 in T.grid(T.int64(3), T.int64(1), T.int64(1), T.int64(3), T.int64(1)):
            with T.sblock("T_divide"):
                v0, v1, v2, v3, v4 = T.axis.remap("SSSSS", [i0, i1, i2, i3, i4])
                T_divide[v0, v1, v2, v3, v4] = lv2_red[v0, v1, v2, v3, v4] / T.float32(3.0)
        for i0, i1, i2, i3, i4 in T.grid(T.int64(3), T.int64(3), T.int64(1), T.int64(3), T.int64(1)):
            with T.sblock("T_subtract"):
                v0, v1, v2, v3, v4 = T.axis.remap("SSSSS", [i0, i1, i2, i3, i4])
                T_subtract[v0, v1, v2, v3, v4] = lv2[v0, v1, v2, v3, v4] - T_divide[v0, T.int64(0), v2, v3, v4]
        for i0, i1, i2, i3, i4 in T.grid(T.int64(3), T.int64(3), T.int64(1), T.int64(3), T.int64(1)):
            with T.sblock("T_multiply"):
                v0, v1, v2, v3, v4 = T.axis.remap("SSSSS", [i0, i1, i2, i3, i4])
                T_multiply[v0, v1, v2, v3, v4] = T_subtract[v0, v1, v2, v3, v4] * T_subtract[v0, v1, v2, v3, v4]


inputs = [
    (np.arange(27) % 7 * 0.5 - 1.25).reshape(3, 3, 1, 3, 1).astype(np.float32),
]
expected = [
    np.array([2.25, 0.11111112, 0.11111112, 0.0, 1.361111, 1.361111, 2.25, 0.69444454, 0.6944444, 0.11111112, 0.1111111, 0.6944444, 1.361111, 1.3611113, 1.361111, 0.6944444, 0.6944444, 0.11111112, 0.6944444, 0.69444454, 0.6944444, 1.361111, 1.361111, 1.3611113, 0.11111112, 0.11111112, 0.1111111], np.float32).reshape(3, 3, 1, 3, 1),
]
print('expected:', expected, flush=True)

mod = Module.clone()

target = tvm.target.Target('llvm')
sch = tvm.s_tir.Schedule(mod['main'])
sch.compute_at(sch.get_sblock("T_divide"), sch.get_loops("T_subtract")[4])
sch.compute_at(sch.get_sblock("T_subtract"), sch.get_loops("T_multiply")[2], preserve_unit_loops=True)
mod['main'] = sch.mod['main'].with_attr('tirx.is_scheduled', True)
executable = tvm.compile(mod, target)

arguments = [tvm.runtime.tensor(x) for x in [*inputs, np.full((3, 3, 1, 3, 1), 77, 'float32')]]
executable['main'](*arguments)
actual = [arguments[1].numpy()]
print('actual:', actual)
np.testing.assert_allclose(actual[0].astype('float64'), expected[0].astype('float64'), rtol=0, atol=8.6e-06)
