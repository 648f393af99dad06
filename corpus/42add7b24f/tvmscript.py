import numpy as np
import tvm
from tvm import relax
from tvm.script import ir as I
from tvm.script import relax as R


@I.ir_module
class Module:
    @R.function
    def main(x0: R.Tensor((3,), "int64"), lv5: R.Tensor((3,), "int64"), x2: R.Tensor((3, 3), "int64")):
        with R.dataflow():
            lv6 = R.take(x0, lv5, axis=0, mode="fast")
            gv = R.matmul(x2, lv6, out_dtype=None)
            R.output(gv)
        return gv


inputs = [
    np.array([0, 1, -1], np.int64),
    np.array([0, 0, 2], np.int64),
    np.array([0, 1, 0, 1, -1, 0, 0, 0, 0], np.int64).reshape(3, 3),
]
expected = [
    np.array([0, 0, 0], np.int64),
]
print('expected:', expected, flush=True)

mod = Module.clone()

target = tvm.target.Target('llvm')
with target:
    mod = relax.transform.ReorderTakeAfterMatmul()(mod)
executable = tvm.compile(mod, target, relax_pipeline=relax.get_pipeline('default'))

result = relax.VirtualMachine(executable, tvm.cpu())['main'](tvm.runtime.tensor(inputs[0]), tvm.runtime.tensor(inputs[1]), tvm.runtime.tensor(inputs[2]))
actual = [result.numpy()]
print('actual:', actual)
np.testing.assert_allclose(actual[0].astype('float64'), expected[0].astype('float64'), rtol=0, atol=0)
