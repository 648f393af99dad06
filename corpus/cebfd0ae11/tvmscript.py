import numpy as np
import tvm
from tvm import relax
from tvm.script import ir as I
from tvm.script import relax as R

c0 = np.array([0, 0, 1, 0, 1, 1], np.int64).reshape(2, 1, 3, 1)
c1 = np.array([-1.0, -0.5, 0.0, 0.5, 1.0, 1.5], np.float32).reshape(2, 1, 3, 1)


@I.ir_module
class Module:
    @R.function
    def main(data: R.Tensor((3, 2, 3, 3), "float32")):
        with R.dataflow():
            gv = R.scatter_elements(data, R.const(c0, "int64"), R.const(c1, "float32"), axis=1, reduction="update")
            R.output(gv)
        return gv


inputs = [
    (np.arange(54) % 7 * 0.5 - 1.0).reshape(3, 2, 3, 3).astype(np.float32),
]
expected = [
    np.array([-1.0, -0.5, 0.0, -0.5, 1.0, 1.5, 2.0, -1.0, -0.5, 0.0, 0.5, 1.0, 1.5, 2.0, -1.0, 0.0, 0.0, 0.5, 0.5, 1.5, 2.0, -1.0, -0.5, 0.0, 0.5, 1.0, 1.5, 2.0, -1.0, -0.5, 1.0, 0.5, 1.0, 1.5, 2.0, -1.0, -0.5, 0.0, 0.5, 1.0, 1.5, 2.0, -1.0, -0.5, 0.0, 0.5, 1.0, 1.5, 2.0, -1.0, -0.5, 0.0, 0.5, 1.0], np.float32).reshape(3, 2, 3, 3),
]
print('expected:', expected, flush=True)

mod = Module.clone()

target = tvm.target.Target('llvm')
executable = tvm.compile(mod, target, relax_pipeline=relax.get_pipeline('default'))

result = relax.VirtualMachine(executable, tvm.cpu())['main'](tvm.runtime.tensor(inputs[0]))
actual = [result.numpy()]
print('actual:', actual)
np.testing.assert_allclose(actual[0].astype('float64'), expected[0].astype('float64'), rtol=0, atol=1.5e-05)
