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
            'LayerNormalization',
            ['x', 'scale'],
            ['layernormalization:0', 'layernormalization_1', 'layernormalization:2'],
        ),
    ],
    'model',
    [
        helper.make_tensor_value_info('x', onnx.TensorProto.FLOAT, [6, 3]),
        helper.make_tensor_value_info('scale', onnx.TensorProto.FLOAT, [3]),
    ],
    [helper.make_tensor_value_info('layernormalization_1', onnx.TensorProto.FLOAT, [6, 1])],
)
proto = helper.make_model(graph, opset_imports=[helper.make_opsetid('', 26)], ir_version=13)
feed = {
    'x': (np.arange(18) % 7 * 0.5 - 1.25).reshape(6, 3).astype(np.float32),
    'scale': np.array([-1.25, -0.75, -0.25], np.float32),
}
expected = [torch.tensor(y) for y in onnxruntime.InferenceSession(proto.SerializeToString()).run(None, feed)][0]
print('expected:', expected, flush=True)

mod = from_onnx(proto)

target = tvm.target.Target('llvm')
executable = tvm.compile(mod, target, relax_pipeline=relax.get_pipeline('default'))

result = relax.VirtualMachine(executable, tvm.cpu())['main'](tvm.runtime.tensor(feed['x']), tvm.runtime.tensor(feed['scale']))
actual = torch.tensor(result.numpy())
print('actual:', actual)
torch.testing.assert_close(actual, expected, rtol=0.001, atol=0.001, equal_nan=True)
