import io

import onnx
import torch
import tvm
from torch import nn
from tvm import relax
from tvm.relax.frontend.onnx import from_onnx


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer('const', torch.tensor([-9, -31], dtype=torch.int64))
        self.register_buffer('const2', torch.tensor([28, 29], dtype=torch.int64))

    def forward(self, x):
        return x[:, self.const, self.const2]


torch.set_grad_enabled(False)
torch.manual_seed(0)
model = Model().eval()
x = torch.rand(1, 32, 31, 1)
expected = model(x)
print('expected:', expected, flush=True)

file = io.BytesIO()
torch.onnx.export(model, (x,), file, dynamo=False, opset_version=18)
proto = onnx.load_from_string(file.getvalue())
mod = from_onnx(proto)

target = tvm.target.Target('llvm')
executable = tvm.compile(mod, target, relax_pipeline=relax.get_pipeline('default'))

result = relax.VirtualMachine(executable, tvm.cpu())['main'](tvm.runtime.tensor(x.numpy()))
actual = torch.tensor(result.numpy())
print('actual:', actual)
torch.testing.assert_close(actual, expected, rtol=0.001, atol=0.001, equal_nan=True)
