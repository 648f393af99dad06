import numpy as np
import tvm
from tvm import relax
from tvm.script import ir as I
from tvm.script import relax as R


@I.ir_module
class Module:
    @R.function
    def main(c0: R.Tensor((), "int64")):
        with R.dataflow():
            lv = R.arange(0, 2, 1, dtype="int64")
            lv1 = R.add(lv, c0)
            lv4 = R.arange(0, 2, 1, dtype="int64")
            R.output(lv1, lv4)
        return lv1, lv4


inputs = [
    np.array(1, np.int64),
]
expected = [
    np.array([1, 2], np.int64),
    np.array([0, 1], np.int64),
]
print('expected:', expected, flush=True)

mod = Module.clone()

target = tvm.target.Target('llvm')
with target:
    mod = relax.transform.DataflowUseInplaceCalls()(mod)
executable = tvm.compile(mod, target, relax_pipeline=relax.get_pipeline('default'))

result = relax.VirtualMachine(executable, tvm.cpu())['main'](tvm.runtime.tensor(inputs[0]))
actual = [y.numpy() for y in result]
print('actual:', actual)
np.testing.assert_allclose(actual[1].astype('float64'), expected[1].astype('float64'), rtol=0, atol=0)
