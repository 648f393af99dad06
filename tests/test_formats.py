"""What a release stored must open in every later one. Never change a file under `fixtures/v*`."""

import contextlib
import shutil
from importlib import metadata
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from mutfuzz.campaign.run import run_campaign
from mutfuzz.campaign.settings import Settings
from mutfuzz.campaign.state import State
from mutfuzz.corpus.store import Corpus
from mutfuzz.dialects.any import evaluate
from mutfuzz.inputs import crashfile
from mutfuzz.model.graph import Branch
from tests.helpers import FIXTURES, real_defect
from tests.simulated import SimulatedPool

V1, V2 = FIXTURES / "v1", FIXTURES / "v2"


def test_a_finding_and_its_models():
    (finding,) = Corpus(V1 / "corpus", pytest.fail).findings()
    assert (finding.ops, finding.config.route, finding.patterns[0].operator) == (["AvgPool2d"], "export", "avgpool")
    crash = crashfile.loads(Path(finding.path, "crash.pt").read_bytes())
    assert (crash.config, evaluate(crash.model)[crash.model.outputs[0]].shape) == (finding.config, (1, 4, 3, 3))


def test_a_finding_with_evidence():
    (finding,) = Corpus(V2 / "corpus", pytest.fail).findings()
    assert (finding.component, finding.config.backend, finding.evidence.frontend) == ("importer", "tvm", "fx")
    assert len(crashfile.loads(Path(finding.path, "minimal.pt").read_bytes()).model.operators) == 1


def test_models_with_branches_and_symbolic_axes():
    branch, symbols = (crashfile.loads((V2 / name).read_bytes()) for name in ("branch.pt", "symbols.pt"))
    assert any(isinstance(value, Branch) for node in branch.model.nodes for value in node.args)
    assert (bool(symbols.model.symbols), symbols.config.dynamic) == (True, True)
    assert all(evaluate(crash.model)[crash.model.outputs[0]].numel() for crash in (branch, symbols))


@pytest.mark.parametrize("version", [V1, V2], ids=["1", "2"])
def test_a_campaign_resumes(version, tmp_path):
    work = shutil.copytree(version / "campaign", tmp_path / "work")
    with contextlib.closing(State(work, write=False)) as state:
        assert (state.status().tests, bool(state.get("search")["arms"])) == (6, True)
    settings = Settings(workdir=work, corpus=tmp_path / "corpus", tests=4)
    assert run_campaign(settings, make_pool=lambda *_: SimulatedPool()).tests == 10


@real_defect
def test_a_bundle_and_its_results(cli):
    shutil.copytree(V1 / "corpus", "corpus")
    judged = cli("bundle", "judge", V1 / "bundle.zip", V1 / "results.zip", "--json").json
    assert (judged["verdicts"], judged["findings"][0]["ops"]) == ({"wrong-result": 1}, ["AvgPool2d"])


def test_the_shipped_corpus_is_whole_and_small():
    root = Path(__file__).parents[1] / "corpus"
    findings = Corpus(root, pytest.fail).findings()
    for finding in findings:
        assert len(crashfile.loads(Path(finding.path, "minimal.pt").read_bytes()).model.operators) == finding.nodes
    assert len(findings) >= 35


def test_a_finding_that_says_whether_it_is_private():
    (finding,) = Corpus(FIXTURES / "v3" / "corpus", pytest.fail).findings()
    assert (finding.version, finding.private, finding.screened, finding.history) == (3, False, True, [])


def test_a_kernel_in_tvmscript_with_its_schedule():
    crash = crashfile.loads((FIXTURES / "v3" / "kernel.pt").read_bytes())
    assert (crash.config.route, "vectorize" in dict(crash.config.options)["schedule"]) == ("tvmscript", True)
    assert evaluate(crash.model)[crash.model.outputs[0]].tolist() == [[22, -9], [-13, 12]]


def test_the_declared_onnx_has_bfloat16():
    (onnx,) = (r for r in map(Requirement, metadata.requires("mutfuzz")) if r.name == "onnx")
    assert ("1.18.0" in onnx.specifier, "1.19.0" in onnx.specifier) == (False, True)
