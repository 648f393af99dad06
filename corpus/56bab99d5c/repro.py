import torch
import tvm
from torch import nn
from tvm import relax
from tvm.relax.frontend.torch import from_exported_program


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.multiheadattention = nn.MultiheadAttention(embed_dim=1, num_heads=1)
        self.const = nn.Parameter(torch.tensor([-1.25, -0.75, -0.25]).reshape(1, 3, 1))
        self.const2 = nn.Parameter(torch.tensor([-1.25, -0.75, -0.25]).reshape(1, 3, 1))

    def forward(self, x):
        y1 = self.multiheadattention(x, self.const, self.const2)
        return y1[0]


torch.set_grad_enabled(False)
model = Model().eval()
model.multiheadattention.in_proj_weight.data = torch.tensor([-1.25, -0.75, -0.25]).reshape(3, 1)
model.multiheadattention.in_proj_bias.data = torch.tensor([-1.25, -0.75, -0.25])
model.multiheadattention.out_proj.weight.data = torch.tensor([-1.25]).reshape(1, 1)
model.multiheadattention.out_proj.bias.data = torch.tensor([-1.25])
x = torch.tensor([-1.25, -0.75, -0.25]).reshape(1, 3, 1)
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
