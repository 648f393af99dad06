import torch
import tvm
from torch import nn
from tvm import relax
from tvm.relax.frontend.torch import from_exported_program


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.gru = nn.GRU(input_size=3, hidden_size=3)

    def forward(self, x):
        y1 = self.gru(x)
        return y1[0]


torch.set_grad_enabled(False)
model = Model().eval()
model.gru.weight_ih_l0.data = (torch.arange(27) % 7 * 0.5 - 1.0).reshape(9, 3)
model.gru.weight_hh_l0.data = (torch.arange(27) % 7 * 0.5 - 1.0).reshape(9, 3)
model.gru.bias_ih_l0.data = (torch.arange(9) % 7 * 0.5 - 1.0)
model.gru.bias_hh_l0.data = (torch.arange(9) % 7 * 0.5 - 1.0)
x = (torch.arange(9) % 7 * 0.5 - 1.0).reshape(1, 3, 3)
expected = model(x)
print('expected:', expected, flush=True)

program = torch.export.export(model, (x,))
mod = from_exported_program(program)

target = tvm.target.Target('llvm')
with target:
    mod = relax.transform.FoldConstant()(mod)
    mod = relax.transform.DataflowUseInplaceCalls()(mod)
executable = tvm.compile(mod, target, relax_pipeline=relax.get_pipeline('default'))

main = relax.VirtualMachine(executable, tvm.cpu())['main']
result = main(tvm.runtime.tensor(x.numpy()))
main(tvm.runtime.tensor(torch.tensor([-0.375, -0.75, -0.375, 0.0, 0.375, 0.75, 1.125, 1.5, -0.75]).reshape(1, 3, 3).numpy()))
result = main(tvm.runtime.tensor(x.numpy()))
actual = torch.tensor(result[0].numpy())
print('actual:', actual)
torch.testing.assert_close(actual, expected, rtol=0.001, atol=0.001, equal_nan=True)
