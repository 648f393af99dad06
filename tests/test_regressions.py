"""Telling builds apart, and what happens when a fixed finding comes back."""

import base64
import hashlib
import importlib
import os
import shutil
from pathlib import Path
from xml.etree import ElementTree

import pytest
import torch
from packaging.version import Version

from mutfuzz.backends.versions import environment
from mutfuzz.campaign.ledger import knowledge_of
from mutfuzz.corpus.status import after_replay
from mutfuzz.corpus.store import Corpus
from mutfuzz.model.verdict import Verdict
from mutfuzz.support import builds
from mutfuzz.support.versions import version_of
from tests.helpers import entry, graph, reduce
from tests.test_triage import PLAIN, toy  # noqa: F401 (a fixture)

ID = entry().finding.id


@pytest.fixture
def wheel(tmp_path, monkeypatch):
    """A package as pip leaves it."""
    site, rows = tmp_path / "site", ["demo-1.2.dist-info/RECORD,,"]
    for name, data in {"demo/__init__.py": b"x = 1\n", "demo/lib/libdemo.so": b"code"}.items():
        (site / name).parent.mkdir(parents=True, exist_ok=True)
        (site / name).write_bytes(data)
        os.utime(site / name, (1, 1))
        digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip("=")
        rows.append(f"{name},sha256={digest},{len(data)}")
    (info := site / "demo-1.2.dist-info").mkdir()
    (info / "METADATA").write_text("Name: demo\nVersion: 1.2\n")
    (info / "RECORD").write_text("\n".join(rows))
    os.utime(info / "RECORD", (2, 2))
    monkeypatch.syspath_prepend(site)
    return site / "demo"


def test_a_patch_changes_the_build_and_undoing_it_changes_it_back(wheel):
    seen = [builds.build("demo", "demo")]
    for name, data in (("__init__.py", b"x = 2\n"), ("lib/libdemo.so", b"CODE")):  # of the same sizes
        original = (wheel / name).read_bytes()
        (wheel / name).write_bytes(data)
        seen.append(builds.build("demo", "demo"))
        (wheel / name).write_bytes(original)
    assert seen[0] == builds.build("demo", "demo") == "1.2"
    assert len(set(seen)) == 3
    assert all(version_of(build) == Version("1.2") for build in seen)


def test_a_copy_on_the_path_is_judged_by_its_own_files(wheel, tmp_path, monkeypatch):
    copy = shutil.copytree(wheel, tmp_path / "checkout" / "demo", copy_function=shutil.copy)
    monkeypatch.syspath_prepend(copy.parent)
    importlib.invalidate_caches()
    assert builds.build("demo", "demo", ["../build/libdemo*"]) == "1.2"
    (copy.parent / "build").mkdir()
    (copy.parent / "build" / "libdemo.so").write_bytes(b"mine")
    assert builds.build("demo", "demo", ["../build/libdemo*"]).startswith("1.2+")


@pytest.mark.parametrize(
    ("status", "verdicts", "after"),
    [
        ("open", {"0.27+patch": "pass"}, "fixed"),
        ("reported", {"0.27": "crash", "0.28": "pass"}, "fixed"),
        ("open", {"0.26": "pass"}, "open"),  # the defect is younger
        ("open", {"0.27": "pass"}, "open"),  # nothing has changed, so it comes and goes
        ("open", {"0.27": "crash", "0.27+patch": "pass"}, "open"),
        ("open", {"0.28.dev5": "crash", "0.28.0": "pass"}, "fixed"),
        ("open", {"0.28.dev5": "pass", "0.28.0": "crash"}, "open"),
        ("fixed", {"0.27": "crash"}, "open"),
        ("fixed", {"0.26": "crash"}, "fixed"),
        ("fixed", {"0.27": "not-run"}, "fixed"),
    ],
)
def test_what_a_recorded_replay_does_to_the_status(status, verdicts, after):
    finding = entry(status=status, environment={"tvm": "0.27"}, versions={}).finding
    changes = after_replay(finding, {build: Verdict(verdict) for build, verdict in verdicts.items()})
    assert changes.get("status", status) == after


def test_a_version_from_before_the_fix_is_no_regression(tmp_path):
    corpus, here = Corpus(tmp_path), environment()
    corpus.add(entry(environment=here, status="fixed", versions={"99.0": "pass"}))
    assert knowledge_of(corpus.outlines()).knowns
    assert not corpus.add(entry(environment=here))[1]
    corpus.update(ID, versions={})
    assert not knowledge_of(corpus.outlines()).standings
    finding, is_news = corpus.add(entry(environment=here, nodes=9))
    assert (is_news, finding.status, finding.reopened, finding.nodes) == (True, "open", here["tvm"], 1)


def test_a_fixed_finding_that_fails_again_is_loud(toy, cli):  # noqa: F811
    entries = []
    (finding,), _ = reduce(toy, graph(torch.sinh), PLAIN, entries)
    Corpus("corpus").add(entries[0])
    assert cli("replay", "--regressions", "--junit", "junit.xml").status == 0
    assert ElementTree.parse("junit.xml").find("testsuite").attrib["failures"] == "0"
    cli("mark", finding.id, "fixed")
    flags = ["--model", "resnet18", "--route", "fx", "--opt", 0, "--jobs", 1, "--seed", 1, "--whole-share", 0]
    run = cli("fuzz", *flags, "--tests", 1, "--fail-on-new", "--json")
    (back,) = (new for new in run.json["new"] if new["id"] == finding.id)
    assert (run.status, back["status"], bool(back["reopened"]), run.json["known_findings"]) == (1, "open", True, 0)
    assert f"  {finding.id}  {finding.severity:8}operator" in cli("status").out
    run = cli("replay", finding.id, "--regressions", "--junit", "junit.xml")
    assert (run.status, "(regression)" in run.out, 'message="regression"' in Path("junit.xml").read_text()) == (
        1,
        True,
        True,
    )
    cli("mark", finding.id, "open")
    assert not Corpus("corpus").get(finding.id).regresses_on(finding.build)
