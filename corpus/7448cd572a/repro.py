import math

import numpy as np
import tvm
from tvm.script import ir as I
from tvm.script import tirx as T


@I.ir_module
class Module:
    @T.prim_func(s_tir=True)
    def main(lv: T.Buffer((T.int64(1), T.int64(3), T.int64(3)), "float32"), compute: T.Buffer((T.int64(1), T.int64(3), T.int64(3)), "float32")):
        T.func_attr({"tirx.noalias": True})
        for i0, i1, i2 in T.grid(T.int64(1), T.int64(3), T.int64(3)):
            with T.sblock("compute"):
                v0, v1, v2 = T.axis.remap("SSS", [i0, i1, i2])
                compute[v0, v1, v2] = T.max(lv[v0, v1, v2], T.float32(0.0))


inputs = [
    (np.arange(9) % 7 * 0.5 - 1.25).reshape(1, 3, 3).astype(np.float32),
]
expected = [
    np.array([0.0, 0.0, 0.0, 0.25, 0.75, 1.25, 1.75, 0.0, 0.0], np.float32).reshape(1, 3, 3),
]
print('expected:', expected, flush=True)

mod = Module.clone()

target = tvm.target.Target('llvm')
sch = tvm.s_tir.Schedule(mod['main'])
sch.split(sch.get_loops("compute")[0], [None, 3])
sch.fuse(sch.get_loops("compute")[0], sch.get_loops("compute")[1])
sch.blockize(sch.get_loops("compute")[2])
mod['main'] = sch.mod['main'].with_attr('tirx.is_scheduled', True)
executable = tvm.compile(mod, target)

margins = []
def guarded(shape, dtype):  # bytes of 255 read as NaN
    size = math.prod(shape) * tvm.DataType(dtype).itemsize
    block = np.full(size + 8256, 255, 'uint8')
    start = 4096 + -block.ctypes.data % 64
    margins.extend([block[:start], block[start + size:]])
    return tvm.runtime.from_dlpack(block[start:])._create_view(shape, dtype)
arguments = [guarded(x.shape, x.dtype.name).copyfrom(x) for x in [*inputs, np.full((1, 3, 3), 77, 'float32')]]
executable['main'](*arguments)
actual = [arguments[1].numpy()]
print('actual: bytes changed in the margins:', [int((margin != 255).sum()) for margin in margins])
assert all((margin == 255).all() for margin in margins), 'the kernel writes outside its tensors'
print('actual:', actual)
for y, right in zip(actual, expected, strict=True):
    assert (y.shape, y.dtype) == (right.shape, right.dtype)
    np.testing.assert_allclose(y.astype('float64'), right.astype('float64'), rtol=0.05, atol=0.05)
