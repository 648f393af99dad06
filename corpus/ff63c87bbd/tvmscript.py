import numpy as np
import tvm
from tvm import relax
from tvm.script import ir as I
from tvm.script import relax as R


@I.ir_module
class Module:
    @R.function
    def main(x1: R.Tensor((3, 3, 2), "int64"), x0: R.Tensor((3, 3, 2), "float32")):
        with R.dataflow():
            lv = R.astype(x1, dtype="float32")
            lv1 = R.negative(x0)
            lv2 = R.negative(lv1)
            lv3 = R.add(lv, lv1)
            R.output(lv2, lv3)
        return lv2, lv3


inputs = [
    np.array([-5, 4, -1, 0, -2, -7, 0, 4, -1, 4, 10, -2, -5, 4, -1, 0, -2, -7], np.int64).reshape(3, 3, 2),
    (np.arange(18) % 7 * 0.5 - 1.0).reshape(3, 3, 2).astype(np.float32),
]
expected = [
    (np.arange(18) % 7 * 0.5 - 1.0).reshape(3, 3, 2).astype(np.float32),
    np.array([-4.0, 4.5, -1.0, -0.5, -3.0, -8.5, -2.0, 5.0, -0.5, 4.0, 9.5, -3.0, -6.5, 2.0, 0.0, 0.5, -2.0, -7.5], np.float32).reshape(3, 3, 2),
]
print('expected:', expected, flush=True)

mod = Module.clone()

target = tvm.target.Target('llvm')
with target:
    mod = relax.transform.DataflowUseInplaceCalls()(mod)
executable = tvm.compile(mod, target, relax_pipeline=relax.get_default_pipeline(target))

result = relax.VirtualMachine(executable, tvm.cpu())['main'](tvm.runtime.tensor(inputs[0]), tvm.runtime.tensor(inputs[1]))
actual = [y.numpy() for y in result]
print('actual:', actual)
np.testing.assert_allclose(actual[0].astype('float64'), expected[0].astype('float64'), rtol=0, atol=7.6e-06)
