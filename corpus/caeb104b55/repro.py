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
    [helper.make_node('Squeeze', ['data', 'axes'], ['squeeze'])],
    'model',
    [
        helper.make_tensor_value_info('data', onnx.TensorProto.FLOAT, [3, 3, 1, 3, 1]),
        helper.make_tensor_value_info('axes', onnx.TensorProto.INT64, [2]),
    ],
    [helper.make_tensor_value_info('squeeze', onnx.TensorProto.FLOAT, [3, 3, 3])],
)
proto = helper.make_model(graph, opset_imports=[helper.make_opsetid('', 23)], ir_version=11)
feed = {
    'data': (np.arange(27) % 7 * 0.5 - 1.25).reshape(3, 3, 1, 3, 1).astype(np.float32),
    'axes': np.array([4, -3], np.int64),
}
expected = [torch.tensor(y) for y in onnxruntime.InferenceSession(proto.SerializeToString()).run(None, feed)][0]
print('expected:', expected, flush=True)

mod = from_onnx(proto)

arch = 'sm_' + tvm.cuda().compute_version.replace('.', '') if tvm.cuda().exist else 'sm_90'
target = tvm.target.Target({'kind': 'cuda', 'arch': arch}, host='llvm')
executable = tvm.compile(mod, target)
if not tvm.cuda().exist:
    print('this needs a GPU')
    sys.exit(77)

result = relax.VirtualMachine(executable, tvm.cuda())['main'](tvm.runtime.tensor(feed['data'], tvm.cuda()), tvm.runtime.tensor(feed['axes'], tvm.cuda()))
actual = torch.tensor(result.numpy())
print('actual:', actual)
torch.testing.assert_close(actual, expected, rtol=0.001, atol=0.001, equal_nan=True)
