import torch
import tvm
from torch import nn
from tvm import relax
from tvm.relax.frontend.torch import from_fx


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(in_features=3, out_features=3)

    def forward(self, x):
        return self.linear(x)


torch.set_grad_enabled(False)
model = Model().eval()
model.linear.weight.data = (torch.arange(9) % 7 * 0.5 - 1.0).reshape(3, 3).to(torch.float16)
model.linear.bias.data = torch.tensor([-1.25, -0.75, -0.25], dtype=torch.float16)
x = torch.tensor([-1.25, -0.75, -0.25], dtype=torch.float16).reshape(1, 3)
expected = model(x)
print('expected:', expected, flush=True)

mod = from_fx(torch.fx.symbolic_trace(model), [([1, 3], 'float16')])

target = tvm.target.Target('llvm')
executable = tvm.compile(mod, target, relax_pipeline=relax.get_pipeline('default'))

result = relax.VirtualMachine(executable, tvm.cpu())['main'](tvm.runtime.tensor(x.numpy()))
actual = torch.tensor(result.numpy())
print('actual:', actual)
torch.testing.assert_close(actual, expected, rtol=0.05, atol=0.05, equal_nan=True)
