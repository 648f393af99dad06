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
        helper.make_node(
            'BatchNormalization',
            ['x', 'scale', 'b', 'input_mean', 'input_var'],
            ['batchnormalization'],
        ),
    ],
    'model',
    [helper.make_tensor_value_info('x', onnx.TensorProto.FLOAT16, [1, 3, 3, 3])],
    [helper.make_tensor_value_info('batchnormalization', onnx.TensorProto.FLOAT16, [1, 3, 3, 3])],
    [
        onnx.numpy_helper.from_array(np.array([0.5, 0.75, 1.0], np.float16), 'scale'),
        onnx.numpy_helper.from_array(np.array([-1.25, -0.75, -0.25], np.float16), 'b'),
        onnx.numpy_helper.from_array(np.array([0.5, 0.75, 1.0], np.float16), 'input_mean'),
        onnx.numpy_helper.from_array(np.array([0.5, 0.75, 1.0], np.float16), 'input_var'),
    ],
)
proto = helper.make_model(graph, opset_imports=[helper.make_opsetid('', 15)], ir_version=8)
feed = {'x': (np.arange(27) % 7 * 0.5 - 1.25).reshape(1, 3, 3, 3).astype(np.float16)}
expected = [torch.tensor(y) for y in onnxruntime.InferenceSession(proto.SerializeToString()).run(None, feed)][0]
print('expected:', expected, flush=True)

mod = from_onnx(proto)

target = tvm.target.Target('llvm')
executable = tvm.compile(mod, target, relax_pipeline=relax.get_pipeline('default'))

result = relax.VirtualMachine(executable, tvm.cpu())['main'](tvm.runtime.tensor(feed['x']))
actual = torch.tensor(result.numpy())
print('actual:', actual)
torch.testing.assert_close(actual, expected, rtol=0.05, atol=0.05, equal_nan=True)
