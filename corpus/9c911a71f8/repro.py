import torch
import torch.nn.functional as F
import tvm
from torch import nn
from tvm import relax
from tvm.relax.frontend.torch import from_fx


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.const = nn.Parameter(torch.tensor([-1.25]).reshape(1, 1, 1, 1))

    def forward(self, x):
        return F.conv2d(x, self.const, stride=(16, 16))


torch.set_grad_enabled(False)
model = Model().eval()
x = (torch.arange(32) % 7 * 0.5 - 1.0).reshape(1, 1, 1, 32)
expected = model(x)
print('expected:', expected, flush=True)

mod = from_fx(torch.fx.symbolic_trace(model), [([1, 1, 1, 32], 'float32')])

target = tvm.target.Target('llvm')
executable = tvm.compile(mod, target, relax_pipeline=relax.get_pipeline('default'))

result = relax.VirtualMachine(executable, tvm.cpu())['main'](tvm.runtime.tensor(x.numpy()))
actual = torch.tensor(result.numpy())
print('actual:', actual)
torch.testing.assert_close(actual, expected, rtol=0.001, atol=0.001, equal_nan=True)
