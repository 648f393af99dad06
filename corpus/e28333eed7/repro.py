import torch
import tvm
from torch import nn
from tvm import relax
from tvm.relax.frontend.onnx import from_onnx


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.rmsnorm = nn.RMSNorm(normalized_shape=(1,))

    def forward(self, x):
        return self.rmsnorm(x)


torch.set_grad_enabled(False)
torch.manual_seed(0)
model = Model().eval()
x = torch.rand(1, 3, 3, 1)
expected = model(x)
print('expected:', expected, flush=True)

program = torch.export.export(model, (x,))
proto = torch.onnx.export(program, opset_version=18, verbose=False).model_proto
mod = from_onnx(proto)

target = tvm.target.Target('llvm')
with target:
    mod = relax.transform.DataflowUseInplaceCalls()(mod)
executable = tvm.compile(mod, target, relax_pipeline=relax.get_pipeline('default'))

result = relax.VirtualMachine(executable, tvm.cpu())['main'](tvm.runtime.tensor(x.numpy()))
actual = torch.tensor(result.numpy())
print('actual:', actual)
torch.testing.assert_close(actual, expected, rtol=0.001, atol=0.001, equal_nan=True)
