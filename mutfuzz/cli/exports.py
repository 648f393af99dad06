"""`export`."""

import contextlib
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from mutfuzz.cli import options as o
from mutfuzz.cli.output import out, print_json, say
from mutfuzz.corpus.store import Corpus, write_file
from mutfuzz.errors import MutfuzzError, unknown
from mutfuzz.finding import Finding
from mutfuzz.verdict import Device

if TYPE_CHECKING:
    from mutfuzz.report.github import Hit
    from mutfuzz.report.issue import Issue

_FORMATS = ("issue", "pytest")


def export(
    ids: Annotated[list[str] | None, typer.Argument(metavar="[ID]...", help="Findings, by their ids.")] = None,
    everything: Annotated[bool, typer.Option("--all", help="Every finding, each in a folder of its own.")] = False,
    folder: Annotated[Path | None, typer.Option("--out", help="Where to write; issues/ID by default.")] = None,
    kind: Annotated[str, typer.Option("--format", help="issue, or pytest for a regression test.")] = "issue",
    submit: Annotated[
        bool, typer.Option("--submit", help="File it, with the token in GITHUB_TOKEN or GH_TOKEN.")
    ] = False,
    repo: Annotated[str | None, typer.Option(help="OWNER/NAME.")] = None,
    yes: Annotated[bool, typer.Option("--yes", help="File without asking.")] = False,
    max_issues: Annotated[int, typer.Option(min=1, help="The most issues to file in this run.")] = 3,
    api_url: Annotated[
        str, typer.Option(help="For GitHub Enterprise: https://HOST/api/v3.")
    ] = "https://api.github.com",
    corpus: o.CorpusDir = Path("corpus"),
    as_json: o.Json = False,
) -> None:
    """Write findings as GitHub issues, after checking that they still fail. Nothing is sent without --submit."""
    from mutfuzz.corpus.replay import Environment
    from mutfuzz.report import submit as filing
    from mutfuzz.report.github import GitHub

    if kind not in _FORMATS:
        raise MutfuzzError(f"--format: {unknown('format', kind, _FORMATS)}")
    if bool(ids) == everything:
        raise MutfuzzError("name the findings to export, or pass --all")
    if submit and (not repo or kind != "issue"):
        raise MutfuzzError("--submit needs --repo OWNER/NAME, and the format `issue`")
    if submit and not yes and not sys.stdin.isatty():
        raise MutfuzzError("--submit asks before it files; without a terminal, pass --yes")
    store = Corpus(corpus, say)
    findings = [store.get(name) for name in ids] if ids else store.findings()

    def confirm(issue: "Issue", candidates: list["Hit"]) -> bool:
        for hit in candidates:
            say(f"  may be the same: {hit.url} {hit.title}")
        return yes or typer.confirm(f"File {issue.title!r} in {repo}?", err=True)

    reports: list[dict[str, Any]] = []
    with contextlib.ExitStack() as stack:
        github = stack.enter_context(contextlib.closing(GitHub(repo or "", api_url, say))) if submit else None
        environment = stack.enter_context(Environment())
        for finding in findings:
            replayed = environment.replay(finding)
            report: dict[str, Any] = {"id": finding.id, "path": None}
            reports.append(report)
            if replayed.change != "still fails":
                report["refused"] = f"its script no longer reproduces on version {replayed.tvm} ({replayed.change})"
                if finding.device == Device.GPU and replayed.device != Device.GPU:
                    report["refused"] = "only a GPU has shown it; export it on a machine that has one"
                elif replayed.change == "not run" and finding.needs_a_device:
                    reason = replayed.message or "`mutfuzz doctor` says what is missing"
                    report["refused"] = f"its script needs a GPU or the emulator: {reason}"
                say(f"{finding.id}: not exported: {report['refused']}")
                continue
            finding = finding.model_copy(update={"versions": finding.versions | {replayed.tvm: str(replayed.verdict)}})
            home = (
                folder if folder and len(findings) == 1 and not everything else (folder or Path("issues")) / finding.id
            )
            issue = _write(finding, home, kind, report)
            if issue and github:
                if sum(r.get("submission") == "filed" for r in reports) >= max_issues:
                    report["submission"] = f"not filed: --max-issues {max_issues} is reached"
                else:
                    report["submission"], report["url"] = filing.submit(finding, issue, store, github, confirm)
            elif issue:
                report["link"] = issue.link(repo)
            if not as_json:
                _print(report)
    if as_json:
        print_json(reports)
    refused = sum("refused" in report for report in reports)
    raise typer.Exit(2 if refused and (ids or refused == len(reports)) else 0)


def _write(finding: Finding, home: Path, kind: str, report: dict[str, Any]) -> "Issue | None":
    from mutfuzz.report.issue import ATTACHMENT, as_pytest, write_issue

    home.mkdir(parents=True, exist_ok=True)
    issue = write_issue(finding) if kind == "issue" else None
    path = home / ("issue.md" if issue else f"test_{finding.id}.py")
    write_file(path, (issue.markdown if issue else as_pytest(finding)).encode())
    report["path"] = str(path)
    if issue and issue.attachment:
        write_file(home / ATTACHMENT, issue.attachment)
        report["attachment"] = str(home / ATTACHMENT)
    return issue


def _print(report: dict[str, Any]) -> None:
    out.print(f"{report['id']}: wrote {report['path']}")
    if "attachment" in report:
        out.print(f"  The data does not fit in an issue: attach {report['attachment']}")
    if "submission" in report:
        out.print(f"  {report['submission']} {report.get('url') or ''}")
    if report.get("link"):
        out.print(f"  To file it yourself: {report['link']}")
