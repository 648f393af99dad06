import contextlib
import io
import random
import re
import subprocess
import sys
import time
import zipfile
from pathlib import Path
from xml.etree import ElementTree

import pytest
import typer
from markdown_it import MarkdownIt
from torch import nn

from mutfuzz.corpus import replay
from mutfuzz.corpus.store import Corpus
from mutfuzz.inputs import crashfile
from mutfuzz.inputs.crashfile import Crash
from mutfuzz.model.config import Config
from mutfuzz.model.source import Source
from mutfuzz.model.verdict import Verdict
from mutfuzz.report.github import GitHub
from mutfuzz.report.issue import Repro, marker, write_cases
from mutfuzz.report.submit import submit
from mutfuzz.support.errors import MutfuzzError
from tests import fake_github
from tests.fake_github import LOSE_REPLY, LOSE_REQUEST, TOKEN, FakeGitHub
from tests.helpers import TVM, entry, graph, real_defect, reduce, stored_corpus, write_issue

ID, FIXED, CHANGED = entry().finding.id, "f" * 10, "c" * 10


@pytest.fixture(scope="module")
def python():
    with replay.Environment() as environment:
        yield environment


@pytest.fixture
def corpus(cli, python, monkeypatch):
    monkeypatch.setattr(replay, "Environment", lambda *_: contextlib.nullcontext(python))
    return stored_corpus("corpus")


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("GITHUB_TOKEN", TOKEN)
    with FakeGitHub() as fake:
        yield fake
        fake.shutdown()


def add_variant(corpus, name, old, new):
    variant = entry(id=name)
    variant.files["repro.py"] = variant.files["repro.py"].replace(old, new)
    corpus.add(variant)


def file(server, corpus, repository="owner/name", confirm=lambda issue, _: issue):
    waits, finding = [], corpus.get(ID)
    with contextlib.closing(GitHub(repository, server.url, print, waits.append)) as github:
        return (*submit(finding, write_issue(finding), corpus, github, confirm), waits)


@real_defect
def test_the_script_pasted_out_of_an_issue_fails_without_mutfuzz(cli, corpus):
    run = cli("export", ID, "--out", "out")
    text = Path("out/issue.md").read_text()
    assert re.findall("^### (.*)", text, re.M) == [
        "Expected behavior",
        "Actual behavior",
        "Environment",
        "Steps to reproduce",
        "Triage",
    ]
    assert text.startswith("# [Bug] [Relax][PyTorch] AvgPool2d")
    assert "https://github.com/apache/tvm/issues/new?title=" in run.out
    (script,) = (token.content for token in MarkdownIt().parse(text) if token.info == "python")
    assert len(script.splitlines()) < 40
    blocked = "import sys; sys.modules['mutfuzz'] = None\n"
    done = subprocess.run([sys.executable, "-c", blocked + script], capture_output=True, text=True, check=False)
    assert (done.returncode, "Tensor-likes are not close" in done.stderr) == (1, True)


@real_defect
def test_the_regression_test_fails_now_and_passes_without_the_defect(cli, corpus):
    cli("export", ID, "--format", "pytest", "--out", ".")
    text = Path(f"test_{ID}.py").read_text()
    Path("test_fixed.py").write_text(text.replace(", divisor_override=3", ""))
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "-p", "no:xdist"], capture_output=True, text=True, check=False
    )
    assert "1 failed, 1 passed" in done.stdout


@real_defect
def test_replay_and_a_refused_export(cli, corpus):
    add_variant(corpus, FIXED, b", divisor_override=3", b"")
    healthy = Crash(graph(nn.AvgPool2d(2)), entry().finding.config)  # so that its variants succeed too
    Path(corpus.get(FIXED).path, "minimal.pt").write_bytes(crashfile.dumps(healthy))
    add_variant(corpus, CHANGED, b"tvm.compile(mod,", b"tvm.compile(None,")
    run = cli("replay", "--json", "--junit", "junit.xml", "--record")
    changes = {row["id"]: (row["results"][0]["verdict"], row["results"][0]["change"]) for row in run.json}
    assert changes == {
        ID: ("wrong-result", "still fails"),
        FIXED: ("pass", "fixed"),
        CHANGED: ("crash", "fails differently"),
    }
    assert (run.status, cli("replay", FIXED).status) == (1, 0)
    assert ElementTree.parse("junit.xml").find("testsuite").attrib == {
        "name": "mutfuzz replay",
        "tests": "3",
        "failures": "2",
        "skipped": "0",
    }
    assert f"TVM {TVM}" in Path("corpus/README.md").read_text()
    refused = cli("export", FIXED)
    assert (refused.status, "no longer reproduces" in refused.err, Path("issues").exists()) == (2, True, False)


def test_a_regression_is_a_failure_after_a_pass():
    results = [
        replay.Replayed(tvm=v, verdict=r, change="fixed")
        for v, r in (("0.27.0", "crash"), ("0.9.0", "crash"), ("0.25.0", "pass"))
    ]
    replay.mark_regressions(results)
    assert [result.regression for result in results] == [True, False, False]


def test_an_interpreter_without_tvm_is_an_error(cli):
    stored_corpus("corpus")
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", "bare"], check=True)
    run = cli("replay", "--python", "bare/bin/python")
    assert (run.status, "bare/bin/python: cannot run repro scripts" in run.err) == (2, True)


def test_error_text_stays_in_its_block_and_names_nobody(tmp_path):
    message = 'oops\n```\n@someone <img src=x>\n```` File "/home/alice/venv/tvm/relax.py"'
    finding, _ = Corpus(tmp_path).add(
        entry(message=message, title="@someone <b>x</b> #1 [a](b)", nearest_pass="@team | x")
    )
    issue = write_issue(finding)
    html = re.sub(r"(?s)<pre>.*?</pre>", "", MarkdownIt().render(issue.markdown))
    assert not re.search(r"@\w|#\d|<img|<b>|<a ", html)
    assert "alice" not in issue.markdown
    assert "relax.py" in issue.body


@pytest.mark.slow
def test_an_exporter_bug_goes_to_pytorch(tmp_path):
    issue = write_issue(Corpus(tmp_path).add(entry(verdict=Verdict.EXPORTER_BUG))[0])
    assert issue.repository == "pytorch/pytorch"
    assert re.findall("^### (.*)", issue.body, re.M) == ["🐛 Describe the bug", "Versions"]


@real_defect
def test_data_that_does_not_fit_becomes_a_zip(cli, corpus):
    add_variant(
        corpus, CHANGED, b"model = Model()", f"# {random.Random(0).randbytes(40_000).hex()}\nmodel = Model()".encode()
    )
    run = cli("export", CHANGED, "--out", "out")
    assert "attach out/repro.zip" in run.out
    assert zipfile.ZipFile("out/repro.zip").namelist() == ["repro.py"]
    assert len(Path("out/issue.md").read_text()) < 5000


@real_defect
def test_submitting_from_the_command_line(cli, corpus, server, monkeypatch):
    corpus.add(entry(id=CHANGED))
    flags = ["export", "--all", "--repo", "owner/name", "--api-url", server.url]
    assert (cli(*flags).status, cli(*flags, "--submit").status, server.posts) == (0, 2, 0)
    run = cli(*flags, "--submit", "--yes", "--max-issues", 1, "--json")
    assert [report["submission"] for report in run.json] == ["filed", "not filed: --max-issues 1 is reached"]
    assert corpus.get(run.json[0]["id"]).url == server.issues[0]["html_url"]
    monkeypatch.delenv("GITHUB_TOKEN")
    monkeypatch.delenv("GH_TOKEN", raising=False)
    assert "needs a token" in cli(*flags, "--submit", "--yes").err


def test_a_finding_is_filed_once(server, corpus):
    assert file(server, corpus)[0] == "filed"
    assert (corpus.get(ID).status, file(server, corpus)[0], server.posts) == ("reported", "already reported", 1)


@pytest.mark.parametrize("search_misses_it", [False, True])
def test_a_duplicate_is_found_by_its_marker_on_a_later_page(server, corpus, search_misses_it):
    theirs = server.add("from another machine", marker(ID), indexed=not search_misses_it)
    server.incomplete = search_misses_it
    for _ in range(150):
        server.add("other", None)
    assert file(server, corpus)[:2] == ("already reported", theirs["html_url"])
    assert server.posts == 0


def test_candidates_are_shown_and_declining_sends_nothing(server, corpus):
    server.add("AvgPool2d is off", "")
    shown = []
    assert file(server, corpus, confirm=lambda _, hits: shown.extend(hits))[0] == "not filed: declined"
    assert ([hit.title for hit in shown], server.posts) == (["AvgPool2d is off"], 0)


def test_rate_limits_are_waited_out(server, corpus, monkeypatch):
    monkeypatch.setattr(time, "time", lambda: 1000)
    server.faults = [
        (429, {"message": "slow down"}, {"retry-after": 7}),
        (403, {"message": "API rate limit exceeded"}, {"x-ratelimit-remaining": 0, "x-ratelimit-reset": 1030}),
        (403, {"message": "You have exceeded a secondary rate limit"}),
    ]
    what, _, waits = file(server, corpus)
    assert (what, [wait for wait in waits if wait > 2], len(server.issues)) == ("filed", [7, 31, 240], 1)


def test_a_lost_reply_is_recovered(server, corpus):
    server.faults = [LOSE_REPLY]
    assert file(server, corpus)[:2] == ("filed", server.issues[0]["html_url"])
    assert server.posts == 1


def test_a_request_of_unknown_fate_is_not_sent_again_until_the_user_says_so(cli, server, corpus):
    server.faults = [LOSE_REQUEST]
    for words in ("may exist", "got no reply"):
        with pytest.raises(MutfuzzError, match=words):
            file(server, corpus)
    assert server.posts == 1
    cli("mark", ID, "open")
    assert file(server, corpus)[0] == "filed"


@pytest.mark.parametrize(
    ("status", "words"), [(403, "may not"), (404, "no such"), (410, "switched off"), (422, "refused")]
)
def test_a_refusal_is_explained_and_can_be_tried_again(server, corpus, status, words):
    server.faults = [(status, {"message": "no"})]
    with pytest.raises(MutfuzzError, match=f"{status}, .*{words}"):
        file(server, corpus)
    assert file(server, corpus)[0] == "filed"


def test_the_token_stays_out_of_messages(server, corpus, monkeypatch):
    monkeypatch.setenv("GITHUB_TOKEN", "ghp_wrong")
    with pytest.raises(MutfuzzError, match="401") as refusal:
        file(server, corpus)
    assert "ghp_wrong" not in str(refusal.value)


def test_a_renamed_repository_is_followed_but_not_to_another_server(server, corpus):
    with FakeGitHub() as other:
        server.moved_to = other.url
        with pytest.raises(MutfuzzError, match="token is not sent"):
            file(server, corpus, "owner/old")
        other.shutdown()
    server.moved_to = server.url
    with contextlib.closing(GitHub("owner/old", server.url, print, lambda _: None)) as github:
        assert github.create("a write keeps its body", "text") == server.issues[0]["html_url"]
    assert file(server, corpus, "owner/old")[:2] == ("filed", server.issues[1]["html_url"])
    assert all(query.startswith("repo:owner/name ") for query in server.queries)


def test_an_operator_named_like_one_of_the_search_is_only_a_word(server, corpus):
    corpus.update(ID, ops=["OR", "Not"])
    file(server, corpus)
    assert server.queries[-1] == 'repo:owner/name is:issue "OR" "Not"'


def test_an_issue_links_to_the_line_that_was_tested(tmp_path):
    source = Source(file="relax/frontend/torch/base_fx_graph_translator.py", line=7, function="_elu")
    changes = {"source": source, "code": "def _elu(self):", "diff": "-a\n+b", "workaround": "Use `dynamo=True`"}
    finding = Corpus(tmp_path).add(entry(revision="7b5acb32b", **changes))[0]
    html = MarkdownIt().render(write_issue(finding).body)
    assert (
        f'<a href="https://github.com/apache/tvm/blob/7b5acb32b/python/tvm/{source.file}#L7">{source.file}:7<' in html
    )
    assert all(text in html for text in ("def _elu(self):", "language-diff", "<code>dynamo=True</code>"))
    assert "The failure goes away without" in html
    assert "/blob/v0.27.0.post1/" in write_issue(finding.model_copy(update={"revision": None})).body
    assert "&template=bug-report.md&body=" in write_issue(finding).link()[0]


@real_defect
def test_a_group_is_filed_as_one_issue_without_what_is_filed_or_fixed(cli, corpus, server):
    reported, apart = "d" * 10, "e" * 10
    for name in (CHANGED, reported, apart):
        corpus.add(entry(id=name))
    add_variant(corpus, FIXED, b", divisor_override=3", b"")
    for name in (ID, CHANGED, FIXED, reported):
        corpus.update(name, culprit="_avg_pool2d")
    theirs = server.add("earlier", marker(reported))
    flags = ["--group", "--submit", "--yes", "--repo", "owner/name", "--api-url", server.url, "--json"]
    run = cli("export", CHANGED, *flags)
    assert (run.status, server.posts, run.json[-1]["findings"]) == (0, 1, [ID, CHANGED])
    issue = server.issues[-1]
    assert "2 failures in _avg_pool2d" in issue["title"]
    assert [token.info for token in MarkdownIt().parse(issue["body"])].count("python") == 2
    assert marker(CHANGED) in issue["body"]
    urls = [corpus.get(name).url for name in (ID, CHANGED, reported, FIXED, apart)]
    assert urls == [issue["html_url"], issue["html_url"], theirs["html_url"], None, None]


def test_scripts_of_a_group_that_do_not_fit_are_attached(tmp_path):
    finding = Corpus(tmp_path).add(entry())[0]
    issue = write_cases([Repro(finding, "small"), Repro(finding.model_copy(update={"id": CHANGED}), "x" * 70_000)])
    assert zipfile.ZipFile(io.BytesIO(issue.attachment)).namelist() == [f"repro_{CHANGED}.py"]
    assert ("small" in issue.body, len(issue.body) < 10_000) == (True, True)


@real_defect
def test_a_report_to_pytorch_follows_its_rules_for_fuzzers(cli, corpus, sandbox, server):
    entries = []
    (finding,), _ = reduce(sandbox, graph(nn.AvgPool2d(1, divisor_override=3)), Config("onnx"), entries, is_brief=True)
    corpus.add(entries[0])
    (report,) = cli("export", finding.id, "--json", "--comment", "I checked @this").json
    text = Path(report["path"]).read_text()
    *_, script = (token.content for token in MarkdownIt().parse(text) if token.info == "python")
    assert ("model.double()" in script, "atol" in script, "unmet" in report) == (True, False, False)
    assert text.index("I checked") < text.index("Generated by a fuzzer") < text.index("PyTorch version: ")
    assert (report["link"], report["form"].endswith("template=bug-report.yml")) == (None, True)
    flags = ["--submit", "--yes", "--repo", "pytorch/pytorch", "--api-url", server.url]
    assert ("your own words" in cli("export", finding.id, *flags).out, server.posts) == (True, 0)


@real_defect
@pytest.mark.parametrize("save", [str.encode, lambda text: text.replace("\n", "\r\n").encode("utf-8-sig")])
def test_an_edited_issue_is_kept_shown_and_sent_as_it_is(cli, corpus, server, save):
    cli("export", ID, "--out", "out")
    path = Path("out/issue.md")
    edited = path.read_text().replace("AvgPool2d", "a\\*pool")
    path.write_bytes(save(edited))
    again = cli("export", ID, "--out", "out")
    assert ("kept your edits" in again.out, "AvgPool2d" in again.out) == (True, False)
    assert "put the words in it" in cli("export", ID, "--out", "out", "--comment", "Hello").err
    run = cli("export", ID, "--out", "out", "--submit", "--yes", "--repo", "owner/name", "--api-url", server.url)
    (sent,) = server.issues
    assert (sent["body"], path.read_bytes()) == (edited.partition("\n\n")[2], save(edited))
    assert sent["title"].startswith("[Bug] [Relax][PyTorch] a*pool")
    assert sent["body"].strip() in run.err


@real_defect
def test_an_edit_while_the_question_is_open_is_shown_and_sent(cli, corpus, server, monkeypatch):
    def edit_and_agree(*_, **__):
        Path("out/issue.md").write_text("# Less\n\nRedacted.\n")
        return True

    monkeypatch.setattr(typer, "confirm", edit_and_agree)
    monkeypatch.setattr(sys.stdin, "isatty", lambda: True, raising=False)
    run = cli("export", ID, "--out", "out", "--submit", "--repo", "owner/name", "--api-url", server.url)
    assert (server.issues[0]["title"], server.issues[0]["body"], "Redacted." in run.err) == (
        "Less",
        "Redacted.\n",
        True,
    )


@real_defect
def test_an_untouched_draft_is_written_again_and_an_edit_is_never_sent_for_another_finding(cli, corpus):
    corpus.add(entry(id=CHANGED))
    cli("export", CHANGED, "--out", "out")
    cli("export", ID, "--out", "out", "--comment", "Hello")
    assert "Hello" in Path("out/issue.md").read_text()
    Path("out/issue.md").write_text("no title")
    assert "first line must be the title" in cli("export", ID, "--out", "out").err
    assert f"not about {CHANGED}" in cli("export", CHANGED, "--out", "out").err
    assert Path("out/issue.md").read_text() == "no title"


def test_a_fine_grained_token_that_is_refused_gets_a_hint(server, corpus, monkeypatch):
    monkeypatch.setattr(fake_github, "TOKEN", "github_pat_1")
    monkeypatch.setenv("GITHUB_TOKEN", "github_pat_1")
    server.faults = [(403, {"message": "Resource not accessible by personal access token"})]
    with pytest.raises(MutfuzzError, match="use a classic token"):
        file(server, corpus)


def test_an_issue_does_not_promise_that_the_sanitizer_sees_a_fault():
    body = write_issue(Corpus(Path(__file__).parents[1] / "corpus").get("42c0d5e9ef")).body
    assert "`compute-sanitizer` may miss it" in body


@pytest.mark.parametrize("lines", [100, 10_000])
def test_a_long_diff_is_whole_in_show_and_in_the_issue_or_its_attachment(cli, lines):
    diff = "\n".join(f"+line {number}" for number in range(lines))
    finding = Corpus(Path("corpus")).add(entry(diff=diff))[0]
    issue = write_issue(finding)
    assert diff in cli("show", finding.id).out
    archive = zipfile.ZipFile(io.BytesIO(issue.attachment)) if issue.attachment else None
    attached = "".join(archive.read(name).decode() for name in archive.namelist()) if archive else ""
    assert (diff in issue.body, diff in attached) == (lines == 100, lines != 100)
