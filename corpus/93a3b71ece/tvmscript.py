import numpy as np
import tvm
from tvm import relax
from tvm.script import ir as I
from tvm.script import relax as R

c2 = (np.arange(9) % 7 * 0.5 - 1.25).reshape(1, 3, 3).astype(np.float32)
c3 = (np.arange(9) % 7 * 0.5 - 1.25).reshape(3, 3).astype(np.float32)


@I.ir_module
class Module:
    @R.function
    def main(lv: R.Tensor((1, 3, 3), "float32")):
        with R.dataflow():
            lv2 = R.matmul(R.const(c2, "float32"), R.const(c3, "float32"), out_dtype=None)
            R.output(lv2)
        return lv2, lv


inputs = [
    (np.arange(9) % 7 * 0.5 - 1.25).reshape(1, 3, 3).astype(np.float32),
]
expected = [
    np.array([0.9375, 0.6875, -0.4375, 2.0625, -1.1875, -0.0625, -3.8125, -1.3125, -1.4375], np.float32).reshape(1, 3, 3),
    (np.arange(9) % 7 * 0.5 - 1.25).reshape(1, 3, 3).astype(np.float32),
]
print('expected:', expected, flush=True)

mod = Module.clone()

target = tvm.target.Target('llvm')
with target:
    mod = relax.transform.CombineParallelMatmul()(mod)
executable = tvm.compile(mod, target, relax_pipeline=relax.get_pipeline('default'))

result = relax.VirtualMachine(executable, tvm.cpu())['main'](tvm.runtime.tensor(inputs[0]))
actual = [y.numpy() for y in result]
print('actual:', actual)
for y, right in zip(actual, expected, strict=True):
    assert (y.shape, y.dtype) == (right.shape, right.dtype)
    np.testing.assert_allclose(y.astype('float64'), right.astype('float64'), rtol=0.05, atol=0.05)
