import torch
import tvm
from torch import nn
from tvm import relax
from tvm.relax.frontend.torch import from_exported_program


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = nn.Conv2d(in_channels=3, out_channels=3, kernel_size=1, bias=False)

    def forward(self, x):
        return self.conv(x)


torch.set_grad_enabled(False)
model = Model().eval()
model.conv.weight.data = (torch.arange(9) % 7 * 0.5 - 1.25).reshape(3, 3, 1, 1).to(torch.float16)
x = (torch.arange(27) % 7 * 0.5 - 1.25).reshape(3, 3, 1, 3).to(torch.float16)
expected = model(x)
print('expected:', expected, flush=True)

program = torch.export.export(model, (x,))
mod = from_exported_program(program)

target = tvm.target.Target('llvm')
executable = tvm.compile(mod, target, relax_pipeline=relax.get_pipeline('default'))

result = relax.VirtualMachine(executable, tvm.cpu())['main'](tvm.runtime.tensor(x.numpy()))
actual = torch.tensor(result[0].numpy())
print('actual:', actual)
torch.testing.assert_close(actual, expected, rtol=0.05, atol=0.05, equal_nan=True)
