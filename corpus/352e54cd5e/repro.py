import torch
import tvm
from torch import nn
from tvm import relax
from tvm.relax.frontend.torch import from_exported_program


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.groupnorm = nn.GroupNorm(num_groups=2, num_channels=2)

    def forward(self, x):
        return self.groupnorm(x)


torch.set_grad_enabled(False)
model = Model().eval()
model.groupnorm.weight.data = torch.tensor([0.5, 0.75])
model.groupnorm.bias.data = torch.tensor([0.5, 0.75])
x = torch.tensor([-0.82304513, -0.8291723, -0.82304513, -0.735939, -2.53503, -0.735939, -0.82304513, -0.81680113, -0.82304513, -0.735939, 1.064596, -0.735939, -0.82304513, -0.81454265, -0.82304513, -0.735939, 0.35558188, -0.735939, -0.82304513, -0.82231414, -0.82304513, -0.735939, -0.43114674, -0.735939]).reshape(4, 2, 3)
expected = model(x)
print('expected:', expected, flush=True)

program = torch.export.export(model, (x,))
mod = from_exported_program(program)

target = tvm.target.Target('llvm')
executable = tvm.compile(mod, target, relax_pipeline=relax.get_pipeline('default'))

result = relax.VirtualMachine(executable, tvm.cpu())['main'](tvm.runtime.tensor(x.numpy()))
actual = torch.tensor(result[0].numpy())
print('actual:', actual)
torch.testing.assert_close(actual, expected, rtol=0, atol=0.00061)
