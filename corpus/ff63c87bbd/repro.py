import io

import onnx
import torch
import tvm
from torch import nn
from tvm import relax
from tvm.relax.frontend.onnx import from_onnx


class Model(nn.Module):
    def forward(self, x, x2):
        y1 = torch.neg(x)
        y2 = x2 + y1
        y3 = torch.neg(y1)
        y4 = torch.neg(y3)
        return y2, y4


torch.set_grad_enabled(False)
model = Model().eval()
x = (torch.arange(18) % 7 * 0.5 - 1.25).reshape(3, 3, 2)
x2 = torch.tensor([-5, 4, -1, 0, -2, -7, 0, 4, -1, 4, 10, -2, -5, 4, -1, 0, -2, -7], dtype=torch.int64).reshape(3, 3, 2)
expected = model(x, x2)
print('expected:', expected, flush=True)

file = io.BytesIO()
torch.onnx.export(model, (x, x2), file, dynamo=False, opset_version=18)
proto = onnx.load_from_string(file.getvalue())
mod = from_onnx(proto)

target = tvm.target.Target('llvm')
with target:
    mod = relax.transform.DataflowUseInplaceCalls()(mod)
executable = tvm.compile(mod, target, relax_pipeline=relax.get_default_pipeline(target))

result = relax.VirtualMachine(executable, tvm.cpu())['main'](tvm.runtime.tensor(x.numpy()), tvm.runtime.tensor(x2.numpy()))
actual = [torch.tensor(y.numpy()) for y in result]
print('actual:', actual)
torch.testing.assert_close(actual[1], expected[1], rtol=0, atol=6.7e-06)
