"""Models that are written in TVMScript: reading them, interpreting them, and reducing them."""

import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
import tvm
import tvm_ffi
from torch import nn

import mutfuzz
from mutfuzz.backends import choice
from mutfuzz.corpus.store import Corpus
from mutfuzz.dialects.any import adopt, evaluate, subject_of
from mutfuzz.dialects.sizes import capped
from mutfuzz.dialects.tvmscript import parsing
from mutfuzz.inputs import crashfile
from mutfuzz.inputs.load import load
from mutfuzz.inputs.source import ModelSource
from mutfuzz.model.config import Config
from mutfuzz.model.finding import SECOND_SCRIPT
from mutfuzz.support.errors import MutfuzzError, Rejected
from tests.helpers import graph, real_defect, reduce

EPILOGUE = Path(__file__).parent / "users" / "script_subtracted_epilogue.py"
SHIPPED = Path(__file__).parents[1] / "corpus"
# As TVM prints it, with its imports commented out.
PASTED = """\
# from tvm.script import ir as I
# from tvm.script import relax as R

@I.ir_module
class Module:
    @T.prim_func(private=True, s_tir=True)
    def twice(a: T.handle, b: T.handle):
        n = T.int64()
        A, B = T.match_buffer(a, (n, T.int64(4))), T.match_buffer(b, (n, T.int64(4)))
        for i, j in T.grid(n, T.int64(4)):
            with T.sblock("twice"):
                vi, vj = T.axis.remap("SS", [i, j])
                B[vi, vj] = A[vi, vj] * T.float32(2)

    @R.function
    def forward(x: R.Tensor(("n", 4), "float32"), w: R.Tensor((4, 4), "float32")):
        n = T.int64()
        with R.dataflow():
            product = R.matmul(x, w)
            doubled = R.call_tir(Module.twice, (product,), out_ty=R.Tensor((n, 4), "float32"))
            halves = R.split(R.nn.softmax(doubled, axis=1), 2, axis=1)
            flat = R.reshape(halves[1], (n * 2,))
            R.output(flat, doubled)
        return flat, doubled
"""
INTEGERS = """\
@T.prim_func(s_tir=True)
def histogram(X: T.Buffer((24,), "int8"), shift: T.int32, Top: T.Buffer((6,), "int32"), Sum: T.Buffer((4,), "int32")):
    for i, k in T.grid(6, 4):
        with T.sblock("top"):
            vi, vk = T.axis.remap("SR", [i, k])
            with T.init():
                Top[vi] = -128
            Top[vi] = T.max(Top[vi], T.truncdiv(T.Cast("int32", X[vi * 4 + vk]) - shift, 3))
    for i in range(24):
        Sum[i % 4] = Sum[i % 4] + T.Cast("int32", X[i]) // 2
"""
MATMUL = """\
@T.prim_func(s_tir=True)
def matmul(A: T.Buffer(({n}, {n})), B: T.Buffer(({n}, {n})), Out: T.Buffer(({n}, {n}))):
    SecretSum = T.sblock_alloc_buffer(({n}, {n}))
    Unrelated = T.sblock_alloc_buffer(({n}, {n}))
    for i, j in T.grid({n}, {n}):
        with T.sblock("secret_scale"):
            vi, vj = T.axis.remap("SS", [i, j])
            Unrelated[vi, vj] = A[vi, vj] * T.float32(0.123456)
    for i, j, k in T.grid({n}, {n}, {n}):
        with T.sblock("secret_product"):
            vi, vj, vk = T.axis.remap("SSR", [i, j, k])
            with T.init():
                SecretSum[vi, vj] = T.float32(0)
            SecretSum[vi, vj] = SecretSum[vi, vj] + Unrelated[vi, vk] * B[vk, vj]
    for i, j in T.grid({n}, {n}):
        with T.sblock("secret_rest"):
            vi, vj = T.axis.remap("SS", [i, j])
            Out[vi, vj] = {rest}


def tiled(sch):
    i, j, k = sch.get_loops(sch.get_sblock("secret_product", func_name="matmul"))
    outer, inner = sch.split(k, [None, 4])
    sch.reorder(outer, j, inner)
    sch.transform_layout("secret_scale", ("write", 0), lambda a, b: (b // 2, a, b % 2))
    sch.cache_read("secret_product", 1, "global")


def fused(sch):
    sch.unroll(sch.get_loops("secret_scale")[1])
    sch.cache_read("secret_product", 1, "global")
    sch.fuse_reduction_epilogue("secret_product", "secret_rest")


def refused(sch):
    sch.compute_inline("secret_product")


def transposed(sch):
    sch.transform_layout("secret_rest", ("write", 0), lambda a, b: (b, a))


def bound(sch):
    sch.bind(sch.get_loops("secret_scale")[0], "threadIdx.x")
"""


def written(folder, text, name="model.py"):
    (folder / name).write_text(text, encoding="utf-8")
    return str(folder / name)


def matmul(folder, n=8, rest="T.float32(3) - SecretSum[vi, vj]"):
    return written(folder, MATMUL.format(n=n, rest=rest))


def opened(path):
    return load(ModelSource(path))


@pytest.mark.parametrize("text", [PASTED, INTEGERS], ids=["relax", "kernel"])
def test_the_interpreters_agree_with_tvm_and_survive_being_stored(tmp_path, text):
    subject = opened(written(tmp_path, text))
    stored = subject_of(crashfile.loads(crashfile.dumps(crashfile.Crash(subject.graph))).model)
    program = stored.original(stored.axes)
    compiled = parsing.compiled_plainly(program.mod, program.signature)([x.numpy() for x in stored.inputs])
    assert len(compiled) == 2
    torch.testing.assert_close(subject.run(subject.inputs), [torch.tensor(y) for y in compiled])
    assert not subject.is_its_own_reference


def test_a_kernel_is_printed_as_it_was_read():
    subject = opened(str(EPILOGUE))
    assert tvm_ffi.structural_equal(subject_of(subject.graph).original(None).mod, subject.net)


def test_a_buffer_that_is_accumulated_into_is_an_input_too(tmp_path):
    assert opened(written(tmp_path, INTEGERS)).input_names == ["X", "shift", "Sum"]


@pytest.mark.parametrize("encode", [str.encode, lambda text: text.replace("\n", "\r\n").encode("utf-8-sig")])
def test_a_pasted_module_and_its_json_are_the_same_model(tmp_path, encode):
    (tmp_path / "model.py").write_bytes(encode(PASTED))
    pasted = opened(str(tmp_path / "model.py"))
    (tmp_path / "model.json").write_bytes(encode(tvm.ir.save_json(pasted.net) + "\n"))
    saved = opened(str(tmp_path / "model.json"))
    torch.testing.assert_close(saved.run(saved.inputs), pasted.run(pasted.inputs))
    assert saved.axes == [{0: "n"}, {}]


def test_build_may_define_the_module_and_give_some_inputs(tmp_path):
    body = "".join(f"    {line}\n" for line in PASTED.splitlines())
    subject = opened(
        written(tmp_path, f"import numpy\ndef build():\n{body}    return Module, {{'x': numpy.ones((9, 4))}}")
    )
    assert [tuple(x.shape) for x in subject.inputs] == [(9, 4), (4, 4)]
    assert subject.inputs[0].equal(torch.ones(9, 4))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (PASTED.replace("R.matmul(x, w)", "R.matmul(x, v)"), r"model.py: line 19: .*\bv\b"),
        (PASTED.replace("R.matmul(x, w)", 'R.matmul(x, metadata["c"][0])'), "model.py.*show_meta=True"),
        (INTEGERS.replace("(s_tir=True)", "").replace("sblock", "block"), "model.py.*an older TVM"),
        (INTEGERS + INTEGERS.replace("histogram", "other"), "defines histogram and other; say which"),
        (INTEGERS + "def build():\n    return histogram, {'Y': 1}", "unknown input 'Y'"),
        (INTEGERS + "def build():\n    return histogram, {'X': [1, 2]}", r"X has the shape \(2,\)"),
    ],
)
def test_a_bad_file_is_named_with_the_cause(tmp_path, text, cause):
    with pytest.raises(MutfuzzError, match=cause):
        opened(written(tmp_path, text))


def test_json_that_is_no_module_is_named(tmp_path):
    with pytest.raises(MutfuzzError, match=r"model\.json: TVM .* cannot read"):
        opened(written(tmp_path, '{"nodes": 1}', "model.json"))


@pytest.mark.parametrize(
    ("old", "new"), [('"name":"slot0"', '"name":"x);import os#"'), ('"operation":"Add"', '"operation":"call_extern"')]
)
def test_a_stored_kernel_holds_no_code(old, new):
    model = opened(str(EPILOGUE)).graph
    first = model.nodes[0]
    assert old in first.kwargs["_loops"]
    hostile = replace(first, kwargs={"_loops": first.kwargs["_loops"].replace(old, new)})
    with pytest.raises(ValueError, match="validation error"):
        crashfile.loads(crashfile.dumps(crashfile.Crash(replace(model, nodes=(hostile, *model.nodes[1:])))))


def test_sizes_shrink_with_the_inputs_unless_that_leaves_a_buffer(tmp_path):
    small = capped(opened(matmul(tmp_path, 16)).graph, 3)
    assert evaluate(small)["Out"].shape == (3, 3)
    with pytest.raises(Rejected, match="it reads X"):
        evaluate(capped(opened(written(tmp_path, INTEGERS)).graph, 8))


def test_check_names_its_reference(warm, tmp_path):
    checked = mutfuzz.check(written(tmp_path, PASTED))
    assert [(r.route, r.opt, r.dynamic, r.verdict) for r in checked.results] == [
        ("tvmscript", opt, True, "pass") for opt in (0, 2, 4)
    ]
    assert checked.reference == "the interpreter of Relax"
    (result,) = mutfuzz.check(written(tmp_path, INTEGERS, "kernel.py")).results
    assert (result.verdict, result.metrics["max_abs"]) == ("pass", 0)


def test_what_is_too_large_to_interpret_is_compared_with_itself_unscheduled(warm, tmp_path):
    path = matmul(tmp_path, 96)
    checked = mutfuzz.check(path, schedule=["default", f"{path}:tiled"])
    assert [result.verdict for result in checked.results] == ["inconclusive", "pass"]
    assert checked.reference == "TVM with no pass or schedule"
    assert "cannot interpret more than 300,000 iterations" in checked.notes[0]


def test_a_kernel_that_reads_outside_its_buffer_is_invalid(warm, tmp_path):
    checked = mutfuzz.check(matmul(tmp_path, rest="SecretSum[vi, vj + 1]"))
    assert checked.status == 2
    assert "it reads SecretSum[0, 8]" in checked.diagnosis.text


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        ("refused", r"refused at model.py, line 36: ScheduleError"),
        ("transposed", "layout of a parameter"),
        ("bound", "name one with --target"),
    ],
)
def test_a_refused_schedule_is_no_finding(warm, tmp_path, function, cause):
    path = matmul(tmp_path)
    checked = mutfuzz.check(path, schedule=f"{path}:{function}")
    assert (checked.status, checked.verdict) == (3, "unsupported")
    assert cause in checked.diagnosis.text
    minimized = mutfuzz.minimize(path, schedule=f"{path}:{function}", corpus=tmp_path / "corpus")
    assert not minimized.findings
    assert any(cause in note for note in minimized.notes)


def test_what_a_primitive_is_documented_to_change_is_no_finding(warm, tmp_path):
    path = matmul(tmp_path, rest="T.max(SecretSum[vi, vj] + B[vi, vj], T.float32(0))")
    checked = mutfuzz.check(path, schedule=f"{path}:fused")
    assert checked.verdict == "unsupported"
    assert "to each partial sum" in checked.diagnosis.text


@real_defect
def test_a_wrong_primitive_is_named_and_minimized(warm, tmp_path):
    checked = mutfuzz.check(EPILOGUE, schedule=f"{EPILOGUE}:schedule", save=tmp_path / "crash.pt")
    assert (checked.status, checked.diagnosis.culprit_primitive) == (1, "fuse_reduction_epilogue")
    with pytest.raises(MutfuzzError, match="run only if you name it"):
        mutfuzz.check(tmp_path / "crash.pt")
    (finding,) = mutfuzz.minimize(EPILOGUE, schedule=f"{EPILOGUE}:schedule", corpus=tmp_path / "corpus").findings
    assert (finding.component, finding.culprit, finding.ops) == (
        "schedule",
        "fuse_reduction_epilogue",
        ["sum", "subtract"],
    )
    assert finding.source.function == "FuseReductionEpilogue"
    assert mutfuzz.check(Path(finding.path, "minimal.pt")).verdict == "wrong-result"


@real_defect
def test_blocks_sizes_primitives_and_names_are_reduced(warm, tmp_path):
    path = matmul(tmp_path, 96)
    (finding,) = mutfuzz.minimize(path, schedule=f"{path}:fused", corpus=tmp_path / "corpus").findings
    script = Path(finding.path, "repro.py").read_text()
    assert (finding.nodes, finding.private, script.count("\nsch.")) == (2, False, 1)
    assert finding.elements <= 32
    assert "torch" not in script
    for file in Path(finding.path).iterdir():
        assert not any(word in file.read_bytes().lower() for word in (b"secret", b"0.1234", b"model.py")), file


def _pytest(path):
    return subprocess.run([sys.executable, str(path)], capture_output=True, text=True, cwd=path.parent)


@real_defect
def test_a_wrong_pass_gets_a_test_in_tvmscript_alone(sandbox, cli, tmp_path):
    entries, model = [], graph(nn.Conv2d(4, 4, 3, padding=1), nn.LayerNorm([4, 7, 7]))
    (finding,), _ = reduce(sandbox, model, choice.quick(Config(passes=("ConvertLayout",))), entries, is_brief=True)
    assert SECOND_SCRIPT in entries[0].files
    Corpus(tmp_path / "corpus").add(entries[0])
    test = tmp_path / cli("export", finding.id, "--format", "tvmscript", "--json").json[0]["path"]
    text = test.read_text()
    assert "torch" not in text and "onnx" not in text and "R.nn.layer_norm" in text
    assert "1 failed" in _pytest(test).stdout
    test.write_text(
        "".join(line for line in text.splitlines(True) if "ConvertLayout(" not in line and "with target" not in line)
    )
    assert "1 passed" in _pytest(test).stdout
    issue = (tmp_path / cli("export", finding.id, "--json").json[0]["path"]).read_text()
    assert issue.index("@I.ir_module\nclass Module:\n    @R.function\n    def main") < issue.index("import torch")


def test_an_importers_finding_has_no_test_in_tvmscript(cli):
    shallow = next(f for f in Corpus(SHIPPED).findings() if f.component == "importer" and f.verdict == "wrong-result")
    run = cli("export", shallow.id, "--format", "tvmscript", "--corpus", SHIPPED, "--json")
    assert run.status == 2
    assert "--format pytest" in json.dumps(run.json)


def test_a_live_module_is_taken(warm):
    kernel = opened(str(EPILOGUE)).net["main"]
    assert adopt((kernel, {"X": np.ones((4, 6), "float32")}), "model").run([torch.ones(4, 6)])[0].tolist() == [-3] * 4
    assert mutfuzz.check(kernel).verdict == "pass"
