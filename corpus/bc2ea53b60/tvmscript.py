import numpy as np
import tvm
from tvm import relax
from tvm.script import ir as I
from tvm.script import relax as R

c0 = (np.arange(81) % 7 * 0.5 - 1.0).reshape(3, 3, 3, 3).astype(np.float32)
c2 = (np.arange(18) % 7 * 0.5 - 1.0).reshape(3, 3, 2, 1).astype(np.float32)


@I.ir_module
class Module:
    @R.function
    def main(x: R.Tensor((1, 3, 3, 3), "float32")):
        with R.dataflow():
            lv = R.nn.conv2d(x, R.const(c0, "float32"), strides=[1, 1], padding=[0, 0, 0, 0], dilation=[1, 1], groups=1, data_layout="NCHW", kernel_layout="OIHW", out_layout="NCHW", out_dtype="float32")
            lv3 = R.nn.conv2d_transpose(lv, R.const(c2, "float32"), strides=[1, 1], padding=[0, 0, 0, 0], output_padding=[0, 0], dilation=[1, 1], groups=1, data_layout="NCHW", kernel_layout="IOHW", out_layout="NCHW", out_dtype="float32")
            R.output(lv3)
        return lv3


inputs = [
    (np.arange(27) % 7 * 0.5 - 1.0).reshape(1, 3, 3, 3).astype(np.float32),
]
expected = [
    np.array([-12.0, -30.5, -3.5, 16.5, 36.5, 56.5], np.float32).reshape(1, 3, 2, 1),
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
for y, right in zip(actual, expected, strict=True):
    assert (y.shape, y.dtype) == (right.shape, right.dtype)
    np.testing.assert_allclose(y.astype('float64'), right.astype('float64'), rtol=0.05, atol=0.05)
