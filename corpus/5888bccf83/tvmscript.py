import contextlib
import sys

import numpy as np
import tvm
from tvm import relax
from tvm.script import ir as I
from tvm.script import relax as R

c0 = np.array([True, True, True, False, True, False, False, False, False], bool).reshape(3, 3)


@I.ir_module
class Module:
    @R.function
    def main(a: R.Tensor((1, 1), "bool")):
        with R.dataflow():
            gv = R.logical_and(a, R.const(c0, "bool"))
            R.output(gv)
        return gv


inputs = [
    np.array([True], bool).reshape(1, 1),
]
expected = [
    np.array([True, True, True, False, True, False, False, False, False], bool).reshape(3, 3),
]
print('expected:', expected, flush=True)

mod = Module.clone()

def vectorized(lanes):  # the innermost loop of each block without a reduction
    def scheduled(kernel):
        has_threads = 'gpu' in target.keys
        features = set() if has_threads else set(tvm.target.codegen.llvm_get_cpu_features(target))
        if lanes == 'scalable' and features & {'sve', 'v'}:  # vscale has 32 bits
            kernel = tvm.tirx.transform.ForceNarrowIndexToInt32()(tvm.IRModule({'main': kernel}))['main']
            most = None
        else:
            most = min(4 if lanes == 'scalable' else lanes, 4 if target.kind.name in ('webgpu', 'metal') else 16)
        sch = tvm.s_tir.Schedule(kernel)
        for block in sch.get_child_blocks(sch.get_sblock('root')):
            if has_threads or all(axis.iter_type == axis.DataPar for axis in sch.get(block).iter_vars):
                *outer, last = sch.get_loops(block)
                extent = getattr(sch.get(last).extent, 'value', 0)
                fitting = (n for n in (most, 4, 3, 2) if n <= most and extent % n == 0)
                rest, vector = sch.split(last, [None, next(fitting, most) if most else 4 * tvm.tirx.vscale()])
                sch.vectorize(vector)
            if has_threads:
                groups, threads = sch.split(sch.fuse(*outer, rest), [None, 32])
                sch.bind(groups, 'blockIdx.x')
                sch.bind(threads, 'threadIdx.x')
        return sch.mod['main'].with_attr('tirx.is_scheduled', True)

    def apply(mod):
        for name, kernel in list(mod.functions_items()):
            with contextlib.suppress(Exception):  # TVM refuses, or it is no kernel
                mod[name] = kernel if 'Idx.' in kernel.script() else scheduled(kernel)
        return mod

    return apply

target = tvm.target.Target('metal', host='llvm')
with target:
    mod = relax.transform.LegalizeOps()(mod)
    mod = vectorized(4)(mod)
executable = tvm.compile(mod, target, relax_pipeline=relax.get_pipeline('default'))
if not tvm.metal().exist:
    print('It compiles, and that is all that was tested.')
    sys.exit(0)

result = relax.VirtualMachine(executable, tvm.metal())['main'](tvm.runtime.tensor(inputs[0], tvm.metal()))
actual = [result.numpy()]
print('actual:', actual)
for y, right in zip(actual, expected, strict=True):
    assert (y.shape, y.dtype) == (right.shape, right.dtype)
    np.testing.assert_allclose(y.astype('float64'), right.astype('float64'), rtol=0.05, atol=0.05)
