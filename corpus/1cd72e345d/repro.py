import torch
import tvm
from torch import nn
from tvm import relax
from tvm.relax.frontend.torch import from_exported_program


class Model(nn.Module):
    def forward(self, x, x2, x3):
        y1 = x3 + x2
        return torch.matmul(x, y1)


torch.set_grad_enabled(False)
model = Model().eval()
x = (torch.arange(16) % 7 * 0.5 - 1.0).reshape(4, 4)
x2 = (torch.arange(16) % 7 * 0.5 - 1.0).reshape(4, 4)
x3 = torch.tensor([-1.25, -1.0, -0.75, -0.5])
expected = model(x, x2, x3)
print('expected:', expected, flush=True)

program = torch.export.export(model, (x, x2, x3))
mod = from_exported_program(program)

target = tvm.target.Target('llvm')
with target:
    mod = relax.transform.ExpandMatmulOfSum()(mod)
executable = tvm.compile(mod, target, relax_pipeline=relax.get_pipeline('default'))

result = relax.VirtualMachine(executable, tvm.cpu())['main'](tvm.runtime.tensor(x.numpy()), tvm.runtime.tensor(x2.numpy()), tvm.runtime.tensor(x3.numpy()))
actual = torch.tensor(result[0].numpy())
print('actual:', actual)
torch.testing.assert_close(actual, expected, rtol=0, atol=3.8e-05)
