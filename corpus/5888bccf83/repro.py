import contextlib
import os
import sys

import numpy as np
import onnx
import torch
import tvm
from onnx import helper
from tvm import relax
from tvm.relax.frontend.onnx import from_onnx

os.environ['ORT_DISABLE_TELEMETRY'] = '1'  # it is read on import
import onnxruntime

graph = helper.make_graph(
    [helper.make_node('And', ['a', 'b'], ['and'])],
    'model',
    [helper.make_tensor_value_info('a', onnx.TensorProto.BOOL, [1, 1])],
    [helper.make_tensor_value_info('and', onnx.TensorProto.BOOL, [3, 3])],
    [
        onnx.numpy_helper.from_array(np.array([True, True, True, False, True, False, False, False, False], bool).reshape(3, 3), 'b'),
    ],
)
proto = helper.make_model(graph, opset_imports=[helper.make_opsetid('', 7)], ir_version=4)
feed = {'a': np.array([True], bool).reshape(1, 1)}
expected = [torch.tensor(y) for y in onnxruntime.InferenceSession(proto.SerializeToString()).run(None, feed)][0]
print('expected:', expected, flush=True)

mod = from_onnx(proto)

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

result = relax.VirtualMachine(executable, tvm.metal())['main'](tvm.runtime.tensor(feed['a'], tvm.metal()))
actual = torch.tensor(result.numpy())
print('actual:', actual)
torch.testing.assert_close(actual, expected, rtol=0.001, atol=0.001, equal_nan=True)
