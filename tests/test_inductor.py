"""`torch.compile` as the compiler under test."""

import os
import time
from pathlib import Path

import pytest
import torch
from torch import nn
from torch._inductor.utils import fresh_cache

import mutfuzz
from mutfuzz.backends.inductor import compiler
from mutfuzz.backends.monitor import Monitor
from mutfuzz.corpus.store import Corpus
from mutfuzz.model.config import Config
from mutfuzz.model.verdict import Symptom, Verdict
from mutfuzz.runner.remote import jobs
from mutfuzz.runner.sandbox import Limits, Sandbox
from mutfuzz.runner.trial import trial_of
from mutfuzz.support.errors import MutfuzzError
from tests import effects
from tests.helpers import Lambda, graph, reduce

DEFAULT = Config("module", 2, backend="inductor")
of_this_release = pytest.mark.skipif(not torch.__version__.startswith("2.14."), reason="uses defects of PyTorch 2.14")


@pytest.fixture(scope="module")
def sandbox():
    with Sandbox(["module"], Limits(seconds=120), backends=["inductor"]) as shared:
        yield shared


@pytest.mark.parametrize("options", [{"opt": 0}, {"opt": 1}, {}, {"opt": 3}, {"dynamic": True}])
def test_a_block_passes_at_every_level(sandbox, options):
    model = graph(nn.Conv2d(4, 4, 3), nn.BatchNorm2d(4), nn.ReLU())
    assert sandbox.test(model, DEFAULT.but(**options)).verdict == Verdict.PASS


def test_a_model_is_compiled_anew_however_often_its_like_has_been(sandbox):
    """Dynamo gives a function up to eager mode after eight versions."""
    for size in range(2, 14):
        assert sandbox.test(graph(nn.Tanh(), shape=(size,)), DEFAULT.but(opt=1)).verdict == Verdict.PASS


def test_a_graph_break_is_no_pass(warm):
    def talks(x):
        print("eagerly")
        return x.tanh()

    (result,) = mutfuzz.check((Lambda(talks), torch.randn(3)), backend="inductor", opt=2).results
    assert (result.route, result.verdict) == ("module", Verdict.UNSUPPORTED)


def test_compiling_that_is_turned_off_is_no_pass():
    with Sandbox((), env={"TORCHDYNAMO_DISABLE": "1"}, backends=["inductor"]) as disabled:
        outcome = disabled.test(graph(nn.Tanh()), DEFAULT)
    assert (outcome.verdict, "eagerly" in outcome.message) == (Verdict.UNSUPPORTED, True)


def test_a_missing_compiler_is_named():
    with (
        Sandbox((), env={"CXX": "no-such-compiler"}, backends=["inductor"]) as bare,
        pytest.raises(MutfuzzError, match=r"needs a C\+\+ compiler"),
    ):
        bare.test(graph(nn.Tanh()), DEFAULT)


def test_old_kernels_are_deleted(tmp_path, monkeypatch):
    monkeypatch.setattr(compiler, "CACHE", tmp_path)
    old, new = tmp_path / "old.so", tmp_path / "new.so"
    for path, age in ((old, 7200), (new, 60)):
        path.touch()
        os.utime(path, (time.time() - age,) * 2)
    compiler._prune_cache()
    assert (old.exists(), new.exists()) == (False, True)


@of_this_release
def test_a_crash_goes_the_whole_way(sandbox, cli, tmp_path):
    model = graph(nn.Tanh(), lambda x: x.permute(0, 1, 3, 2).copysign(torch.full((1, 1, 1), -1.0)), nn.Flatten())
    entries = []
    (finding,), _ = reduce(sandbox, model, DEFAULT.but(opt=1), entries, is_brief=True)
    assert (finding.verdict, "AOTAutograd" in finding.title, "Tanh" in finding.ops) == (Verdict.CRASH, True, False)
    Corpus(tmp_path / "corpus").add(entries[0])
    assert cli("export", finding.id, "--out", "out").status == 0  # which replays it first
    issue = (tmp_path / "out" / "issue.md").read_text()
    assert ("topic: fuzzer" in issue, "torch.compile(model" in issue, "import tvm" in issue) == (True, True, False)


def verdicts_here(configs, settings):
    """In this process, which lacks the sandbox's settings of the caches."""
    model = graph(nn.Tanh(), nn.ReLU())
    with fresh_cache(), torch._inductor.config.patch(compile_threads=1, **settings):
        return [trial_of(model, config).test(config, Monitor()).verdict for config in configs]


def test_wrong_machine_code_is_caught():
    """Inductor has a switch for its own tests that makes `relu` add 1."""
    verdicts = verdicts_here([DEFAULT, DEFAULT.but(opt=1)], {"cpp.inject_relu_bug_TESTING_ONLY": "accuracy"})
    assert verdicts == [Verdict.WRONG_RESULT, Verdict.PASS]


def test_a_graph_from_the_cache_is_no_pass():
    assert verdicts_here([DEFAULT, DEFAULT], {"fx_graph_cache": True}) == [Verdict.PASS, Verdict.UNSUPPORTED]


@pytest.mark.parametrize("make", [effects.cached, effects.streaming, effects.counting])
def test_a_model_with_effects_passes_where_they_are_kept(warm, make):
    checked = mutfuzz.check(make(), backend="inductor", opt=1)
    assert checked.verdict == Verdict.PASS


@of_this_release
@pytest.mark.parametrize(
    ("pair", "opt", "symptom"),
    [
        (effects.backup(), 2, Symptom.WRITE),
        (effects.overlapping(), 1, Symptom.VALUES),
        (effects.stale_scale(), 2, Symptom.GRADIENT),
        (effects.of(lambda x: x / round(x.shape[0], -1), torch.ones(17, 3)), 0, Symptom.VALUES),
    ],
    ids=["write", "overlap", "gradient", "size"],
)
def test_a_wrong_effect_goes_the_whole_way(warm, sandbox, tmp_path, pair, opt, symptom):
    (finding,) = mutfuzz.minimize(pair, backend="inductor", opt=opt, corpus=tmp_path).findings
    assert (finding.verdict, finding.symptom, finding.private) == (Verdict.WRONG_RESULT, symptom, False)
    assert sandbox.call(jobs.script, Path(finding.path, "repro.py").read_text())[1].kind == "AssertionError"
