import numpy as np
import tvm
from tvm import relax
from tvm.script import ir as I
from tvm.script import relax as R


@I.ir_module
class Module:
    @R.function
    def main(x: R.Tensor((1, 3, 3, 3), "bool"), x2: R.Tensor((1, 3, 3, 3), "bool")):
        with R.dataflow():
            lv = R.add(x, x2)
            R.output(lv)
        return lv


inputs = [
    np.array([False, False, False, False, False, False, False, False, False, True, True, True, True, True, True, True, True, True, False, False, False, False, False, False, False, False, False], bool).reshape(1, 3, 3, 3),
    np.array([True, True, True, True, True, True, True, True, True, False, False, False, True, True, False, False, True, True, False, False, False, True, True, False, False, True, False], bool).reshape(1, 3, 3, 3),
]
expected = [
    np.array([True, True, True, True, True, True, True, True, True, True, True, True, True, True, True, True, True, True, False, False, False, True, True, False, False, True, False], bool).reshape(1, 3, 3, 3),
]
print('expected:', expected, flush=True)

mod = Module.clone()

target = tvm.target.Target('llvm')
executable = tvm.compile(mod, target, relax_pipeline=relax.get_pipeline('default'))

result = relax.VirtualMachine(executable, tvm.cpu())['main'](tvm.runtime.tensor(inputs[0]), tvm.runtime.tensor(inputs[1]))
actual = [result.numpy()]
print('actual:', actual)
for y, right in zip(actual, expected, strict=True):
    assert (y.shape, y.dtype) == (right.shape, right.dtype)
    np.testing.assert_allclose(y.astype('float64'), right.astype('float64'), rtol=0.05, atol=0.05)
