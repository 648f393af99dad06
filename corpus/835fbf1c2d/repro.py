import sys

import torch
import tvm
from torch import nn
from tvm import relax
from tvm.relax.frontend.torch import from_exported_program


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.rmsnorm = nn.RMSNorm(normalized_shape=(6, 6))

    def forward(self, x):
        return self.rmsnorm(x)


torch.set_grad_enabled(False)
model = Model().eval()
model.rmsnorm.weight.data = (torch.arange(36) % 7 * 0.25 + 0.5).reshape(6, 6)
x = (torch.arange(36) % 7 * 0.5 - 1.0).reshape(1, 6, 6)
expected = model(x)
print('expected:', expected, flush=True)

program = torch.export.export(model, (x,))
mod = from_exported_program(program)

arch = 'sm_' + tvm.cuda().compute_version.replace('.', '') if tvm.cuda().exist else 'sm_90'
target = tvm.target.Target({'kind': 'cuda', 'arch': arch}, host='llvm')
executable = tvm.compile(mod, target)
if not tvm.cuda().exist:
    print('this needs a GPU')
    sys.exit(77)

result = relax.VirtualMachine(executable, tvm.cuda())['main'](tvm.runtime.tensor(x.numpy(), tvm.cuda()))
actual = torch.tensor(result[0].numpy())
print('actual:', actual)
torch.testing.assert_close(actual, expected, rtol=0, atol=0.00028, equal_nan=True)
