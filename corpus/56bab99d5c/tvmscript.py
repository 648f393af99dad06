import numpy as np
import tvm
from tvm import relax
from tvm.script import ir as I
from tvm.script import relax as R
from tvm.script import tirx as T

lv9 = np.array([-1.25], np.float32).reshape(1, 1)
lv4_0 = np.array([-1.25], np.float32)


@I.ir_module
class Module:
    @T.prim_func(private=True, s_tir=True)
    def add_inplace(lv5: T.Buffer((T.int64(1),), "float32"), lv10: T.Buffer((T.int64(3), T.int64(1)), "float32")):
        T.func_attr({"tirx.noalias": True})
        for i0, i1 in T.grid(T.int64(3), T.int64(1)):
            with T.sblock("T_add"):
                v0, v1 = T.axis.remap("SS", [i0, i1])
                lv10[v0, v1] = lv5[v1] + lv10[v0, v1]

    @R.function
    def main(lv8: R.Tensor((3, 1), "float32")):
        with R.dataflow():
            lv10 = R.matmul(lv8, R.const(lv9, "float32"), out_dtype="float32")
            lv11 = R.call_tir_inplace(Module.add_inplace, (R.const(lv4_0, "float32"), lv10), out_ty=R.Tensor((3, 1), "float32"), inplace_indices=[1])
            R.output(lv11)
        return lv11


inputs = [
    np.array([-1.25, -0.75, -0.25], np.float32).reshape(3, 1),
]
expected = [
    np.array([0.3125, -0.3125, -0.9375], np.float32).reshape(3, 1),
]
print('expected:', expected, flush=True)

mod = Module.clone()

target = tvm.target.Target('llvm')
with target:
    mod = relax.transform.ToMixedPrecision()(mod)
executable = tvm.compile(mod, target, relax_pipeline=relax.get_pipeline('default'))

result = relax.VirtualMachine(executable, tvm.cpu())['main'](tvm.runtime.tensor(inputs[0]))
actual = [result.numpy()]
print('actual:', actual)
for y, right in zip(actual, expected, strict=True):
    assert (y.shape, y.dtype) == (right.shape, right.dtype)
    np.testing.assert_allclose(y.astype('float64'), right.astype('float64'), rtol=0.05, atol=0.05)
