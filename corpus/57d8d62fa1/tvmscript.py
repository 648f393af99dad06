import numpy as np
import tvm
from tvm import relax
from tvm.script import ir as I
from tvm.script import relax as R

lv1 = (np.arange(9) % 7 * 0.5 - 1.0).reshape(1, 3, 3).astype(np.float32)


@I.ir_module
class Module:
    @R.function
    def main(lv: R.Tensor((1, 3, 3), "float32")):
        with R.dataflow():
            lv2 = R.stack((lv, R.const(lv1, "float32")), axis=0)
            gv = R.min(lv2, axis=[0], keepdims=False)
            R.output(gv)
        return gv


inputs = [
    (np.arange(9) % 7 * 0.5 - 1.0).reshape(1, 3, 3).astype(np.float32),
]
expected = [
    (np.arange(9) % 7 * 0.5 - 1.0).reshape(1, 3, 3).astype(np.float32),
]
print('expected:', expected, flush=True)

mod = Module.clone()

target = tvm.target.Target('llvm')
with target:
    mod = relax.transform.ConvertLayout({'relax.nn.conv2d': ['NHWC', 'OHWI']})(mod)
executable = tvm.compile(mod, target, relax_pipeline=relax.get_pipeline('default'))

result = relax.VirtualMachine(executable, tvm.cpu())['main'](tvm.runtime.tensor(inputs[0]))
actual = [result.numpy()]
print('actual:', actual)
for y, right in zip(actual, expected, strict=True):
    assert (y.shape, y.dtype) == (right.shape, right.dtype)
    np.testing.assert_allclose(y.astype('float64'), right.astype('float64'), rtol=0.05, atol=0.05)
