import torch
import tvm
from torch import nn
from tvm import relax
from tvm.relax.frontend.torch import from_exported_program


class Model(nn.Module):
    def forward(self, x):
        y1 = torch.topk(x, 1)
        return y1[0]


torch.set_grad_enabled(False)
model = Model().eval()
x = (torch.arange(27) % 7 * 0.5 - 1.25).reshape(1, 3, 3, 3).to(torch.bfloat16)
expected = model(x)
print('expected:', expected, flush=True)

program = torch.export.export(model, (x,))
mod = from_exported_program(program)

target = tvm.target.Target('llvm')
executable = tvm.compile(mod, target, relax_pipeline=relax.get_pipeline('default'))

result = relax.VirtualMachine(executable, tvm.cpu())['main'](tvm.runtime.from_dlpack(x).copyto(tvm.cpu()))
actual = torch.from_dlpack(result[0])
print('actual:', actual)
torch.testing.assert_close(actual, expected, rtol=0, atol=0.22)
