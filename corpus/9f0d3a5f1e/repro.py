import io
import os

import onnx
import torch
import torch.nn.functional as F
from torch import nn

os.environ['ORT_DISABLE_TELEMETRY'] = '1'  # it is read on import
import onnxruntime


class Model(nn.Module):
    def forward(self, x):
        return F.softplus(x, threshold=1.0)


torch.set_grad_enabled(False)
model = Model().eval()
x = torch.tensor([0.875, 1.0, 1.125])
expected = model(x)
print('expected:', expected, flush=True)

file = io.BytesIO()
torch.onnx.export(model, (x,), file, dynamo=False, opset_version=18)
proto = onnx.load_from_string(file.getvalue())

session = onnxruntime.InferenceSession(proto.SerializeToString())
feed = {i.name: x for i, x in zip(session.get_inputs(), (x.numpy(),), strict=True)}
actual = [torch.tensor(y) for y in session.run(None, feed)][0]
print('actual:', actual)
torch.testing.assert_close(actual.flatten()[2], expected.flatten()[2], rtol=0, atol=1.1e-05)
