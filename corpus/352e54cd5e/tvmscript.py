import numpy as np
import tvm
from tvm import relax
from tvm.script import ir as I
from tvm.script import relax as R

c0 = np.array([0.5, 0.75], np.float32)
c1 = np.array([0.5, 0.75], np.float32)


@I.ir_module
class Module:
    @R.function
    def main(x: R.Tensor((4, 2, 3), "float32")):
        with R.dataflow():
            lv = R.nn.group_norm(x, R.const(c0, "float32"), R.const(c1, "float32"), num_groups=2, channel_axis=1, axes=[2], epsilon=1e-05, center=True, scale=True)
            R.output(lv)
        return lv


inputs = [
    np.array([-0.82304513, -0.8291723, -0.82304513, -0.735939, -2.53503, -0.735939, -0.82304513, -0.81680113, -0.82304513, -0.735939, 1.064596, -0.735939, -0.82304513, -0.81454265, -0.82304513, -0.735939, 0.35558188, -0.735939, -0.82304513, -0.82231414, -0.82304513, -0.735939, -0.43114674, -0.735939], np.float32).reshape(4, 2, 3),
]
expected = [
    np.array([0.73843896, 0.02312208, 0.73843896, 1.2803264, -0.3106528, 1.2803264, 0.25911453, 0.98177093, 0.25911453, 0.21967359, 1.8106529, 0.21967359, 0.22243404, 1.0551319, 0.22243404, 0.21967992, 1.8106401, 0.21967992, 0.46170008, 0.57659984, 0.46170008, 0.21979831, 1.8104033, 0.21979831], np.float32).reshape(4, 2, 3),
]
print('expected:', expected, flush=True)

mod = Module.clone()

target = tvm.target.Target('llvm')
executable = tvm.compile(mod, target, relax_pipeline=relax.get_pipeline('default'))

result = relax.VirtualMachine(executable, tvm.cpu())['main'](tvm.runtime.tensor(inputs[0]))
actual = [result.numpy()]
print('actual:', actual)
np.testing.assert_allclose(actual[0].astype('float64'), expected[0].astype('float64'), rtol=0, atol=0.00063)
