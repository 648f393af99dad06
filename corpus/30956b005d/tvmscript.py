import numpy as np
import tvm
from tvm import relax
from tvm.script import ir as I
from tvm.script import relax as R

c0 = np.array([0.5, 0.75, 1.0], np.float16)
c1 = np.array([-1.25, -0.75, -0.25], np.float16)
c2 = np.array([0.5, 0.75, 1.0], np.float16)
c3 = np.array([0.5, 0.75, 1.0], np.float16)


@I.ir_module
class Module:
    @R.function
    def main(x: R.Tensor((1, 3, 3, 3), "float16")):
        with R.dataflow():
            lv = R.nn.batch_norm(x, R.const(c0, "float16"), R.const(c1, "float16"), R.const(c2, "float16"), R.const(c3, "float16"), axis=1, epsilon=1e-05, center=True, scale=True, momentum=0.9, training=False)
            lv_0 = lv[0]
            R.output(lv_0)
        return lv_0


inputs = [
    (np.arange(27) % 7 * 0.5 - 1.0).reshape(1, 3, 3, 3).astype(np.float16),
]
expected = [
    np.array([-2.31, -1.957, -1.604, -1.25, -0.8965, -0.543, -0.1893, -2.31, -1.957, -1.399, -0.9663, -0.5337, -0.10046, 0.3325, -2.266, -1.833, -1.399, -0.9663, -0.25, 0.25, 0.75, -2.25, -1.75, -1.25, -0.75, -0.25, 0.25], np.float16).reshape(1, 3, 3, 3),
]
print('expected:', expected, flush=True)

mod = Module.clone()

target = tvm.target.Target('llvm')
executable = tvm.compile(mod, target, relax_pipeline=relax.get_pipeline('default'))

result = relax.VirtualMachine(executable, tvm.cpu())['main'](tvm.runtime.tensor(inputs[0]))
actual = [result.numpy()]
print('actual:', actual)
for y, right in zip(actual, expected, strict=True):
    assert (y.shape, y.dtype) == (right.shape, right.dtype)
    np.testing.assert_allclose(y.astype('float64'), right.astype('float64'), rtol=0.05, atol=0.05)
