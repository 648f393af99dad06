import sys

import torch
import tvm
from torch import nn
from tvm import relax
from tvm.relax.frontend.torch import from_exported_program


class Model(nn.Module):
    def forward(self, x):
        return x.median()


torch.set_grad_enabled(False)
torch.manual_seed(0)
model = Model().eval()
x = torch.rand(1, 7, 2, 2)
expected = model(x)
print('expected:', expected, flush=True)

program = torch.export.export(model, (x,))
mod = from_exported_program(program)

arch = 'sm_' + tvm.cuda().compute_version.replace('.', '') if tvm.cuda().exist else 'sm_90'
target = tvm.target.Target({'kind': 'cuda', 'arch': arch}, host='llvm')
executable = tvm.compile(mod, target)
if not tvm.cuda().exist:
    for kernels in executable.mod.imports[0].imports:
        with target:
            tvm.get_global_func('tvm_callback_cuda_compile')(kernels.inspect_source())
    print('compiled; there is no GPU to run it on')
    sys.exit(0)

result = relax.VirtualMachine(executable, tvm.cuda())['main'](tvm.runtime.tensor(x.numpy(), tvm.cuda()))
actual = torch.tensor(result[0].numpy())
print('actual:', actual)
torch.testing.assert_close(actual, expected, rtol=0.001, atol=0.001, equal_nan=True)
