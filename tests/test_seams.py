"""A target and a dialect from outside the package, each in one folder, go the whole way."""

import contextlib
import io
from collections import Counter
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from torch import nn

import mutfuzz
from mutfuzz import api
from mutfuzz.backends import registry
from mutfuzz.backends.choice import Choice
from mutfuzz.campaign.run import run_campaign
from mutfuzz.campaign.settings import load_settings
from mutfuzz.corpus.replay import Environment
from mutfuzz.inputs import crashfile
from mutfuzz.inputs.load import load
from mutfuzz.inputs.source import ModelSource
from mutfuzz.model.config import Config
from mutfuzz.model.graph import Model, Node, Ref
from mutfuzz.model.verdict import Device
from mutfuzz.mutate.mutant import Mutator
from mutfuzz.runner.sandbox import Sandbox
from mutfuzz.support.errors import MutfuzzError
from tests.helpers import write_issue
from tests.simulated import SimulatedPool

TOYS = {"MUTFUZZ_TARGETS": "tests.toy_target", "MUTFUZZ_DIALECTS": "tests.toy_dialect"}
X = torch.linspace(-2, 2, 6).reshape(2, 3)


@pytest.fixture(autouse=True)
def toys(monkeypatch):
    for variable, package in TOYS.items():
        monkeypatch.setenv(variable, package)


@pytest.fixture(scope="module")
def started():
    with Sandbox(("fx", "onnx"), env=TOYS) as sandbox:
        yield sandbox


@pytest.fixture
def warm(started, monkeypatch):
    monkeypatch.setattr(api, "Sandbox", lambda *args, **kwargs: contextlib.nullcontext(started))


@pytest.fixture(scope="module")
def environment():
    with Environment() as shared:
        yield shared


def tape(folder, words):
    path = folder / f"{words.replace(' ', '_')}.tape"
    path.write_text(words)
    return path


def test_check_runs_a_model_on_a_new_targets_device(warm):
    def results(layer, **options):
        return [(r.verdict, r.device) for r in mutfuzz.check((layer, X), route="fx", opt=0, **options).results]

    assert results(nn.ReLU(), target="toy") == [("pass", "emulated")]
    assert results(nn.Tanh(), target=["cpu", "toy"]) == [("pass", "cpu"), ("wrong-result", "emulated")]
    assert results(nn.Tanh(), target="toy", device="none") == [("not-run", "none")]
    with pytest.raises(MutfuzzError, match="--device gpu: nobody has built the toy"):
        results(nn.ReLU(), target="toy", device="gpu")


def test_a_new_targets_defect_gets_a_finding_whose_script_fails(warm, environment, tmp_path):
    model = nn.Sequential(nn.ReLU(), nn.Tanh(), nn.Flatten()), X
    (finding,) = mutfuzz.minimize(model, corpus=tmp_path, route="fx", opt=0, target="toy").findings
    assert (finding.ops, finding.target, finding.device) == (["Tanh"], "toy", "emulated")
    assert "for the toy" in finding.title
    assert "This was shown by a software device." in write_issue(finding).body
    replayed = environment.replay(finding)
    assert (replayed.change, replayed.device) == ("still fails", "emulated")


def test_a_campaign_runs_tests_on_a_new_target(tmp_path):
    seed = tmp_path / "seed.py"
    seed.write_text("import torch\ndef build():\n    return torch.nn.Linear(3, 3), torch.ones(2, 3)\n")
    places = {"corpus": tmp_path / "corpus", "workdir": tmp_path / "work"}
    result = mutfuzz.fuzz(model=str(seed), target="toy", route="fx", opt=0, tests=4, jobs=1, seed=0, **places)
    assert result.devices == {"emulated": result.tests}
    assert result.verdicts["pass"] > 0


class Machine(SimulatedPool):
    """It has a software device for every target, and each test takes a second."""

    def __init__(self):
        super().__init__()
        self.targets = Counter()

    def tested(self, plan, config):
        self.targets[registry.target_of(config).name] += 1
        return replace(super().tested(plan, config), seconds=1.0)

    def result(self, task):
        return replace(super().result(task), devices={"cuda": Device.EMULATED, "toy": Device.EMULATED})


@pytest.mark.parametrize(
    ("named", "shares"), [([], {"cpu": 0.6, "cuda": 0.2, "toy": 0.2}), (["cuda", "toy"], {"cuda": 0.5, "toy": 0.5})]
)
def test_a_campaign_gives_each_target_its_share(tmp_path, named, shares):
    (tmp_path / "run.yaml").write_text("whole-share: 0\nguided: false\n")
    flags = {"tests": 3000, "seed": 0, "target": named, "corpus": tmp_path / "c", "workdir": tmp_path / "w"}
    machine = Machine()
    run_campaign(load_settings(tmp_path / "run.yaml", flags), make_pool=lambda *_: machine)
    total = machine.targets.total()
    assert {name: count / total for name, count in machine.targets.items()} == pytest.approx(shares, abs=0.04)


def test_check_takes_a_file_of_a_new_dialect(warm, tmp_path):
    def results(words, **options):
        return {(r.route, r.verdict) for r in mutfuzz.check(tape(tmp_path, words), opt=0, **options).results}

    assert results("negate rectify", dynamic=True) == {("onnx", "pass")}
    assert results("negate halve") == {("onnx", "wrong-result")}
    assert results("negate", route="fx") == {("fx", "unsupported")}
    with pytest.raises(MutfuzzError, match="unknown word 'halv'"):
        results("halv")


def test_a_new_dialects_failure_gets_a_finding_whose_script_fails(warm, environment, tmp_path):
    path = tape(tmp_path, "negate rectify halve negate")
    (finding,) = mutfuzz.minimize(path, corpus=tmp_path / "corpus", opt=0).findings
    assert (finding.verdict, finding.graph) == ("wrong-result", ["halve"])
    assert environment.replay(finding).change == "still fails"
    assert crashfile.loads(Path(finding.path, "minimal.pt").read_bytes()).model.dialect == "tape"


def test_a_seed_of_a_dialect_without_mutations_is_refused(tmp_path):
    model = load(ModelSource(str(tape(tmp_path, "negate")))).graph
    with pytest.raises(MutfuzzError, match="the tape dialect has no mutations"):
        Mutator({}, {"seed": model}).seed("seed")


def test_a_stored_name_gets_nothing_imported(tmp_path, monkeypatch):
    stored = crashfile.dumps(crashfile.Crash(load(ModelSource(str(tape(tmp_path, "negate")))).graph))
    for variable in TOYS:
        monkeypatch.delenv(variable)
    with pytest.raises(MutfuzzError, match=r"unknown dialect 'tape'.*set MUTFUZZ_DIALECTS"):
        crashfile.loads(stored)
    for name in ("toy", "tests.toy_target"):
        with pytest.raises(MutfuzzError, match=r"unknown target.*set MUTFUZZ_TARGETS"):
            registry.target_of(Config(target=name))


@pytest.mark.parametrize(("op", "opsets", "dialect"), [("torch.neg", {}, "torch"), ("onnx.Neg", {"": 18}, "onnx")])
def test_a_file_that_names_no_dialect_has_it_inferred(op, opsets, dialect):
    model = Model({"x": X}, (Node("y", op, (Ref("x"),)),), ("y",), opsets=opsets, dialect=dialect)
    document = torch.load(io.BytesIO(crashfile.dumps(crashfile.Crash(model))))
    del document["dialect"]
    assert crashfile.from_document(document).model.dialect == dialect


@pytest.mark.parametrize(
    ("variable", "package", "message"),
    [
        ("MUTFUZZ_TARGETS", "no_such_target", "No module named 'no_such_target'"),
        ("MUTFUZZ_TARGETS", "mutfuzz.backends", "must set TARGET to a TvmTarget"),
        ("MUTFUZZ_TARGETS", "mutfuzz.backends.tvm.targets.cpu", "a `name` that no other has"),
        ("MUTFUZZ_BACKEND", "tests.faulty_backend.space", "must be a package"),
    ],
)
def test_a_variable_that_names_something_else_is_an_error(monkeypatch, variable, package, message):
    monkeypatch.setenv(variable, package)
    with pytest.raises(MutfuzzError, match=f"{variable}={package}: .*{message}"):
        Choice.of(target="cpu")
