import torch
import tvm
from torch import nn
from tvm import relax
from tvm.relax.frontend.torch import from_exported_program


class Model(nn.Module):
    def forward(self, x):
        return torch.squeeze(x)


torch.set_grad_enabled(False)
model = Model().eval()
x = (torch.arange(9) % 7 * 0.5 - 1.25).reshape(3, 3)
expected = model(x)
print('expected:', expected, flush=True)

program = torch.export.export(model, (x,), dynamic_shapes=(dict.fromkeys([0], torch.export.Dim.AUTO),))
mod = from_exported_program(program)

target = tvm.target.Target('llvm')
executable = tvm.compile(mod, target, relax_pipeline=relax.get_pipeline('default'))

result = relax.VirtualMachine(executable, tvm.cpu())['main'](tvm.runtime.tensor(x.numpy()))
actual = torch.tensor(result[0].numpy())
print('actual:', actual)
torch.testing.assert_close(actual, expected, rtol=0.001, atol=0.001, equal_nan=True)
