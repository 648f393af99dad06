import numpy as np
import tvm
from tvm import relax
from tvm.script import ir as I
from tvm.script import relax as R


@I.ir_module
class Module:
    @R.function
    def main(lv2: R.Tensor((1, 3, 3, 1), "float32")):
        with R.dataflow():
            lv3 = R.sqrt(lv2)
            lv4 = R.divide(R.const(0.5, "float32"), lv3)
            R.output(lv4)
        return lv4


inputs = [
    (np.arange(9) % 7 * 0.25 + 0.5).reshape(1, 3, 3, 1).astype(np.float32),
]
expected = [
    np.array([0.70710677, 0.57735026, 0.5, 0.4472136, 0.40824828, 0.3779645, 0.35355338, 0.70710677, 0.57735026], np.float32).reshape(1, 3, 3, 1),
]
print('expected:', expected, flush=True)

mod = Module.clone()

target = tvm.target.Target('llvm')
with target:
    mod = relax.transform.DataflowUseInplaceCalls()(mod)
executable = tvm.compile(mod, target, relax_pipeline=relax.get_pipeline('default'))

result = relax.VirtualMachine(executable, tvm.cpu())['main'](tvm.runtime.tensor(inputs[0]))
actual = [result.numpy()]
print('actual:', actual)
for y, right in zip(actual, expected, strict=True):
    assert (y.shape, y.dtype) == (right.shape, right.dtype)
    np.testing.assert_allclose(y.astype('float64'), right.astype('float64'), rtol=0.05, atol=0.05)
