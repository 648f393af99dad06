import torch
import torch.nn.functional as F
import tvm
from torch import nn
from tvm import relax
from tvm.relax.frontend.torch import from_exported_program


class Model(nn.Module):
    def forward(self, x, x2, x3):
        y1 = torch.rsub(x, x3)
        y2 = torch.rsub(x, x3)
        y3 = F.pad(y2, (0, 0))
        y4 = y1 + x2
        return y4, y3


torch.set_grad_enabled(False)
model = Model().eval()
x = torch.tensor([-1.25, -1.0, -0.75, -0.5]).reshape(1, 4)
x2 = torch.tensor([-1.25, -1.0, -0.75, -0.5]).reshape(1, 4)
x3 = torch.tensor(-1.25)
expected = model(x, x2, x3)
print('expected:', expected, flush=True)

program = torch.export.export(model, (x, x2, x3))
mod = from_exported_program(program)

target = tvm.target.Target('llvm')
with target:
    mod = relax.transform.EliminateCommonSubexpr()(mod)
    mod = relax.transform.DataflowUseInplaceCalls()(mod)
executable = tvm.compile(mod, target, relax_pipeline=relax.get_pipeline('default'))

result = relax.VirtualMachine(executable, tvm.cpu())['main'](tvm.runtime.tensor(x.numpy()), tvm.runtime.tensor(x2.numpy()), tvm.runtime.tensor(x3.numpy()))
actual = [torch.tensor(y.numpy()) for y in result]
print('actual:', actual)
torch.testing.assert_close(actual[1], expected[1], rtol=0, atol=2.9e-06)
