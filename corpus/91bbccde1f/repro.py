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
    [helper.make_node('Expand', ['x', 'shape'], ['expand'])],
    'model',
    [
        helper.make_tensor_value_info('x', onnx.TensorProto.FLOAT, [1, 4, 2, 3]),
        helper.make_tensor_value_info('shape', onnx.TensorProto.INT64, [4]),
    ],
    [helper.make_tensor_value_info('expand', onnx.TensorProto.FLOAT, [3, 4, 2, 3])],
)
proto = helper.make_model(graph, opset_imports=[helper.make_opsetid('', 20)], ir_version=9)
feed = {
    'x': (np.arange(24) % 7 * 0.5 - 1.25).reshape(1, 4, 2, 3).astype(np.float32),
    'shape': np.array([3, 4, 2, 1], np.int64),
}
expected = [torch.tensor(y) for y in onnxruntime.InferenceSession(proto.SerializeToString()).run(None, feed)][0]
print('expected:', expected, flush=True)

mod = from_onnx(proto)

target = tvm.target.Target('llvm')
executable = tvm.compile(mod, target, relax_pipeline=relax.get_pipeline('default'))

result = relax.VirtualMachine(executable, tvm.cpu())['main'](tvm.runtime.tensor(feed['x']), tvm.runtime.tensor(feed['shape']))
actual = torch.tensor(result.numpy())
print('actual:', actual)
torch.testing.assert_close(actual, expected, rtol=0.001, atol=0.001, equal_nan=True)
