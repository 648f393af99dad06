"""Nothing of a user's model reaches git, an issue or a report."""

import contextlib
import json
import math
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from onnx import TensorProto, helper
from PIL import Image

import mutfuzz
from mutfuzz.campaign.run import run_campaign
from mutfuzz.campaign.settings import Settings
from mutfuzz.corpus import replay
from mutfuzz.corpus.store import Corpus
from mutfuzz.dialects.any import adopt, dialect_of, evaluate
from mutfuzz.inputs import crashfile
from mutfuzz.model.config import Config
from mutfuzz.model.edit import plain_names
from mutfuzz.model.verdict import Outcome, Verdict
from mutfuzz.runner.sandbox import OutOfTime
from mutfuzz.triage.anonymize import numbers, tensors
from mutfuzz.triage.reduce import order
from tests import marked
from tests.helpers import FIXTURES, entry, graph, real_defect, reduce
from tests.simulated import SimulatedPool

MODELS = {"torch": (marked.torch_model, "export"), "onnx": (marked.onnx_model, "onnx")}
RELEASED = FIXTURES / "v2" / "users"  # what release 0.1 made of marked.torch_model(2) and marked.onnx_model(0)


@pytest.fixture(scope="module")
def python():
    with replay.Environment() as environment:
        yield environment


@pytest.fixture
def project(cli, warm, python, monkeypatch, tmp_path):
    monkeypatch.setattr(replay, "Environment", lambda *_: contextlib.nullcontext(python))
    return tmp_path


@pytest.mark.parametrize("dialect", MODELS)
def test_the_marks_are_seen_in_a_model_that_is_stored_as_it_is(dialect):
    stored = crashfile.dumps(crashfile.Crash(adopt(MODELS[dialect][0](1), "model").graph))
    marks = marked.marks_in(stored)
    assert marked.WORD in marks
    assert {8, 16} <= set(map(len, marks))  # a float32 and an int64


@real_defect
@pytest.mark.parametrize("stop", [None, OutOfTime, KeyboardInterrupt])
@pytest.mark.parametrize(("dialect", "seed"), [("torch", 0), ("torch", 1), ("torch", 2), ("onnx", 0), ("onnx", 1)])
def test_no_mark_reaches_git_or_an_issue(project, cli, monkeypatch, dialect, seed, stop):
    def cut_short(_):
        raise stop

    if stop:  # before any reduction, when the most is left
        monkeypatch.setattr(order, "ONCE", [cut_short])
    make, route = MODELS[dialect]
    result = mutfuzz.minimize(make(seed), route=route, opt=0)
    assert {(finding.private, finding.minimized) for finding in result.findings} == {(False, not stop)}
    assert "In your model it is at" in result.notes[0]
    assert (dialect == "torch" and seed == 2) or marked.WORD in result.notes[0]
    exported = cli("export", "--all")  # it refuses a script that does not fail
    assert (exported.status, "not exported" in exported.err) == (0, False)
    assert ("Found and minimized" in next(Path("issues").rglob("issue.md")).read_text()) == (not stop)
    assert cli("export", "--all", "--format", "pytest").status == 0
    assert cli("replay", "--record").status == 1
    assert (marked.marks_for_git(project), marked.marks_in((exported.out + exported.err).encode())) == ({}, [])
    assert len(marked.files_for_git(project)) > 5


def fails_only_if(sandbox, monkeypatch, condition):
    """TVM has no defect that needs one particular value."""
    test = sandbox.test
    monkeypatch.setattr(
        sandbox,
        "test",
        lambda model, *rest, **more: test(model, *rest, **more) if condition(model) else Outcome(Verdict.PASS),
    )


@real_defect
def test_a_failure_that_needs_the_real_values_is_private(project, cli, sandbox, monkeypatch):
    x = torch.from_numpy(marked.floats(np.random.default_rng(0), 4))
    fails_only_if(sandbox, monkeypatch, lambda model: any(torch.equal(x, other) for other in model.tensors()))
    result = mutfuzz.minimize((torch.nn.SELU(), x), route="export", opt=0)
    (finding,) = result.findings
    assert (finding.private, "private" in result.notes[-1], cli("list", "--json").json[0]["private"]) == (True,) * 3
    assert marked.marks_in(Path(finding.path, "repro.py").read_bytes())

    refused = cli("export", finding.id)
    assert (refused.status, "--include-private" in refused.err, Path("issues").exists()) == (2, True, False)
    run_campaign(Settings(tests=1), make_pool=lambda *_: SimulatedPool())
    assert (cli("report").status, cli("replay", "--record", "--junit", "junit.xml").status) == (0, 1)
    assert finding.id in Path("report.html").read_text()
    assert marked.marks_for_git(project) == {}
    assert not any(path.name.startswith("state") for path in marked.files_for_git(project))

    assert cli("export", finding.id, "--include-private").status == 0
    assert marked.marks_in(Path("issues", finding.id, "issue.md").read_bytes())


@real_defect
def test_where_values_matter_synthetic_ones_are_found(sandbox, monkeypatch):
    model = graph(torch.nn.SELU(), shape=(6,))
    next(iter(model.inputs.values())).copy_(torch.tensor([-313.37, -313.41, -313.59, -313.26, -313.53, -313.58]))
    fails_only_if(sandbox, monkeypatch, lambda model: all((x < -100).all() for x in model.inputs.values()))
    entries = []
    (finding,), _ = reduce(sandbox, model, entries=entries)
    assert (finding.private, b"313" in entries[0].files["repro.py"]) == (False, False)


@real_defect
def test_a_failure_that_needs_a_name_keeps_only_its_punctuation(sandbox, monkeypatch):
    fails_only_if(sandbox, monkeypatch, lambda model: any("/" in name for name in model.inputs))
    entries = []
    (finding,), _ = reduce(sandbox, adopt(marked.onnx_model(0), "model").graph, Config("onnx"), entries)
    assert (finding.private, [mark for data in entries[0].files.values() for mark in marked.marks_in(data)]) == (
        False,
        [],
    )


def test_a_finding_that_can_be_shared_replaces_a_private_one_and_never_the_reverse(tmp_path):
    corpus, private = Corpus(tmp_path), entry(private=True, nodes=1, message=marked.WORD)
    home = Path(corpus.add(private)[0].path)
    assert marked.files_for_git(tmp_path) == []
    assert not corpus.add(entry(nodes=5))[0].private
    assert not corpus.add(private)[0].private
    assert home / "repro.py" in marked.files_for_git(tmp_path)
    assert marked.WORD in (home / "private-original" / "finding.json").read_text()
    corpus.add(entry(id="b" * 10, private=True, message=marked.WORD))
    corpus.merge(home.name, "b" * 10)
    assert marked.marks_for_git(tmp_path) == {}


@real_defect
def test_findings_of_an_earlier_release_are_hidden_exported_clean_and_upgraded(project, cli):
    shutil.copytree(RELEASED, "corpus")
    before = {path.read_bytes() for path in RELEASED.rglob("*.pt")}
    ids = [finding["id"] for finding in cli("list", "--json").json if finding["private"]]
    assert (len(ids), len(marked.marks_for_git(project)) >= 4, "mutfuzz upgrade" in cli("list").err) == (2, True, True)

    exported = cli("export", *ids)
    assert (exported.status, marked.marks_in(exported.out.encode())) == (0, [])
    cli("mark", ids[0], "reported", "--url", "https://example.org/1")
    assert marked.marks_for_git(project) == {}

    assert cli("upgrade").status == 0
    findings = list(map(Corpus("corpus").get, ids))
    assert ([finding.private for finding in findings], findings[0].url) == ([False, False], "https://example.org/1")
    assert {Path(project, finding.path, "repro.py") for finding in findings} <= set(marked.files_for_git(project))
    assert marked.marks_for_git(project) == {}
    assert before <= {path.read_bytes() for path in Path("corpus").rglob("*.pt")}


@real_defect
def test_an_older_finding_of_a_seed_is_anonymized_only_on_request(project, cli):
    shutil.copytree(FIXTURES / "v2" / "corpus", "corpus")
    assert not cli("list", "--json").json[0]["private"]
    cli("upgrade", "--own-data")
    (finding,) = Corpus("corpus").findings()
    assert (finding.screened, finding.private, finding.history) == (True, False, [])


@real_defect
def test_a_campaign_on_a_users_model_stores_nothing_of_it(cli, tmp_path, tmp_path_factory):
    seed = tmp_path_factory.mktemp("models") / f"{marked.WORD}.py"
    seed.write_text("from tests import marked\ndef build():\n    return marked.torch_model(0)\n")
    options = ["--route", "export", "--opt", 0, "--target", "cpu", "--jobs", 1, "--seed", 1, "--tests", 25]
    run = cli("fuzz", "--model", seed, *options, "--json")
    assert (bool(run.json["new"]), "In your model it is at" in run.err, cli("report").status) == (True, True, 0)
    assert marked.marks_for_git(tmp_path) == {}


def test_only_a_campaign_without_files_and_pictures_is_public(tmp_path):
    (tmp_path / "mine.py").touch()
    Image.new("RGB", (8, 8)).save(tmp_path / "picture.png")
    assert Settings().is_public
    assert Settings(model=["timm/convnext_tiny"], pretrained=True).is_public
    assert not Settings(model=["resnet18", f"{tmp_path / 'mine.py'}:other"]).is_public
    assert not Settings(images=str(tmp_path)).is_public


@given(
    st.sampled_from([torch.float32, torch.float64, torch.float16, torch.bfloat16]),
    st.lists(st.floats(width=16), min_size=1, max_size=12),
)
def test_stand_ins_keep_the_type_and_the_places_of_special_values(dtype, values):
    real = torch.tensor(values, dtype=dtype)
    for make in tensors.stand_ins(real):
        new = make()
        assert (new.dtype, new.shape) == (dtype, real.shape)
        assert all(torch.equal(kind(new), kind(real)) for kind in (torch.isnan, torch.isposinf, torch.isneginf))


@given(st.sampled_from(["int8", "uint8", "int32", "int64", "uint64"]), st.data())
def test_the_first_stand_in_for_integers_is_a_valid_index_and_divisor(dtype, data):
    limits = np.iinfo(dtype)
    values = data.draw(st.lists(st.integers(limits.min, limits.max), min_size=1, max_size=9))
    real = torch.from_numpy(np.array(values, dtype))
    first, *others = (make() for make in tensors.stand_ins(real))
    assert all((other.dtype, other.shape) == (real.dtype, real.shape) for other in (first, *others))
    assert all(min(*values, 0) <= value <= max(*values, 0) for value in first.tolist())
    assert min(values) <= 0 or 0 not in first.tolist()


def test_stand_ins_do_not_tell_close_values_apart():
    one, other = torch.tensor([7.7713, 7.7729, 7.7753]), torch.tensor([7.8129, 7.8113, 7.8153])
    assert all(torch.equal(a(), b()) for a, b in zip(tensors.stand_ins(one), tensors.stand_ins(other), strict=True))


def test_only_numbers_that_anyone_might_write_are_plain():
    assert all(map(numbers.is_plain, (0, -1, 224, 2**63 - 1, 0.0, 1e-5, 0.85, 0.0625, 1 / 6, 2**0.5, -math.inf)))
    assert not any(map(numbers.is_plain, (31337, 31337.0, 0.4242, -7.7713, 3.21e-7)))
    assert numbers.is_plain(1568, sizes={1568})


def test_onnx_settings_are_numbers_and_tables_and_labels_are_data():
    nodes = [
        helper.make_node("Constant", [], ["rows"], value_ints=[-1]),
        helper.make_node("Concat", ["rows", "columns"], ["shape"], axis=0),
        helper.make_node("Reshape", ["x", "shape"], ["y"]),
        helper.make_node(
            "LabelEncoder", ["y"], ["z"], domain="ai.onnx.ml", keys_int64s=[7, 9], values_strings=["a", "b"]
        ),
        helper.make_node("LabelEncoder", ["z"], ["w"], domain="ai.onnx.ml", keys_strings=["a"], values_int64s=[5]),
    ]
    x, w = (helper.make_tensor_value_info(name, TensorProto.INT64, None) for name in "xw")
    body = helper.make_graph(nodes, "g", [x], [w], [helper.make_tensor("columns", TensorProto.INT64, [1], [2])])
    opsets = [helper.make_opsetid("", 18), helper.make_opsetid("ai.onnx.ml", 2)]
    model, seen = adopt((helper.make_model(body, opset_imports=opsets), np.array([7, 9, 7, 7])), "model").graph, []
    dialect_of(model).with_values(model, lambda value: seen.append(value) or value)
    shown = [value.tolist() if isinstance(value, torch.Tensor) else value for value in seen]
    assert json.dumps(shown) == '[[7, 9, 7, 7], 2, -1, 0, [7, 9], "a", "b", "a", [5]]'


def test_renaming_reaches_into_the_branches_of_both_dialects():
    with_a_condition = crashfile.loads((FIXTURES / "v2" / "branch.pt").read_bytes()).model
    for model in (with_a_condition, adopt(marked.onnx_model(1), "model").graph):
        odd = dialect_of(model).renamed(model, f"{marked.WORD}{{}}".format, f"{marked.WORD}{{}}".format)
        plain = dialect_of(model).renamed(odd, *plain_names(odd))
        assert marked.WORD not in marked.marks_in(crashfile.dumps(crashfile.Crash(plain)))
        assert torch.equal(evaluate(plain)[plain.outputs[0]], evaluate(model)[model.outputs[0]])
