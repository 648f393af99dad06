import torch
import torch.nn.functional as F
import tvm
from torch import nn
from tvm import relax
from tvm.relax.frontend.torch import from_fx


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.const = nn.Parameter((torch.arange(32) % 7 * 0.5 - 1.0).reshape(1, 8, 2, 2))

    def forward(self, x, x2):
        return F.scaled_dot_product_attention(x, x2, self.const, scale=0.5)


torch.set_grad_enabled(False)
model = Model().eval()
x = (torch.arange(32) % 7 * 0.5 - 1.0).reshape(1, 8, 2, 2)
x2 = (torch.arange(32) % 7 * 0.5 - 1.0).reshape(1, 8, 2, 2)
expected = model(x, x2)
print('expected:', expected, flush=True)

mod = from_fx(torch.fx.symbolic_trace(model), [([1, 8, 2, 2], 'float32'), ([1, 8, 2, 2], 'float32')])

target = tvm.target.Target('llvm')
executable = tvm.compile(mod, target, relax_pipeline=relax.get_pipeline('default'))

result = relax.VirtualMachine(executable, tvm.cpu())['main'](tvm.runtime.tensor(x.numpy()), tvm.runtime.tensor(x2.numpy()))
actual = torch.tensor(result.numpy())
print('actual:', actual)
torch.testing.assert_close(actual, expected, rtol=0, atol=1.2e-05)
