import numpy as np
import tvm
from tvm import relax
from tvm.script import ir as I
from tvm.script import relax as R


@I.ir_module
class Module:
    @R.function
    def main(x3: R.Tensor((), "float32"), x: R.Tensor((1, 4), "float32"), x2: R.Tensor((1, 4), "float32")):
        with R.dataflow():
            lv = R.subtract(x3, x)
            lv2 = R.nn.pad(lv, pad_width=[0, 0, 0, 0], pad_value=0.0, pad_mode="constant")
            lv3 = R.add(lv, x2)
            gv_1 = lv2
            R.output(lv3, gv_1)
        return lv3, gv_1


inputs = [
    np.array(-1.25, np.float32),
    np.array([-1.25, -1.0, -0.75, -0.5], np.float32).reshape(1, 4),
    np.array([-1.25, -1.0, -0.75, -0.5], np.float32).reshape(1, 4),
]
expected = [
    np.array([-1.25, -1.25, -1.25, -1.25], np.float32).reshape(1, 4),
    np.array([0.0, -0.25, -0.5, -0.75], np.float32).reshape(1, 4),
]
print('expected:', expected, flush=True)

mod = Module.clone()

target = tvm.target.Target('llvm')
with target:
    mod = relax.transform.DataflowUseInplaceCalls()(mod)
executable = tvm.compile(mod, target, relax_pipeline=relax.get_pipeline('default'))

result = relax.VirtualMachine(executable, tvm.cpu())['main'](tvm.runtime.tensor(inputs[0]), tvm.runtime.tensor(inputs[1]), tvm.runtime.tensor(inputs[2]))
actual = [y.numpy() for y in result]
print('actual:', actual)
np.testing.assert_allclose(actual[1].astype('float64'), expected[1].astype('float64'), rtol=0, atol=2.9e-06)
