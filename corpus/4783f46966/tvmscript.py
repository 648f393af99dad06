import numpy as np
import tvm
from tvm import relax
from tvm.script import ir as I
from tvm.script import relax as R

c0 = (np.arange(27) % 7 * 0.5 - 1.0).reshape(3, 1, 3, 3).astype(np.float32)
c2 = (np.arange(27) % 7 * 0.25 + 0.5).reshape(3, 3, 3).astype(np.float32)
c3 = (np.arange(27) % 7 * 0.5 - 1.0).reshape(3, 3, 3).astype(np.float32)


@I.ir_module
class Module:
    @R.function
    def main(x: R.Tensor((1, 1, 3, 3), "float32")):
        with R.dataflow():
            lv = R.nn.conv2d(x, R.const(c0, "float32"), strides=[1, 1], padding=[1, 1, 1, 1], dilation=[1, 1], groups=1, data_layout="NCHW", kernel_layout="OIHW", out_layout="NCHW", out_dtype="float32")
            lv3 = R.nn.layer_norm(lv, R.const(c2, "float32"), R.const(c3, "float32"), axes=[-3, -2, -1], epsilon=1e-05, center=True, scale=True)
            R.output(lv3)
        return lv3


inputs = [
    (np.arange(9) % 7 * 0.5 - 1.0).reshape(1, 1, 3, 3).astype(np.float32),
]
expected = [
    np.array([-1.5347283, -1.0747277, -0.15999745, 0.5842092, 5.1936173, 1.6178929, 1.6800051, -1.3831518, -1.3020924, -0.53893876, -0.55261475, 0.07790946, 0.29159826, 1.376852, -0.36001024, 0.74419063, 0.82524997, -0.45787942, 1.7831454, 3.6073349, 3.0441937, -1.45894, -1.4726161, -1.2210331, 0.8684152, 2.237875, 3.4747052], np.float32).reshape(1, 3, 3, 3),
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
np.testing.assert_allclose(actual[0].astype('float64'), expected[0].astype('float64'), rtol=0, atol=3.6e-05)
