"""What a finding tells a maintainer: the place, the diff, the title and the workaround."""

import linecache
import shlex
import shutil

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import mutfuzz
from mutfuzz.backends.choice import quick
from mutfuzz.backends.tvm import ABOUT
from mutfuzz.backends.tvm.sources import frames
from mutfuzz.corpus.store import Corpus
from mutfuzz.corpus.upgrade import upgrade
from mutfuzz.dialects.torch.capture import capture
from mutfuzz.model.config import Config
from mutfuzz.model.verdict import Outcome, Verdict
from mutfuzz.support import builds
from mutfuzz.support.raised import Frame
from mutfuzz.triage.explain.cause import unexplained
from mutfuzz.triage.explain.details import details
from mutfuzz.triage.explain.trigger.measure import Trigger
from mutfuzz.triage.record.title import _wrong_values
from mutfuzz.triage.reduce.problem import Prober, Problem
from tests.helpers import CASES, FIXTURES, Lambda, graph, real_defect, reduce

HASWELL = '{"kind": "llvm", "mcpu": "haswell"}'


def only(sandbox, model, config):
    (finding,), _ = reduce(sandbox, model, quick(config), is_brief=True)
    return finding


@real_defect
@pytest.mark.parametrize(
    ("layer", "route", "function", "code", "title"),
    [
        (
            lambda x: torch.rsub(x, x.sin(), alpha=2),
            "export",
            "_binary_op",
            "call_binary_op",
            "values when `alpha` is given",
        ),
        (nn.LayerNorm(7, bias=False), "fx", "_layer_norm_module", "module.bias", "when `bias` is False"),
        (
            lambda x: F.avg_pool2d(x, 1, divisor_override=3),
            "onnx",
            "_avg_pool",
            "def symbolic_fn",
            "when `divisor_override` is given",
        ),
    ],
    ids=["decomposed", "raised", "exporter"],
)
def test_the_source_is_the_line_that_it_quotes(sandbox, layer, route, function, code, title):
    finding = only(sandbox, graph(layer), Config(route))
    package = builds.folder_of("torch" if finding.component == "exporter" else "tvm")
    assert linecache.getline(str(package / finding.source.file), finding.source.line).strip() == finding.code
    assert finding.culprit == finding.source.function == function
    assert (code in finding.code, title in finding.title, "passes" in finding.title) == (True, True, False)
    assert bool(finding.workaround) == (finding.component == "importer")  # no route takes `divisor_override`
    assert str(package) not in finding.model_dump_json()


@real_defect
def test_a_pass_has_a_diff_and_can_be_left_out(sandbox):
    class Chain(nn.Module):
        def forward(self, a, b, c):
            return a @ b @ c

    model = capture(Chain(), (torch.randn(3, 3, 3), torch.randn(3, 3, 3), torch.randn(3)))
    finding = only(sandbox, model, Config("fx", passes=("AdjustMatmulOrder",)))
    assert finding.source.file == "src/relax/transform/adjust_matmul_order.cc"
    changed = [line[0] for line in finding.diff.splitlines() if "R.matmul" in line]
    assert {"-", "+"} <= set(changed)
    assert finding.workaround == "Leave out `relax.transform.AdjustMatmulOrder`"


@real_defect
def test_another_spelling_is_a_workaround_only_if_it_computes_the_same(sandbox):
    def offered(function):
        model, config, prober = graph(function), Config("fx"), Prober(sandbox)
        problem = Problem(prober, model, config, prober.test(model, config))
        assert problem.outcome.verdict.is_finding
        return details(problem, unexplained(problem), Trigger()).workaround

    by_position = "Write `F.conv2d(x, x, None, [1, 1], 1)` for `F.conv2d(x, x, padding=1)`"
    assert offered(lambda x: F.conv2d(x, x, padding=1)) == by_position
    assert offered(lambda x: torch.add(x, x, alpha=2)).startswith("Export with `torch.onnx")  # `x + x` would pass


@real_defect
def test_check_prints_a_workaround_that_passes(warm, cli):
    flags = [CASES / "selu_scale.py", "--route", "export", "--opt", 0]
    (line,) = (line for line in cli("check", *flags).out.splitlines() if line.startswith("Workaround"))
    assert cli("check", flags[0], "--opt", 0, *shlex.split(line.split("`")[1])).status == 0
    assert mutfuzz.check((Lambda(torch.tanh), torch.ones(2)), route="fx", opt=0).diagnosis.workaround is None


@real_defect
def test_findings_stored_earlier_get_the_new_fields(sandbox, tmp_path):
    corpus = Corpus(shutil.copytree(FIXTURES / "v2" / "corpus", tmp_path / "v2"))
    (old,) = corpus.findings()
    assert old.workaround == "Use `--route export`"
    corpus.update(old.id, status="fixed")
    list(upgrade(corpus, sandbox))
    new = corpus.get(old.id)
    assert (old.source, new.source.function, new.culprit, new.status) == (None, "_linear", "_linear", "fixed")
    assert new.title == "fx importer: `linear` gives wrong values when `bias` is passed by keyword"


@pytest.mark.parametrize(
    ("metrics", "words"),
    [
        ({"mismatches": 3}, "gives wrong values"),
        ({"mismatches": 3, "nan_disagreements": 2}, "gives NaN"),
        ({"mismatches": 0, "nan_disagreements": 2}, "loses NaN"),
        ({"mismatches": 1, "inf_disagreements": 1}, "gives infinity"),
    ],
)
def test_a_title_says_what_is_not_finite(metrics, words):
    assert _wrong_values(Outcome(Verdict.WRONG_RESULT, metrics=metrics)) == words


def test_a_title_names_the_processor():
    assert ABOUT.describe(Config(target=HASWELL)) == ["on haswell"]


def test_a_cpp_frame_loses_its_machine_and_its_signature():
    signature = "llvm::Value* tvm::codegen::CodeGenLLVM::CreateAdd(tvm::ffi::Array<tvm::Type>, llvm::Value*)"
    stack = [
        Frame("/home/alice/tvm/src/target/llvm/../llvm/codegen_llvm.cc", signature, 12),
        Frame("/home/alice/tvm/3rdparty/tvm-ffi/include/tvm/ffi/any.h", "T tvm::ffi::Any::cast()", 3),
    ]
    assert str(frames.native(stack).source) == "src/target/llvm/codegen_llvm.cc:12, in CodeGenLLVM::CreateAdd"
