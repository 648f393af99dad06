import sys

import torch
import tvm
from torch import nn
from tvm import relax
from tvm.relax.frontend.torch import from_exported_program


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = nn.Conv2d(in_channels=2, out_channels=2, kernel_size=(5, 5), padding=(2, 2), groups=2)

    def forward(self, x):
        return self.conv(x)


torch.set_grad_enabled(False)
torch.manual_seed(0)
model = Model().eval()
x = torch.rand(1, 2, 1, 1)
expected = model(x)
print('expected:', expected, flush=True)

program = torch.export.export(model, (x,))
mod = from_exported_program(program)

arch = 'sm_' + tvm.cuda().compute_version.replace('.', '') if tvm.cuda().exist else 'sm_90'
target = tvm.target.Target({'kind': 'cuda', 'arch': arch}, host='llvm')
executable = tvm.compile(mod, target)
if not tvm.cuda().exist:
    print('compiled; there is no GPU to run it on')
    sys.exit(0)

result = relax.VirtualMachine(executable, tvm.cuda())['main'](tvm.runtime.tensor(x.numpy(), tvm.cuda()))
actual = torch.tensor(result[0].numpy())
print('actual:', actual)
torch.testing.assert_close(actual, expected, rtol=0.001, atol=0.001, equal_nan=True)
