import io
import sys

import onnx
import torch
import tvm
from torch import nn
from tvm import relax
from tvm.relax.frontend.onnx import from_onnx


class Model(nn.Module):
    def forward(self, x):
        return x.roll((2, 2), (1, 0))


torch.set_grad_enabled(False)
model = Model().eval()
x = (torch.arange(32) % 7 * 0.25 + 0.5).reshape(1, 4, 8)
expected = model(x)
print('expected:', expected, flush=True)

file = io.BytesIO()
torch.onnx.export(model, (x,), file, dynamo=False, opset_version=18)
proto = onnx.load_from_string(file.getvalue())
mod = from_onnx(proto)

arch = 'sm_' + tvm.cuda().compute_version.replace('.', '') if tvm.cuda().exist else 'sm_90'
target = tvm.target.Target({'kind': 'cuda', 'arch': arch}, host='llvm')
executable = tvm.compile(mod, target)
if not tvm.cuda().exist:
    print('this needs a GPU')
    sys.exit(77)

result = relax.VirtualMachine(executable, tvm.cuda())['main'](tvm.runtime.tensor(x.numpy(), tvm.cuda()))
actual = torch.tensor(result.numpy())
print('actual:', actual)
torch.testing.assert_close(actual, expected, rtol=0.001, atol=0.001, equal_nan=True)
