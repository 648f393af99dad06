import torch
import tvm
from torch import nn
from tvm import relax
from tvm.relax.frontend.torch import from_fx


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.relu = nn.ReLU(inplace=True)

    def forward(self, x):
        y1 = torch.neg(x)
        self.relu(y1)
        return y1


torch.set_grad_enabled(False)
model = Model().eval()
x = (torch.arange(27) % 7 * 0.5 - 1.0).reshape(1, 3, 3, 3)
expected = model(x.clone())
print('expected:', expected, flush=True)

mod = from_fx(torch.fx.symbolic_trace(model), [([1, 3, 3, 3], 'float32')])

target = tvm.target.Target('llvm')
executable = tvm.compile(mod, target, relax_pipeline=relax.get_pipeline('default'))

result = relax.VirtualMachine(executable, tvm.cpu())['main'](tvm.runtime.tensor(x.numpy()))
actual = torch.tensor(result.numpy())
print('actual:', actual)
torch.testing.assert_close(actual, expected, rtol=0, atol=3.8e-06)
