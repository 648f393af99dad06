import errno
import itertools
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from mutfuzz.campaign.ledger import knowledge_of
from mutfuzz.corpus.store import Corpus
from mutfuzz.model.verdict import Symptom, Verdict
from mutfuzz.report.index import write_index
from mutfuzz.support.errors import MutfuzzError
from tests.helpers import FIXTURES, entry, stored_corpus, varied_corpus

A, B = "a" * 10, "b" * 10


def test_a_smaller_repro_replaces_a_larger_and_keeps_what_the_user_said(tmp_path):
    corpus = Corpus(tmp_path)
    assert corpus.add(entry(id=A, nodes=3))[1]
    corpus.update(A, status="reported", url="https://example.org/1")
    (tmp_path / A / "notes.txt").write_text("mine")
    assert corpus.add(entry(id=A, nodes=5))[0].nodes == 3
    assert not corpus.add(entry(id=A, nodes=1))[1]
    (finding,) = Corpus(tmp_path).findings()
    assert (finding.nodes, finding.status, finding.url) == (1, "reported", "https://example.org/1")
    assert (tmp_path / A / "notes.txt").read_text() == "mine"


def ordinary(**changes):
    """Without the fixture's rare argument."""
    return entry(patterns=[], **changes)


def crash(**changes):
    return ordinary(verdict=Verdict.CRASH, symptom=Symptom.RAISED, **changes)


def test_a_silent_wrong_result_takes_the_place_of_a_crash_of_the_same_mistake(tmp_path):
    corpus = Corpus(tmp_path)
    assert corpus.add(crash(id=A, nodes=1))[0].severity == "medium"
    knowledge = knowledge_of(corpus.outlines())
    assert (knowledge.is_known(A, Verdict.CRASH, 1), knowledge.is_known(A, Verdict.WRONG_RESULT, 3)) == (True, False)
    finding, is_news = corpus.add(ordinary(id=A, nodes=3))
    assert (finding.verdict, finding.severity, finding.nodes, is_news) == ("wrong-result", "high", 3, True)
    finding, is_news = corpus.add(crash(id=A, nodes=1))
    assert (finding.verdict, is_news) == ("wrong-result", False)


def test_a_finding_stays_as_severe_as_the_worst_failure_that_it_stands_for(tmp_path):
    corpus = Corpus(tmp_path)
    corpus.add(crash(id=A))
    finding, is_news = corpus.add(ordinary(id=A, private=True))  # a private repro never replaces a public one
    assert (finding.verdict, finding.private, finding.severity, is_news) == ("crash", False, "high", True)
    corpus.add(crash(id=B))
    assert corpus.merge(B, A).severity == Corpus(tmp_path).get(A).severity == "high"


def test_list_show_mark_and_merge(cli):
    for name in (A, B):
        Corpus("corpus").add(entry(id=name, title="[bold]:smile:"))
    listed = cli("list", "--json").json
    assert {"id", "title", "verdict", "routes", "opt", "passes", "target", "nodes", "ops", "path"} <= set(listed[0])
    assert "[bold]:smile:" in cli("list").out
    assert "divisor_override=3" in cli("show", "aa").out
    assert cli("mark", "bb", "reported").status == 2
    assert cli("mark", "bb", "reported", "--url", "https://example.org/2").status == 0
    assert cli("merge", "aa", "bb").status == 0
    assert [(f["id"], f["url"]) for f in cli("list", "--json").json] == [(A, "https://example.org/2")]
    assert cli("show", B, "--json").json["id"] == A
    assert not Corpus("corpus").add(entry(id=B))[1]


@pytest.mark.parametrize("content", ["", "[]", '{"version": 1}', '{"version": 99}', None])
def test_a_damaged_finding_is_reported_and_skipped(cli, content):
    stored_corpus("corpus").add(entry(id=A))
    if content is None:
        Path("corpus", A, "repro.py").unlink()
    else:
        Path("corpus", A, "finding.json").write_text(content)
    run = cli("list", "--json")
    assert (run.status, len(run.json)) == (0, 1)
    assert f"{A}: damaged finding, skipped" in run.err
    assert Corpus("corpus").add(entry(id=A))[1]


def test_a_full_disk_leaves_the_corpus_as_it_was(tmp_path, monkeypatch):
    corpus = Corpus(tmp_path)
    corpus.add(entry(id=A, nodes=3))
    before = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}

    def full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", full)
    for write in (
        lambda: corpus.add(entry(id=A)),
        lambda: corpus.add(entry(id=B)),
        lambda: corpus.update(A, status="fixed"),
    ):
        with pytest.raises(MutfuzzError, match="No space left"):
            write()
    assert {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()} == before


def test_a_writer_that_died_between_two_renames_loses_nothing(tmp_path):
    Corpus(tmp_path).add(entry(id=A))
    (tmp_path / A).rename(tmp_path / f".old-{A}")
    assert [f.id for f in Corpus(tmp_path).findings()] == [A]
    Corpus(tmp_path).prepare()
    assert [path.name for path in tmp_path.iterdir() if (path / "repro.py").exists()] == [A]


def test_writers_that_share_a_corpus_store_each_finding_once(tmp_path):
    with ThreadPoolExecutor(4) as threads:
        news = list(threads.map(lambda i: Corpus(tmp_path).add(entry(id=f"{i % 5:010x}"))[1], range(20)))
    assert sum(news) == len(Corpus(tmp_path).findings()) == 5


def test_list_puts_the_worst_first_and_filters(cli):
    varied_corpus("corpus", 200)
    listed = cli("list", "--json").json
    assert [severity for severity, _ in itertools.groupby(f["severity"] for f in listed)] == ["high", "medium", "low"]
    waiting = [(f["component"], f["culprit"]) for f in listed if f["severity"] == "high" and f["status"] != "fixed"]
    runs = [key for key, _ in itertools.groupby(waiting) if key[1]]
    assert len(runs) == len(set(runs)) < sum(bool(culprit) for _, culprit in waiting)
    for flags, fits in [
        (["--severity", "high", "--severity", "low"], lambda f: f["severity"] != "medium"),
        (["--component", "pass", "--status", "open"], lambda f: (f["component"], f["status"]) == ("pass", "open")),
        (["--op", "Conv"], lambda f: "Conv2d" in f["ops"]),
        (["--op", "aten.relu.default", "--backend", "tvm"], lambda f: "Relu" in f["ops"]),
    ]:
        assert {f["id"] for f in cli("list", "--json", *flags).json} == {f["id"] for f in listed if fits(f)} != set()
    grouped = cli("list", "--group", "--json").json
    assert sorted(name for group in grouped for name in group["findings"]) == sorted(f["id"] for f in listed)
    assert "none of its 200 findings" in cli("list", "--component", "runtime").err
    typo = cli("list", "--severity", "hihg")
    assert (typo.status, "did you mean 'high'" in typo.err) == (2, True)


def test_a_users_own_folders_survive_any_write(tmp_path):
    corpus = Corpus(tmp_path, pytest.fail)
    corpus.add(entry(id=A, nodes=3))
    shutil.copytree(tmp_path / A, tmp_path / f".old-{A}")  # a backup
    for name in (".new-ideas", ".old-notes", f".old-{B}"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "mine.txt").write_text("mine")
    (tmp_path / ".lock").write_text("mine")
    before = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file() and path.parent.name != A}
    corpus.add(entry(id=A, nodes=1))
    corpus.add(entry(id=B))
    assert {path: path.read_bytes() for path in before} == before
    assert [(finding.id, finding.nodes) for finding in corpus.findings()] == [(A, 1), (B, 1)]


def test_the_index_replaces_only_what_mutfuzz_wrote(tmp_path):
    readme, other, findings = tmp_path / "README.md", tmp_path / "FINDINGS.md", [entry().finding]
    shutil.copy(FIXTURES / "v2" / "index.md", readme)
    assert write_index(tmp_path, findings) == write_index(tmp_path, []) == readme
    edited = readme.read_text().replace("0 findings", "No findings, hooray")
    readme.write_text(edited)
    assert (write_index(tmp_path, findings), findings[0].id in other.read_text()) == (other, True)
    other.write_text((FIXTURES / "v2" / "index.md").read_text() + "\nMy notes.\n")
    assert (write_index(tmp_path, findings), readme.read_text(), "My notes" in other.read_text()) == (
        None,
        edited,
        True,
    )


def test_a_withdrawn_finding_keeps_its_id_and_nothing_else(cli, tmp_path):
    corpus = Corpus(tmp_path / "corpus")
    finding, _ = corpus.add(entry(withdrawn="The comparison was wrong."))
    assert (corpus.findings(), corpus.outlines()[0].patterns) == ([], ())
    assert "The comparison was wrong." in cli("show", finding.id).out
    assert cli("export", finding.id).status == 2
    assert corpus.add(entry())[1]
    assert [again.id for again in corpus.findings()] == [finding.id]
