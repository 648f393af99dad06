import torch
import torch.nn.functional as F
import tvm
from torch import nn
from tvm import relax
from tvm.relax.frontend.torch import from_exported_program


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.const = nn.Parameter(torch.tensor([-1.25, -0.75, -0.25]))
        self.const2 = nn.Parameter(torch.tensor([0.5, 0.75, 1.0]))

    def forward(self, x):
        return F.batch_norm(x, self.const, self.const2)


torch.set_grad_enabled(False)
model = Model().eval()
x = (torch.arange(12) % 7 * 0.5 - 1.0).reshape(1, 3, 2, 2)
expected = model(x)
print('expected:', expected, flush=True)

program = torch.export.export(model, (x,))
mod = from_exported_program(program, run_ep_decomposition=False)

target = tvm.target.Target('llvm')
executable = tvm.compile(mod, target, relax_pipeline=relax.get_pipeline('default'))

result = relax.VirtualMachine(executable, tvm.cpu())['main'](tvm.runtime.tensor(x.numpy()))
actual = torch.tensor(result[0].numpy())
print('actual:', actual)
torch.testing.assert_close(actual, expected, rtol=0, atol=2.2e-05)
