import torch
import tvm
from torch import nn
from tvm import relax
from tvm.relax.frontend.torch import from_exported_program


class Model(nn.Module):
    def forward(self, x, x2):
        return x + x2


torch.set_grad_enabled(False)
torch.manual_seed(0)
model = Model().eval()
x = torch.tensor([False, False, False, False, False, False, False, False, False, True, True, True, True, True, True, True, True, True, False, False, False, False, False, False, False, False, False], dtype=torch.bool).reshape(1, 3, 3, 3)
x2 = torch.tensor([True, True, True, True, True, True, True, True, True, False, False, False, True, True, False, False, True, True, False, False, False, True, True, False, False, True, False], dtype=torch.bool).reshape(1, 3, 3, 3)
expected = model(x, x2)
print('expected:', expected, flush=True)

program = torch.export.export(model, (x, x2))
mod = from_exported_program(program)

target = tvm.target.Target('llvm')
executable = tvm.compile(mod, target, relax_pipeline=relax.get_pipeline('default'))

result = relax.VirtualMachine(executable, tvm.cpu())['main'](tvm.runtime.tensor(x.numpy()), tvm.runtime.tensor(x2.numpy()))
actual = torch.tensor(result[0].numpy())
print('actual:', actual)
torch.testing.assert_close(actual, expected, rtol=0.001, atol=0.001, equal_nan=True)
