import os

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
    [
        helper.make_node('Split', ['reshape'], ['split'], num_outputs=1),
        helper.make_node('Add', ['split', 'split'], ['relu']),
    ],
    'model',
    [helper.make_tensor_value_info('reshape', onnx.TensorProto.FLOAT, [1, 24])],
    [helper.make_tensor_value_info('relu', onnx.TensorProto.FLOAT, [1, 24])],
)
proto = helper.make_model(graph, opset_imports=[helper.make_opsetid('', 18)], ir_version=8)
feed = {'reshape': (np.arange(24) % 7 * 0.5 - 1.0).reshape(1, 24).astype(np.float32)}
expected = [torch.tensor(y) for y in onnxruntime.InferenceSession(proto.SerializeToString()).run(None, feed)][0]
print('expected:', expected, flush=True)

mod = from_onnx(proto)

target = tvm.target.Target('llvm')
with target:
    mod = relax.transform.DataflowUseInplaceCalls()(mod)
executable = tvm.compile(mod, target, relax_pipeline=relax.get_pipeline('default'))

arguments = [tvm.runtime.tensor(feed['reshape'])]
before = [a.numpy() for a in arguments]
result = relax.VirtualMachine(executable, tvm.cpu())['main'](*arguments)
print('actual: the inputs are now', arguments)
assert all(a.numpy().tobytes() == b.tobytes() for a, b in zip(arguments, before, strict=True)), 'an input has changed'
actual = torch.tensor(result.numpy())
print('actual:', actual)
torch.testing.assert_close(actual, expected, rtol=0.001, atol=0.001, equal_nan=True)
