import numpy as np
import tvm
from tvm import relax
from tvm.script import ir as I
from tvm.script import relax as R


@I.ir_module
class Module:
    @R.function
    def main(reshape: R.Tensor((1, 24), "float32")):
        with R.dataflow():
            lv = R.split(reshape, indices_or_sections=1, axis=0)
            gv = R.add(lv, lv)
            R.output(gv)
        return gv


inputs = [
    (np.arange(24) % 7 * 0.5 - 1.0).reshape(1, 24).astype(np.float32),
]
expected = [
    (np.arange(24) % 7 * 1.0 - 2.0).reshape(1, 24).astype(np.float32),
]
print('expected:', expected, flush=True)

mod = Module.clone()

target = tvm.target.Target('llvm')
with target:
    mod = relax.transform.DataflowUseInplaceCalls()(mod)
executable = tvm.compile(mod, target, relax_pipeline=relax.get_pipeline('default'))

arguments = [tvm.runtime.tensor(inputs[0])]
before = [a.numpy() for a in arguments]
result = relax.VirtualMachine(executable, tvm.cpu())['main'](*arguments)
print('actual: the inputs are now', arguments)
assert all(a.numpy().tobytes() == b.tobytes() for a, b in zip(arguments, before, strict=True)), 'an input has changed'
actual = [result.numpy()]
print('actual:', actual)
for y, right in zip(actual, expected, strict=True):
    assert (y.shape, y.dtype) == (right.shape, right.dtype)
    np.testing.assert_allclose(y.astype('float64'), right.astype('float64'), rtol=0.05, atol=0.05)
