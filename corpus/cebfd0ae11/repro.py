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
    [helper.make_node('ScatterElements', ['data', 'indices', 'updates'], ['scatterelements'], axis=1)],
    'model',
    [helper.make_tensor_value_info('data', onnx.TensorProto.FLOAT, [3, 2, 3, 3])],
    [helper.make_tensor_value_info('scatterelements', onnx.TensorProto.FLOAT, [3, 2, 3, 3])],
    [
        onnx.numpy_helper.from_array(np.array([0, 0, 1, 0, 1, 1], np.int64).reshape(2, 1, 3, 1), 'indices'),
        onnx.numpy_helper.from_array(np.array([-1.0, -0.5, 0.0, 0.5, 1.0, 1.5], np.float32).reshape(2, 1, 3, 1), 'updates'),
    ],
)
proto = helper.make_model(graph, opset_imports=[helper.make_opsetid('', 16)], ir_version=8)
feed = {'data': (np.arange(54) % 7 * 0.5 - 1.0).reshape(3, 2, 3, 3).astype(np.float32)}
expected = [torch.tensor(y) for y in onnxruntime.InferenceSession(proto.SerializeToString()).run(None, feed)][0]
print('expected:', expected, flush=True)

mod = from_onnx(proto)

target = tvm.target.Target('llvm')
executable = tvm.compile(mod, target, relax_pipeline=relax.get_pipeline('default'))

result = relax.VirtualMachine(executable, tvm.cpu())['main'](tvm.runtime.tensor(feed['data']))
actual = torch.tensor(result.numpy())
print('actual:', actual)
torch.testing.assert_close(actual, expected, rtol=0, atol=1.5e-05)
