import io

import onnx
import torch
import tvm
from torch import nn
from tvm import relax
from tvm.relax.frontend.onnx import from_onnx


class Model(nn.Module):
    def forward(self, x, x2, x3):
        y1 = torch.index_select(x, 0, x2)
        return torch.matmul(x3, y1)


torch.set_grad_enabled(False)
model = Model().eval()
x = torch.tensor([0, 1, -1], dtype=torch.int64)
x2 = torch.tensor([0, 0, 2], dtype=torch.int64)
x3 = torch.tensor([0, 1, 0, 1, -1, 0, 0, 0, 0], dtype=torch.int64).reshape(3, 3)
expected = model(x, x2, x3)
print('expected:', expected, flush=True)

file = io.BytesIO()
torch.onnx.export(model, (x, x2, x3), file, dynamo=False, opset_version=18)
proto = onnx.load_from_string(file.getvalue())
mod = from_onnx(proto)

target = tvm.target.Target('llvm')
with target:
    mod = relax.transform.ReorderTakeAfterMatmul()(mod)
executable = tvm.compile(mod, target, relax_pipeline=relax.get_pipeline('default'))

result = relax.VirtualMachine(executable, tvm.cpu())['main'](tvm.runtime.tensor(x.numpy()), tvm.runtime.tensor(x2.numpy()), tvm.runtime.tensor(x3.numpy()))
actual = torch.tensor(result.numpy())
print('actual:', actual)
torch.testing.assert_close(actual, expected, rtol=0, atol=0)
