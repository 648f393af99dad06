import os

import torch
from torch import nn

os.environ['ORT_DISABLE_TELEMETRY'] = '1'  # it is read on import
import onnxruntime


class Model(nn.Module):
    def forward(self, x):
        y1 = torch.hamming_window(8)
        return x + y1


torch.set_grad_enabled(False)
model = Model().eval()
x = torch.tensor([-1.25, -0.75, -0.25, 0.25, 0.75, 1.25, 1.75, -1.25]).reshape(1, 1, 1, 8)
expected = model(x)
print('expected:', expected, flush=True)

program = torch.export.export(model, (x,))
proto = torch.onnx.export(program, opset_version=18, verbose=False).model_proto

session = onnxruntime.InferenceSession(proto.SerializeToString())
feed = {i.name: x for i, x in zip(session.get_inputs(), (x.numpy(),), strict=True)}
actual = [torch.tensor(y) for y in session.run(None, feed)][0]
print('actual:', actual)
torch.testing.assert_close(actual, expected, rtol=0, atol=2.2e-05)
