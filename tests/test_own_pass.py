"""`--pass FILE.py:NAME`."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch

import mutfuzz
from mutfuzz.backends.choice import Choice
from mutfuzz.corpus.store import Corpus
from mutfuzz.inputs import crashfile
from mutfuzz.model import own_pass
from mutfuzz.model.config import Config
from mutfuzz.model.finding import Entry
from mutfuzz.model.matches import WEIGHT, Tree
from mutfuzz.mutate.mutant import Mutator
from mutfuzz.mutate.recipe import GROW, Recipe, RecipeStep, dump_recipe, load_recipe, seed_spec
from mutfuzz.runner.remote import jobs
from tests.helpers import Lambda, entry, graph, real_defect

PASSES = Path(__file__).parents[1] / "benchmarks" / "passes"
MERGE = f"{PASSES}/merge_transposes.py:Rewrite"


def twice_transposed(x):
    return x.permute(1, 0, 2).permute(0, 2, 1)


def config_of(text):
    return Choice.of(passes=[text]).configs(["export"], [0])[0]


def test_a_stored_configuration_names_no_folder_and_cannot_name_a_file_to_run():
    config = config_of(MERGE)
    assert config.passes == ("merge_transposes.py:Rewrite",)
    assert str(PASSES) not in repr(config.record())
    assert Config.read(config.record() | {"pass_files": list(config.pass_files)}).pass_files == ()
    assert config.flags().endswith("passes/merge_transposes.py:Rewrite")


def test_a_pass_that_lies_in_its_finding_is_not_replaced_by_a_pointer(tmp_path):
    corpus, stored = Corpus(tmp_path), entry()
    mine = Path(corpus.add(stored)[0].path, "mine.py")
    mine.write_text("the only copy")
    corpus.supersede(stored.finding.id, Entry(stored.finding, stored.files | {"mine.py": own_pass.pointer_to(mine)}))
    assert mine.read_text() == "the only copy"


def test_a_saved_model_runs_the_pass_only_if_it_is_named_again(cli, warm):
    shutil.copy(PASSES / "merge_transposes.py", ".")
    crash = crashfile.Crash(graph(twice_transposed, shape=(2, 2, 2)), config_of(MERGE))
    Path("crash.pt").write_bytes(crashfile.dumps(crash))
    refused = cli("check", "crash.pt")
    assert refused.status == 2
    assert "add --pass FOLDER/merge_transposes.py:Rewrite" in " ".join(refused.err.split())
    checked = cli("check", "crash.pt", "--pass", "merge_transposes.py:Rewrite", "--json")
    assert (checked.status, checked.json["diagnosis"]["culprit_pass"]) == (1, "merge_transposes.py:Rewrite")


@pytest.mark.parametrize(
    ("value", "text", "cause"),
    [
        ("mine.py", "", "say which pass"),
        ("other.py:Mine", "", "other.py: no such file"),
        ("mine.py:Mine", "class Mien: pass", "did you mean 'Mien'"),
        ("mine.py:Mine", "class Mine: pass", "Mine is not a pass"),
        ("mine.py:Mine", "def Mine(size): pass", "Mine() gives no pass"),
        ("mine.py:Mine", "\nimport nothing_of_the_kind", "mine.py: line 2: cannot be loaded"),
    ],
)
def test_a_file_without_that_pass_is_a_clear_error(cli, warm, value, text, cause):
    Path("mine.py").write_text(text)
    Path("crash.pt").write_bytes(crashfile.dumps(crashfile.Crash(graph(torch.relu))))
    run = cli("check", "crash.pt", "--pass", value)
    assert run.status == 2
    assert cause in " ".join(run.err.split())


def test_patterns_and_named_operators_are_learnt(sandbox):
    def matches(file):
        config = config_of(f"{PASSES}/{file}.py:Rewrite")
        return sandbox.call(jobs.matches, config.passes[0], config)

    assert matches("scale_into_weight").trees == (Tree("relax.multiply", (Tree("relax.matmul", (0, 1)), WEIGHT)),)
    assert [tree.operators[1] for tree in matches("shift_before_softmax").trees] == ["relax.add", "relax.subtract"]
    assert matches("merge_transposes").operators == ("relax.permute_dims",)


def test_a_grown_tree_keeps_its_shared_operand_and_its_recipe_is_stored():
    tree = Tree("torch.mul", (0, Tree("torch.sigmoid", (0,))))
    mutator = Mutator({"recurrent": seed_spec("recurrent")})
    for number in range(10):
        recipe = Recipe("recurrent", number, steps=(RecipeStep(GROW, number, detail=tree),))
        nodes = {node.op: node for node in mutator.make(recipe).model.nodes}
        assert nodes["torch.mul"].operands == [*nodes["torch.sigmoid"].operands, nodes["torch.sigmoid"].name]
        assert load_recipe(dump_recipe(recipe)) == recipe


@real_defect
def test_minimize_stores_only_what_goes_away_without_the_pass(warm, tmp_path):
    model = torch.nn.Sequential(torch.nn.AvgPool2d(2, divisor_override=3), Lambda(twice_transposed))
    result = mutfuzz.minimize((model, (torch.randn(2, 4, 4),)), passes=[MERGE], route="export", opt=0, corpus=tmp_path)
    assert [finding.culprit for finding in result.findings] == ["merge_transposes.py:Rewrite"]
    assert any("fails without your pass too" in note for note in result.notes)


@pytest.mark.slow
def test_a_campaign_finds_the_mistake_and_its_script_runs_for_whoever_has_the_file(cli, tmp_path):
    (tmp_path / "secret project").mkdir()
    mine = Path(shutil.copy(PASSES / "merge_transposes.py", tmp_path / "secret project"))
    run = cli("fuzz", "--pass", f"{mine}:Rewrite", "--tests", 100, "--jobs", 1, "--seed", 1, "--json")
    (tally,), finding = run.json["rewrites"], run.json["new"][0]
    assert tally["tests"] == 100 > tally["rewrote"] > tally["wrong"] > 0
    assert {each["source"]["file"] for each in run.json["new"]} == {"merge_transposes.py"}
    assert "it rewrote" in cli("status").out

    exported = cli("export", finding["id"])
    issue = Path("issues", finding["id"], "issue.md").read_text()
    assert "github.com" not in issue + exported.out + cli("show", finding["id"]).out
    holders = [path.name for path in Path(finding["path"]).iterdir() if b"secret project" in path.read_bytes()]
    assert (
        holders == ["merge_transposes.py"] == Path(finding["path"], ".gitignore").read_text().replace("/", "").split()
    )

    (tmp_path / "elsewhere").mkdir()
    script = shutil.copy(Path(finding["path"], "repro.py"), tmp_path / "elsewhere")
    assert subprocess.run([sys.executable, script], capture_output=True, check=False).returncode == 77

    mine.write_text(
        mine.read_text().replace(
            "_axes(call)[axis] for axis in _axes(inner)", "_axes(inner)[axis] for axis in _axes(call)"
        )
    )
    assert cli("replay", finding["id"], "--json").json[0]["results"][0]["change"] == "fixed"


@pytest.mark.slow
def test_a_pass_that_never_fires_has_not_been_tested(cli):
    Path("idle.py").write_text(
        "import tvm\nIdle = tvm.transform.module_pass(lambda mod, _: mod, opt_level=0, name='i')"
    )
    run = cli("fuzz", "--pass", "idle.py:Idle", "--tests", 4, "--jobs", 1, "--seed", 1)
    assert run.status == 2
    assert "changed none of 4 graphs" in " ".join(run.err.split())
