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
    [helper.make_node('ReduceProd', ['data'], ['reduceprod'])],
    'model',
    [helper.make_tensor_value_info('data', onnx.TensorProto.FLOAT, [4, 0])],
    [helper.make_tensor_value_info('reduceprod', onnx.TensorProto.FLOAT, [1, 1])],
)
proto = helper.make_model(graph, opset_imports=[helper.make_opsetid('', 10)], ir_version=5)
feed = {'data': np.empty((4, 0), np.float32)}
expected = [torch.tensor(y) for y in onnxruntime.InferenceSession(proto.SerializeToString()).run(None, feed)][0]
print('expected:', expected, flush=True)

proto.graph.input[0].type.tensor_type.shape.dim[0].dim_param = 'axis0_4'
mod = from_onnx(proto)

target = tvm.target.Target('llvm')
executable = tvm.compile(mod, target, relax_pipeline=relax.get_pipeline('default'))

result = relax.VirtualMachine(executable, tvm.cpu())['main'](tvm.runtime.tensor(feed['data']))
actual = torch.tensor(result.numpy())
print('actual:', actual)
torch.testing.assert_close(actual, expected, rtol=0, atol=3.8e-06)
