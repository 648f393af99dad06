"""The interpreter of Relax operators that blame relies on, and what blame says where it lacks one."""

import numpy as np
import onnx
import pytest
import torch
import tvm
from tvm import relax

from benchmarks.slips.edits import plant
from mutfuzz.backends.choice import quick
from mutfuzz.backends.tvm.interpreter import Interpreter
from mutfuzz.dialects.any import adopt
from mutfuzz.model.config import Config
from mutfuzz.runner.sandbox import Sandbox
from tests.helpers import real_defect, reduce

POSITIONS = relax.const([[2, 1], [0, 3]], "int64")
UPDATES = relax.const([50.0, 70.0], "float32")
CALLS = {
    "gather_nd": lambda x: relax.op.gather_nd(x, POSITIONS),
    "scatter_nd": lambda x: relax.op.scatter_nd(x, POSITIONS, UPDATES),
    "scatter_nd that adds": lambda x: relax.op.scatter_nd(x, POSITIONS, UPDATES, "add"),
    "one_hot": lambda _: relax.op.one_hot(POSITIONS, relax.prim_value(5.0), relax.prim_value(-1.0), 4, 1),
    "eye": lambda _: relax.op.eye(3, 4, 1),
    "eye_like": lambda x: relax.op.eye_like(x, -1),
    "meshgrid": lambda x: relax.op.meshgrid([relax.op.sum(x, 0), UPDATES], "xy"),
}


@pytest.mark.parametrize("name", CALLS)
def test_the_interpreter_agrees_with_tvms_kernel(name):
    builder, parameter = relax.BlockBuilder(), relax.Var("x", relax.TensorType((3, 4), "float32"))
    with builder.function("main", [parameter]):
        builder.emit_func_output(builder.emit(CALLS[name](parameter)))
    mod, x = builder.get(), torch.arange(12.0).reshape(3, 4)
    result = relax.VirtualMachine(tvm.compile(mod, "llvm"), tvm.cpu())["main"](tvm.runtime.tensor(x.numpy()))
    compiled = [result] if hasattr(result, "numpy") else list(result)
    torch.testing.assert_close(Interpreter(mod["main"], [x]).run(), [torch.tensor(y.numpy()) for y in compiled])


@real_defect
def test_a_wrong_kernel_that_it_cannot_interpret_is_not_blamed_on_the_importer(tmp_path):
    plant([], tmp_path)
    legalizers, call = tmp_path / "tvm/relax/transform/legalize_ops/manipulate.py", "topi.gather_nd(data, indices, "
    legalizers.write_text(legalizers.read_text().replace(call, f"(2 if batch_dims else 1) * {call}"))
    text = """<ir_version: 8, opset_import: ["" : 18]>
    g (float[2,3] x) => (float[2] y) <int64[2,1] i = {2,0}> { y = GatherND<batch_dims = 1>(x, i) }"""
    model = adopt((onnx.parser.parse_model(text), {"x": np.arange(1, 7, dtype=np.float32).reshape(2, 3)}), "model")
    with Sandbox(["onnx"], env={"PYTHONPATH": str(tmp_path)}) as sandbox:
        (finding,), _ = reduce(sandbox, model.graph, quick(Config("onnx")), is_brief=True)
    assert (finding.component, finding.culprit) == ("operator", "relax.gather_nd")
    assert "cannot interpret relax.gather_nd" in finding.reason
