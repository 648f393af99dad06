"""`fuzz --base`: what differs, what leads there, and what is reported."""

import json
import os
import subprocess
import sys

import pytest

import mutfuzz
from benchmarks.slips.edits import TVM, plant
from mutfuzz.backends import registry
from mutfuzz.campaign.backlog import Failure
from mutfuzz.campaign.focus import base, diff
from mutfuzz.campaign.focus.commits import UNCOMMITTED, brought_by
from mutfuzz.campaign.run import FuzzResult, run_campaign
from mutfuzz.campaign.settings import Settings, load_settings
from mutfuzz.campaign.tasks import Minimize, TaskResult, Tested
from mutfuzz.model.change import Changed, ChangedFunction
from mutfuzz.model.verdict import Verdict
from mutfuzz.report import change
from tests.helpers import MUTFUZZ, entry, real_defect
from tests.simulated import SimulatedPool

Tested.__test__ = False
BACKEND = registry.named("tvm")
SOURCE = """
LIMIT = 3

class Converter:
    kind = "a"

    def convert(self, x):
        "Converts."
        if x > LIMIT:
            return build(
                x,
                axis=1,
            )
        return x

def untouched():
    return 1
"""


def changes(old, new):
    return list(diff.in_python("a.py", SOURCE.encode(), SOURCE.replace(old, new).encode(), TVM / "a.py", "a.py"))


def git(folder, *arguments):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false"]
    return subprocess.run(
        ["git", "-C", folder, *identity, *arguments], check=True, capture_output=True, text=True
    ).stdout


def commit(folder, subject):
    git(folder, "add", "--all")
    git(folder, "commit", "--quiet", "--message", subject)


def edit(path, old, new):
    text = path.read_text()
    assert old in text
    path.write_text(text.replace(old, new, 1))


@pytest.fixture(scope="module")
def atlas():
    return BACKEND.changes.atlas(TVM)


@pytest.fixture
def small_checkout(tmp_path, monkeypatch):
    """A repository laid out like TVM's, whose package is taken to be the one under test."""
    package = tmp_path / "repo" / "python" / "tvm"
    for name, text in {
        "python/tvm/__init__.py": "",
        "python/tvm/a.py": SOURCE,
        "src/x.cc": "",
        ".gitignore": "lib",
    }.items():
        (tmp_path / "repo" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "repo" / name).write_text(text)
    (package / "lib").mkdir()
    (package / "lib" / "libtvm_compiler.so").write_text("new")
    git(tmp_path / "repo", "init", "--quiet")
    commit(tmp_path / "repo", "Start")
    monkeypatch.setattr("mutfuzz.support.builds.folder_of", lambda _: package)
    (tmp_path / "scratch").mkdir()
    return tmp_path / "repo"


@pytest.mark.parametrize(
    ("old", "new"),
    [('"Converts."', '"""Other words."""'), ("return x\n", "return (x)  # a comment\n\n"), ("\n", "\r\n")],
)
def test_words_and_layout_are_no_change(old, new):
    assert changes(old, new) == []


@pytest.mark.parametrize("new", ["                axis=2,\n", ""], ids=["edited", "dropped"])
def test_a_changed_line_goes_by_its_statement(new):
    (changed,) = changes("                axis=1,\n", new)
    assert (changed.function, changed.lines, changed.is_a_function) == ("Converter.convert", (12,), True)
    assert [statement.start for statement in changed.statements] == [10]


def test_a_constant_is_reached_where_it_is_read():
    (changed,) = changes("LIMIT = 3", "LIMIT = 4")
    assert (changed.function, changed.watched, changed.is_a_function) == ("<module>", (range(9, 10),), False)


def test_a_removed_function_and_an_attribute_are_changes():
    assert [each.function for each in changes("def untouched():\n    return 1\n", "")] == ["untouched"]
    assert [each.function for each in changes('kind = "a"', 'kind = "b"')] == ["Converter"]


def test_a_file_that_is_not_python_is_named():
    with pytest.raises(mutfuzz.MutfuzzError, match=r"a\.py: it is not valid Python"):
        changes("return x\n", "return x x\n")


@pytest.mark.parametrize(
    ("file", "text", "field", "expected"),
    [
        ("relax/frontend/onnx/onnx_frontend.py", "relax.op.nn.leakyrelu", "spelling", "onnx.LeakyRelu"),
        ("relax/frontend/torch/fx_translator.py", "nn.Softplus:", "spelling", "nn.Softplus"),
        ("topi/nn/softmax.py", "def log_softmax(", "spelling", "F.log_softmax"),
        ("relax/transform/fuse_transpose_matmul.py", "def transform_module", "passes", ("FuseTransposeMatmul",)),
        ("s_tir/dlight/gpu/gemv.py", "def apply(", "target", "cuda"),
    ],
)
def test_the_source_leads_to_what_reaches_a_line(atlas, file, text, field, expected):
    line = next(number for number, code in enumerate((TVM / file).read_text().splitlines(), 1) if text in code)
    leads = atlas.bearing(Changed(file, "", lines=(line,))).leads
    best = max(lead.chance for lead in leads)
    assert expected in {getattr(lead, field) for lead in leads if lead.chance >= best / 3}


def test_cpp_is_aimed_at_by_what_its_file_registers(small_checkout, atlas, tmp_path):
    older = tmp_path / "older"
    git(small_checkout, "worktree", "add", "--quiet", "--detach", older)
    (older / "build" / "lib").mkdir(parents=True)
    (older / "build" / "lib" / "libtvm_compiler.so").write_text("old")
    registered = 'TVM_REGISTER_OP("relax.flip");\nTVM_REGISTER_OP("relax.tile");\n'
    (small_checkout / "src" / "x.cc").write_text(f"Type InferTypeFlip(int a) {{\n  return 1;\n}}\n{registered}")
    (small_checkout / "src" / "fold.cc").write_text('Pass Fold() {\n  def("relax.transform.FoldConstant");\n}\n')
    resolved = base.resolve(str(older), BACKEND, tmp_path / "scratch")
    by_function = {
        each.function: atlas.bearing(each) for each in diff.changes(resolved, BACKEND.changes.NATIVE_FOLDERS)
    }
    assert [lead.passes for lead in by_function["Fold"].leads] == [("FoldConstant",)]
    assert "torch.flip" in {lead.spelling for lead in by_function["InferTypeFlip"].leads}
    assert by_function["InferTypeFlip"].signs == {"operator:relax.flip"}


def test_a_revision_cannot_stand_for_other_cpp(small_checkout, tmp_path):
    (small_checkout / "src" / "x.cc").write_text("int x;")
    with pytest.raises(mutfuzz.MutfuzzError, match=r"src/x\.cc has changed since then"):
        base.resolve("HEAD", BACKEND, tmp_path / "scratch")


def test_the_base_of_a_branch_is_where_it_forked(small_checkout, tmp_path):
    git(small_checkout, "switch", "--quiet", "--create", "upstream")
    (small_checkout / "src" / "x.cc").write_text("int x;")
    edit(small_checkout / "python/tvm/a.py", "return 1", "return 2")
    commit(small_checkout, "Move on")
    git(small_checkout, "switch", "--quiet", "--detach", "HEAD~1")
    edit(small_checkout / "python/tvm/a.py", "axis=1", "axis=2")
    found = diff.changes(base.resolve("upstream", BACKEND, tmp_path / "scratch"), ())
    assert [each.function for each in found] == ["Converter.convert"]


def test_a_failure_that_was_not_minimized_is_no_clean_bill(small_checkout, tmp_path):
    class Failing(SimulatedPool):
        def tested(self, plan, config):
            return Tested(plan.recipe, config, Verdict.CRASH, key=plan.recipe.number, failure=Failure(b"the model"))

        def result(self, task):
            return TaskResult(ran_out_of_time=True) if isinstance(task, Minimize) else super().result(task)

    edit(small_checkout / "python/tvm/a.py", "axis=1", "axis=2")
    settings = Settings(base="HEAD", tests=40, workdir=tmp_path / "work", corpus=tmp_path / "corpus")
    with pytest.raises(mutfuzz.MutfuzzError, match="could not be minimized"):
        run_campaign(settings, make_pool=lambda *_: Failing())
    assert run_campaign(settings, make_pool=lambda *_: SimulatedPool()).new == []


def test_bisection_names_the_first_commit_that_fails(small_checkout, tmp_path):
    for number in range(5):
        edit(small_checkout / "python/tvm/a.py", f"LIMIT = {number + 3}", f"LIMIT = {number + 4}")
        commit(small_checkout, f"Step {number}")
    resolved = base.resolve("HEAD~5", BACKEND, tmp_path / "scratch")
    steps = git(small_checkout, "rev-list", "--reverse", "HEAD~5..").split()
    assert (resolved.package / "lib" / "libtvm_compiler.so").read_text() == "new"
    assert not git(small_checkout, "status", "--short")
    for first in range(5):
        assert brought_by(resolved, ["a.py"], steps[first:].__contains__).endswith(f" Step {first}")
    edit(small_checkout / "python/tvm/a.py", "axis=1", "axis=2")
    assert brought_by(resolved, ["a.py"], lambda _: False) == UNCOMMITTED


@pytest.mark.parametrize("given", [TVM, TVM.parent, sys.executable], ids=["package", "its parent", "python"])
def test_an_identical_base_is_said_at_once(cli, given):
    run = cli("fuzz", "--base", given, "--summary", "summary.md")
    assert run.status == 0
    assert "nothing to test" in run.out
    assert os.listdir() == ["summary.md"]


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ("nowhere", "no such folder"),
        (".", "is not the package"),
        ("/bin/false", "not a Python"),
        ("bare", "no compiled"),
    ],
)
def test_an_unusable_base_is_a_clear_error(cli, tmp_path, given, cause):
    (tmp_path / "bare").mkdir()
    (tmp_path / "bare" / "__init__.py").touch()
    run = cli("fuzz", "--base", given)
    assert run.status == 2
    assert f"--base: {given}" in run.err
    assert cause in " ".join(run.err.split())


def test_a_change_gets_five_minutes_unless_told_otherwise(tmp_path):
    (tmp_path / "a.yaml").write_text("base: 0123456\n")
    settings = load_settings(tmp_path / "a.yaml", {})
    assert (settings.base, settings.time) == ("0123456", 300)
    assert load_settings(None, {"base": tmp_path, "tests": 5}).time is None


def test_the_summary_keeps_users_text_as_text():
    finding = entry(commit="abc <img src=x> | @someone", base="1").finding
    rows = [ChangedFunction(file="a.py", function="<module>", tests=0, unreached=[3, 7, 8, 9])]
    text = change.markdown(FuzzResult(new=[finding], tests_of_this_run=9, base="1", changed=rows))
    assert "| \\<module\\> | a.py | 0 | 3, 7-9 |" in text
    assert "No test reached 1 of the 1" in text
    assert "\\<img" in text
    assert "@someone" not in text


@pytest.fixture
def checkout(tmp_path):
    """The installed TVM's Python in a repository, and a function that runs mutfuzz on it."""
    root = tmp_path / "repo"
    plant([], root / "python")
    (root / ".gitignore").write_text("__pycache__\n/python/tvm/lib\n/python/tvm/3rdparty\n/python/tvm/include\n")
    git(root, "init", "--quiet")
    commit(root, "Start")

    def run(*arguments):
        env = os.environ | {"PYTHONPATH": os.pathsep.join([str(root / "python"), *filter(None, sys.path)])}
        command = [*MUTFUZZ, *map(str, arguments), "--json"]
        done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True, check=False)
        return done.returncode, json.loads(done.stdout) if done.stdout else done.stderr

    return root, run


@real_defect
def test_what_a_commit_broke_is_found_and_old_defects_are_not(checkout, tmp_path):
    """The harmless commit is in a converter that ignores `divisor_override`, in the base too."""
    root, run = checkout
    converters = root / "python/tvm/relax/frontend/torch/base_fx_graph_translator.py"
    heading = "    def _avg_pool2d(self, node: fx.Node) -> relax.Var:\n"
    edit(converters, heading, f"{heading}        if node is None:\n            raise TypeError('no node')\n")
    commit(root, "Check the node")
    flags = ["--tests", 60, "--jobs", 1, "--seed", 1, "--summary", "summary.md"]
    status, harmless = run("fuzz", "--base", "HEAD~1", *flags)
    (changed,) = harmless["changed"]
    assert (status, harmless["new"], changed["function"]) == (0, [], "BaseFXGraphImporter._avg_pool2d")
    assert harmless["verdicts"]["inconclusive"]
    assert changed["tests"] > 10
    assert [converters.read_text().splitlines()[line - 1].strip() for line in changed["unreached"]] == [
        "raise TypeError('no node')"
    ]

    edit(converters, "relax.op.nn.leakyrelu(x, alpha)", "relax.op.nn.leakyrelu(x, abs(alpha))")
    commit(root, "Tidy the slope")
    converters.write_text(converters.read_text() + "# The end.\n")
    commit(root, "Add a comment")
    status, broken = run("fuzz", "--base", "HEAD~3", "--tests", 200, *flags[2:])
    ids = [finding["id"] for finding in broken["new"]]
    assert status == 1
    assert {finding["commit"].partition(" ")[2] for finding in broken["new"]} == {"Tidy the slope"}
    assert {each["function"].rpartition(".")[2]: each["findings"] for each in broken["changed"]} == {
        "_avg_pool2d": [],
        "_leakyrelu": ids,
    }
    assert ids[0] in (tmp_path / "summary.md").read_text()
    assert run("status")[1]["changed"] == broken["changed"]

    status, again = run("fuzz", "--base", "HEAD~3", "--tests", 1, *flags[2:])
    assert (status, {finding["id"] for finding in again["new"]}) == (1, set(ids))


@pytest.mark.slow
def test_a_base_that_cannot_be_imported_is_named(cli, tmp_path):
    plant([], tmp_path / "broken")
    with (tmp_path / "broken/tvm/__init__.py").open("a") as file:
        file.write("raise ImportError('half built')")
    run = cli("fuzz", "--base", "broken/tvm", "--tests", 1, "--jobs", 1)
    assert run.status == 2
    assert "--base: broken/tvm: it does not work: ImportError: half built" in " ".join(run.err.split())
