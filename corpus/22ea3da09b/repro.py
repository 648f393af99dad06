import io
import os

import onnx
import torch
import torch.nn.functional as F
from torch import nn

os.environ['ORT_DISABLE_TELEMETRY'] = '1'  # it is read on import
import onnxruntime


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.const = nn.Parameter((torch.arange(27) % 7 * 1.0 - 3.0).reshape(1, 3, 3, 3))

    def forward(self, x):
        return F.pairwise_distance(x, self.const, p=3.0)


torch.set_grad_enabled(False)
model = Model().eval()
x = (torch.arange(27) % 7 * 0.5 - 1.0).reshape(1, 3, 3, 3)
expected = model(x)
print('expected:', expected, flush=True)

file = io.BytesIO()
torch.onnx.export(model, (x,), file, dynamo=False, opset_version=18)
proto = onnx.load_from_string(file.getvalue())

session = onnxruntime.InferenceSession(proto.SerializeToString())
feed = {i.name: x for i, x in zip(session.get_inputs(), (x.numpy(),), strict=True)}
actual = [torch.tensor(y) for y in session.run(None, feed)][0]
print('actual:', actual)
torch.testing.assert_close(actual, expected, rtol=0, atol=3.6e-05, equal_nan=True)
