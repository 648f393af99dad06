import ml_dtypes
import numpy as np
import tvm
from tvm import relax
from tvm.script import ir as I
from tvm.script import relax as R


@I.ir_module
class Module:
    @R.function
    def main(x: R.Tensor((1, 3, 3, 3), "bfloat16")):
        with R.dataflow():
            lv = R.topk(x, k=1, axis=-1, ret_type="both", largest=True, dtype="int64")
            lv_0 = lv[0]
            R.output(lv_0)
        return lv_0


inputs = [
    (np.arange(27) % 7 * 0.5 - 1.0).reshape(1, 3, 3, 3).astype(ml_dtypes.bfloat16),
]
expected = [
    np.array([0.0, 1.5, 2.0, 1.0, 2.0, 0.5, 2.0, 0.0, 1.5], ml_dtypes.bfloat16).reshape(1, 3, 3, 1),
]
print('expected:', expected, flush=True)

mod = Module.clone()

target = tvm.target.Target('llvm')
executable = tvm.compile(mod, target, relax_pipeline=relax.get_pipeline('default'))

result = relax.VirtualMachine(executable, tvm.cpu())['main'](tvm.runtime.tensor(inputs[0]))
actual = [result.numpy()]
print('actual:', actual)
np.testing.assert_allclose(actual[0].astype('float64'), expected[0].astype('float64'), rtol=0, atol=0.25)
