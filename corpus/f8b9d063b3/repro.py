import torch
import tvm
from torch import nn
from tvm import relax
from tvm.relax.frontend.torch import from_fx


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.instancenorm = nn.InstanceNorm2d(num_features=32, affine=True, track_running_stats=True, bias=False)

    def forward(self, x):
        return self.instancenorm(x)


torch.set_grad_enabled(False)
torch.manual_seed(0)
model = Model().eval()
x = torch.rand(1, 32, 1, 1)
expected = model(x)
print('expected:', expected, flush=True)

mod = from_fx(torch.fx.symbolic_trace(model), [([1, 32, 1, 1], 'float32')])

target = tvm.target.Target('llvm')
executable = tvm.compile(mod, target, relax_pipeline=relax.get_pipeline('default'))

result = relax.VirtualMachine(executable, tvm.cpu())['main'](tvm.runtime.tensor(x.numpy()))
actual = torch.tensor(result.numpy())
print('actual:', actual)
torch.testing.assert_close(actual, expected, rtol=0.001, atol=0.001, equal_nan=True)
