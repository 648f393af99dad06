import sys

import torch
import tvm
from torch import nn
from tvm import relax
from tvm.relax.frontend.torch import from_exported_program


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(in_features=1, out_features=4)

    def forward(self, x):
        return self.linear(x)


torch.set_grad_enabled(False)
model = Model().eval()
model.linear.weight.data = torch.tensor([-1.25, -1.0, -0.75, -0.5]).reshape(4, 1)
model.linear.bias.data = torch.tensor([-1.25, -1.0, -0.75, -0.5])
x = torch.tensor([-1.25, -1.0, -0.75, -0.5]).reshape(1, 4, 1, 1)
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
torch.testing.assert_close(actual, expected, rtol=0, atol=7.2e-06)
