import contextlib
import sys

import numpy as np
import tvm
from tvm import relax
from tvm.script import ir as I
from tvm.script import relax as R


@I.ir_module
class Module:
    @R.function
    def main(x: R.Tensor((6, 4), "float32"), x2: R.Tensor((6, 4), "float32")):
        with R.dataflow():
            lv = R.equal(x, x2)
            R.output(lv)
        return lv


inputs = [
    (np.arange(24) % 7 * 0.5 - 1.0).reshape(6, 4).astype(np.float32),
    (np.arange(24) % 7 * 0.5 - 1.0).reshape(6, 4).astype(np.float32),
]
expected = [
    np.full((6, 4), True, bool),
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

arch = 'sm_' + tvm.cuda().compute_version.replace('.', '') if tvm.cuda().exist else 'sm_90'
target = tvm.target.Target({'kind': 'cuda', 'arch': arch}, host='llvm')
with target:
    mod = relax.transform.LegalizeOps()(mod)
    mod = vectorized(4)(mod)
executable = tvm.compile(mod, target, relax_pipeline=relax.get_pipeline('default'))
if not tvm.cuda().exist:
    print('this needs a GPU')
    sys.exit(77)

result = relax.VirtualMachine(executable, tvm.cuda())['main'](tvm.runtime.tensor(inputs[0], tvm.cuda()), tvm.runtime.tensor(inputs[1], tvm.cuda()))
actual = [result.numpy()]
print('actual:', actual)
for y, right in zip(actual, expected, strict=True):
    assert (y.shape, y.dtype) == (right.shape, right.dtype)
    np.testing.assert_allclose(y.astype('float64'), right.astype('float64'), rtol=0.05, atol=0.05)
