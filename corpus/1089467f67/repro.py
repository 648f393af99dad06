import io
import os

import onnx
import torch
from torch import nn

os.environ['ORT_DISABLE_TELEMETRY'] = '1'  # it is read on import
import onnxruntime


class Model(nn.Module):
    def forward(self, x):
        return torch.roll(x, 9, dims=1)


torch.set_grad_enabled(False)
model = Model().eval()
x = torch.tensor([-1.25, -0.75, -0.25, 0.25, 0.75, 1.25, 1.75, -1.25]).reshape(2, 4, 1, 1)
expected = model(x)
print('expected:', expected, flush=True)

file = io.BytesIO()
torch.onnx.export(model, (x,), file, dynamo=False, opset_version=18)
proto = onnx.load_from_string(file.getvalue())

session = onnxruntime.InferenceSession(proto.SerializeToString())
feed = {i.name: x for i, x in zip(session.get_inputs(), (x.numpy(),), strict=True)}
actual = [torch.tensor(y) for y in session.run(None, feed)][0]
print('actual:', actual)
torch.testing.assert_close(actual, expected, rtol=0, atol=6.7e-06)
