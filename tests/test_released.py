"""The interface of the first release, and its findings under the present rules of identity."""

import json
import shutil
from pathlib import Path

import pytest
import torch

import mutfuzz
from mutfuzz.corpus.outline import outline
from mutfuzz.corpus.store import Corpus
from mutfuzz.corpus.upgrade import upgrade
from mutfuzz.inputs import crashfile
from mutfuzz.triage.identify import rules
from mutfuzz.triage.identify.aliases import former_ids
from mutfuzz.triage.known.lessons import Lessons
from mutfuzz.triage.known.suspects import Lineup
from tests import interface
from tests.helpers import FIXTURES, real_defect, stored_corpus

RELEASED = json.loads((FIXTURES / "v1" / "interface.json").read_text())
SHIPPED = Corpus(Path(__file__).parents[1] / "corpus", pytest.fail)


def test_every_flag_and_name_is_still_there(warm, tmp_path):
    assert set(RELEASED["flags"]) - set(interface.flags()) == set()
    options = {"route": "export", "opt": [0], "passes": ("FoldConstant",), "target": "cpu", "dynamic": False}
    by_keyword = {f"{function}.{name}" for function in ("check", "minimize") for name in options}
    in_the_changelog = {"Finding.merged"}
    assert set(RELEASED["names"]) - set(interface.names()) <= by_keyword | in_the_changelog
    model = torch.nn.Tanh(), torch.linspace(-1, 1, 5)
    assert [(r.route, r.passes) for r in mutfuzz.check(model, **options).results] == [("export", ["FoldConstant"])]
    assert mutfuzz.minimize(model, corpus=tmp_path, **options).findings == []


@real_defect
def test_every_json_key_is_still_there(cli):
    assert set(RELEASED["json"]) - set(interface.json_keys(lambda *arguments: cli(*arguments).out)) == set()


def test_every_shipped_id_resolves():
    assert len(RELEASED["ids"]) == 44
    for name in RELEASED["ids"]:
        finding = SHIPPED.get(name)
        assert name in (finding.id, *finding.aliases)


def test_stored_evidence_gives_the_stored_ids():
    """No compiler takes part, so this outlives the defects."""
    for finding in SHIPPED.findings():
        assert rules.id_of(finding.evidence) == finding.id


def test_the_table_of_aliases_has_every_former_id_of_the_shipped_findings():
    for finding in SHIPPED.findings():
        assert set(finding.aliases) <= set(former_ids(finding.id))
        assert {SHIPPED.get(name).id for name in finding.aliases} <= {finding.id}


@real_defect
def test_a_defect_that_an_earlier_release_stored_is_not_stored_twice(warm, tmp_path):
    corpus = Corpus(shutil.copytree(FIXTURES / "v2" / "corpus", tmp_path / "corpus"))
    (old,) = corpus.findings()
    (found,) = mutfuzz.minimize(Path(shutil.copy(Path(old.path, "minimal.pt"), tmp_path)), corpus=corpus.root).findings
    assert ([finding.id for finding in corpus.findings()], found.id, len(found.aliases)) == ([old.id], old.id, 1)


def test_upgrading_renames_a_finding_from_its_evidence_alone(tmp_path):
    finding = SHIPPED.get("1fa424b460")
    folder = shutil.copytree(finding.path, tmp_path / "0123456789")
    stored = folder / "finding.json"
    stored.write_text(json.dumps(json.loads(stored.read_text()) | {"id": "0123456789", "status": "wont-fix"}))
    corpus = Corpus(tmp_path, pytest.fail)
    assert list(upgrade(corpus, None)) == [("0123456789", finding.id)]
    assert (corpus.get("0123456789").id, corpus.get(finding.id).status) == (finding.id, "wont-fix")


@real_defect
def test_upgrading_gives_a_first_version_finding_its_evidence(cli):
    corpus = stored_corpus("corpus")
    found = Path(corpus.get("42c7579b29").path, "crash.pt").read_bytes()
    assert [row["was"] for row in cli("upgrade", "--json").json] == ["42c7579b29"]
    (finding,) = corpus.findings()
    (kept,) = Path(finding.path).rglob("private-original/crash.pt")  # it came from `minimize`
    assert (rules.id_of(finding.evidence), kept.read_bytes()) == (finding.id, found)


def test_a_first_version_pattern_masks_nothing_until_it_is_seen_to_fail():
    (finding,) = Corpus(FIXTURES / "v1" / "corpus").findings()
    model = crashfile.loads(Path(finding.path, "minimal.pt").read_bytes()).model
    (suspect,) = Lineup(model, finding.config, [Lessons().about(outline(finding).patterns[0])]).suspects
    assert not suspect.is_certain


def test_a_cuda_finding_is_no_suspect_on_the_cpu():
    finding = SHIPPED.get("266c8aca05")
    model = crashfile.loads(Path(finding.path, "minimal.pt").read_bytes()).model
    knowns = [Lessons().about(pattern) for pattern in outline(finding).patterns]
    on_cpu = finding.config.but(target="cpu")
    assert Lineup(model, finding.config, knowns).suspects
    assert not Lineup(model, on_cpu, knowns).suspects
