import numpy as np
import tvm
from tvm import relax
from tvm.script import ir as I
from tvm.script import relax as R


@I.ir_module
class Module:
    @R.function
    def main(x0: R.Tensor((2, 2, 2), "float32"), x1: R.Tensor((2, 2, 2), "float32"), x2: R.Tensor((2,), "float32")):
        with R.dataflow():
            lv = R.matmul(x0, x1, out_dtype=None)
            gv = R.matmul(x2, lv, out_dtype=None)
            R.output(gv)
        return gv


inputs = [
    np.array([-1.0, -0.5, 0.0, 0.5, 1.0, 1.5, 2.0, -1.0], np.float32).reshape(2, 2, 2),
    np.array([-1.0, -0.5, 0.0, 0.5, 1.0, 1.5, 2.0, -1.0], np.float32).reshape(2, 2, 2),
    np.array([-1.25, -0.75], np.float32),
]
expected = [
    np.array([-1.25, -0.5, -5.0, -3.0], np.float32).reshape(2, 2),
]
print('expected:', expected, flush=True)

mod = Module.clone()

target = tvm.target.Target('llvm')
with target:
    mod = relax.transform.AdjustMatmulOrder()(mod)
executable = tvm.compile(mod, target, relax_pipeline=relax.get_pipeline('default'))

result = relax.VirtualMachine(executable, tvm.cpu())['main'](tvm.runtime.tensor(inputs[0]), tvm.runtime.tensor(inputs[1]), tvm.runtime.tensor(inputs[2]))
actual = [result.numpy()]
print('actual:', actual)
for y, right in zip(actual, expected, strict=True):
    assert (y.shape, y.dtype) == (right.shape, right.dtype)
    np.testing.assert_allclose(y.astype('float64'), right.astype('float64'), rtol=0.05, atol=0.05)
