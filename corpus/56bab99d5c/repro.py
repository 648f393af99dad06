import torch
import tvm
from torch import nn
from tvm import relax
from tvm.relax.frontend.torch import from_exported_program


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.multiheadattention = nn.MultiheadAttention(embed_dim=1, num_heads=1)
        self.const = nn.Parameter(torch.rand(1, 3, 1))
        self.const2 = nn.Parameter(torch.rand(1, 3, 1))

    def forward(self, x):
        y1 = self.multiheadattention(x, self.const, self.const2)
        return y1[0]


torch.set_grad_enabled(False)
torch.manual_seed(0)
model = Model().eval()
x = torch.rand(1, 3, 1)
expected = model(x)
print('expected:', expected, flush=True)

program = torch.export.export(model, (x,))
mod = from_exported_program(program)

target = tvm.target.Target('llvm')
with target:
    mod = relax.transform.DataflowUseInplaceCalls()(mod)
    mod = relax.transform.ToMixedPrecision()(mod)
executable = tvm.compile(mod, target, relax_pipeline=relax.get_pipeline('default'))

result = relax.VirtualMachine(executable, tvm.cpu())['main'](tvm.runtime.tensor(x.numpy()))
actual = torch.tensor(result[0].numpy())
print('actual:', actual)
torch.testing.assert_close(actual, expected, rtol=0.05, atol=0.05, equal_nan=True, check_dtype=False)
