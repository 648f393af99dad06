import sys

import numpy as np
import tvm
from tvm import relax
from tvm.script import ir as I
from tvm.script import relax as R


@I.ir_module
class Module:
    @R.function
    def main(x: R.Tensor((1, 7, 2, 2), "float32")):
        with R.dataflow():
            lv = R.median(x, axis=None, keepdims=False)
            R.output(lv)
        return lv


inputs = [
    (np.arange(28) % 7 * 0.5 - 1.0).reshape(1, 7, 2, 2).astype(np.float32),
]
expected = [
    np.array(0.5, np.float32),
]
print('expected:', expected, flush=True)

mod = Module.clone()

arch = 'sm_' + tvm.cuda().compute_version.replace('.', '') if tvm.cuda().exist else 'sm_90'
target = tvm.target.Target({'kind': 'cuda', 'arch': arch}, host='llvm')
executable = tvm.compile(mod, target)
if not tvm.cuda().exist:
    for kernels in executable.mod.imports[0].imports:
        with target:
            tvm.get_global_func('tvm_callback_cuda_compile')(kernels.inspect_source())
    print('compiled; there is no GPU to run it on')
    sys.exit(0)

result = relax.VirtualMachine(executable, tvm.cuda())['main'](tvm.runtime.tensor(inputs[0], tvm.cuda()))
actual = [result.numpy()]
print('actual:', actual)
for y, right in zip(actual, expected, strict=True):
    assert (y.shape, y.dtype) == (right.shape, right.dtype)
    np.testing.assert_allclose(y.astype('float64'), right.astype('float64'), rtol=0.05, atol=0.05)
