import numpy as np
import tvm
from tvm import relax
from tvm.script import ir as I
from tvm.script import relax as R


@I.ir_module
class Module:
    @R.function
    def main(x: R.Tensor((4, 4), "float32"), x2: R.Tensor((4, 4), "float32"), x3: R.Tensor((4,), "float32")):
        with R.dataflow():
            lv = R.add(x3, x2)
            lv1 = R.matmul(x, lv, out_dtype="float32")
            R.output(lv1)
        return lv1


inputs = [
    (np.arange(16) % 7 * 0.5 - 1.0).reshape(4, 4).astype(np.float32),
    (np.arange(16) % 7 * 0.5 - 1.0).reshape(4, 4).astype(np.float32),
    np.array([-1.25, -1.0, -0.75, -0.5], np.float32),
]
expected = [
    np.array([2.5, 1.75, -0.75, 0.25, -6.375, -3.75, 2.375, -0.25, 0.5, 1.25, -1.5, -0.75, -2.25, -0.75, 2.5, -3.0], np.float32).reshape(4, 4),
]
print('expected:', expected, flush=True)

mod = Module.clone()

target = tvm.target.Target('llvm')
with target:
    mod = relax.transform.ExpandMatmulOfSum()(mod)
executable = tvm.compile(mod, target, relax_pipeline=relax.get_pipeline('default'))

result = relax.VirtualMachine(executable, tvm.cpu())['main'](tvm.runtime.tensor(inputs[0]), tvm.runtime.tensor(inputs[1]), tvm.runtime.tensor(inputs[2]))
actual = [result.numpy()]
print('actual:', actual)
np.testing.assert_allclose(actual[0].astype('float64'), expected[0].astype('float64'), rtol=0, atol=3.8e-05)
