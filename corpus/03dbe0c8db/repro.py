import torch
import torch.nn.functional as F
import tvm
from torch import nn
from tvm import relax
from tvm.relax.frontend.torch import from_fx


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.const = nn.Parameter((torch.arange(9) % 7 * 0.5 - 1.0).reshape(3, 3))
        self.const2 = nn.Parameter(torch.tensor([-1.25, -0.75, -0.25]))

    def forward(self, x):
        return F.linear(x, self.const, bias=self.const2)


torch.set_grad_enabled(False)
model = Model().eval()
x = (torch.arange(9) % 7 * 0.25 + 0.5).reshape(1, 3, 3)
expected = model(x)
print('expected:', expected, flush=True)

mod = from_fx(torch.fx.symbolic_trace(model), [([1, 3, 3], 'float32')])

target = tvm.target.Target('llvm')
executable = tvm.compile(mod, target, relax_pipeline=relax.get_pipeline('default'))

result = relax.VirtualMachine(executable, tvm.cpu())['main'](tvm.runtime.tensor(x.numpy()))
actual = torch.tensor(result.numpy())
print('actual:', actual)
torch.testing.assert_close(actual, expected, rtol=0, atol=1.9e-05)
