import torch
import tvm
from torch import nn
from tvm import relax
from tvm.relax.frontend.torch import from_fx


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.instancenorm = nn.InstanceNorm2d(num_features=32, track_running_stats=True)

    def forward(self, x):
        return self.instancenorm(x)


torch.set_grad_enabled(False)
model = Model().eval()
model.instancenorm.running_mean.data = torch.full((32,), 0.50537765)
model.instancenorm.running_var.data = torch.full((32,), 0.00423719)
x = (torch.arange(32) % 7 * 0.25 + 0.5).reshape(1, 32, 1, 1)
expected = model(x)
print('expected:', expected, flush=True)

mod = from_fx(torch.fx.symbolic_trace(model), [([1, 32, 1, 1], 'float32')])

target = tvm.target.Target('llvm')
executable = tvm.compile(mod, target, relax_pipeline=relax.get_pipeline('default'))

result = relax.VirtualMachine(executable, tvm.cpu())['main'](tvm.runtime.tensor(x.numpy()))
actual = torch.tensor(result.numpy())
print('actual:', actual)
torch.testing.assert_close(actual, expected, rtol=0, atol=0.0002)
