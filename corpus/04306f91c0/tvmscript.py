import numpy as np
import tvm
from tvm import relax
from tvm.script import ir as I
from tvm.script import relax as R
from tvm.script import tirx as T


@I.ir_module
class Module:
    @R.function
    def main(data: R.Tensor(("axis0_4", "x"), "float32")):
        x = T.int64()
        with R.dataflow():
            gv = R.prod(data, axis=None, keepdims=True)
            R.output(gv)
        return gv


inputs = [
    np.empty((4, 0), np.float32),
]
expected = [
    np.array([1.0], np.float32).reshape(1, 1),
]
print('expected:', expected, flush=True)

mod = Module.clone()

target = tvm.target.Target('llvm')
executable = tvm.compile(mod, target, relax_pipeline=relax.get_pipeline('default'))

result = relax.VirtualMachine(executable, tvm.cpu())['main'](tvm.runtime.tensor(inputs[0]))
actual = [result.numpy()]
print('actual:', actual)
np.testing.assert_allclose(actual[0].astype('float64'), expected[0].astype('float64'), rtol=0, atol=3.8e-06)
