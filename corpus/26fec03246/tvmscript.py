import numpy as np
import tvm
from tvm import relax
from tvm.script import ir as I
from tvm.script import relax as R

lv19 = (np.arange(27) % 7 * 0.5 - 1.25).reshape(1, 3, 9).astype(np.float32)


@I.ir_module
class Module:
    @R.function
    def main(lv11_0: R.Tensor((3, 3), "float32")):
        with R.dataflow():
            lv20 = R.split(R.const(lv19, "float32"), indices_or_sections=[3, 6], axis=2)
            lv20_0 = lv20[0]
            lv24 = R.add(lv20_0, lv11_0)
            lv25 = R.sigmoid(lv24)
            R.output(lv25)
        return lv25


inputs = [
    (np.arange(9) % 7 * 0.5 - 1.25).reshape(3, 3).astype(np.float32),
]
expected = [
    np.array([0.07585818, 0.18242553, 0.37754068, 0.5, 0.7310586, 0.8807971, 0.9241418, 0.5, 0.7310586], np.float32).reshape(1, 3, 3),
]
print('expected:', expected, flush=True)

mod = Module.clone()

target = tvm.target.Target('llvm')
with target:
    mod = relax.transform.FoldConstant()(mod)
    mod = relax.transform.DataflowUseInplaceCalls()(mod)
executable = tvm.compile(mod, target, relax_pipeline=relax.get_pipeline('default'))

main = relax.VirtualMachine(executable, tvm.cpu())['main']
result = main(tvm.runtime.tensor(inputs[0]))
main(tvm.runtime.tensor(np.array([-0.5625, -0.9375, -0.5625, -0.1875, 0.1875, 0.5625, 0.9375, 1.3125, -0.9375], np.float32).reshape(3, 3)))
result = main(tvm.runtime.tensor(inputs[0]))
actual = [result.numpy()]
print('actual:', actual)
for y, right in zip(actual, expected, strict=True):
    assert (y.shape, y.dtype) == (right.shape, right.dtype)
    np.testing.assert_allclose(y.astype('float64'), right.astype('float64'), rtol=0.05, atol=0.05)
