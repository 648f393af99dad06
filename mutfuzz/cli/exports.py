"""`export`."""

import contextlib
import sys
import tempfile
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from mutfuzz.cli import options as o
from mutfuzz.cli.output import out, print_json, say
from mutfuzz.corpus import ranking
from mutfuzz.corpus.store import Corpus
from mutfuzz.model.finding import Finding
from mutfuzz.model.verdict import Device, Verdict
from mutfuzz.support.errors import MutfuzzError, unknown

if TYPE_CHECKING:
    from mutfuzz.corpus.replay import Environment, Replayed
    from mutfuzz.report.github import GitHub, Hit
    from mutfuzz.report.issue import Issue, Repro

_FORMATS = ("issue", "pytest", "tvmscript")
_PRIVATE = "it is private, since it holds values or names from your model; --include-private exports it with them"
_SHALLOW = "it is in an exporter or importer, which TVMScript does not go through; use --format pytest"
_NO_SECOND_SCRIPT = "no script in TVMScript alone shows it here; use --format pytest"
_UNSCREENED = (
    "an earlier release stored it, maybe with values or names from your model, and it does not fail here without "
    "them; --include-private exports it as it is"
)


def export(
    ids: Annotated[list[str] | None, typer.Argument(metavar="[ID]...", help="Findings, by their ids.")] = None,
    everything: Annotated[bool, typer.Option("--all", help="Every finding, each in a folder of its own.")] = False,
    folder: Annotated[Path | None, typer.Option("--out", help="Where to write; issues/ID by default.")] = None,
    kind: Annotated[
        str, typer.Option("--format", help="issue; pytest for a regression test; tvmscript for one in TVMScript alone.")
    ] = "issue",
    by_culprit: Annotated[
        bool, typer.Option("--group", help="One issue for the findings that share a culprit.")
    ] = False,
    comment: Annotated[str, typer.Option(help="Your own words, which open the issue.")] = "",
    include_private: Annotated[
        bool, typer.Option("--include-private", help="Also export a finding that holds values or names of yours.")
    ] = False,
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
    from mutfuzz.report.drafts import as_edited
    from mutfuzz.report.github import GitHub

    if kind not in _FORMATS:
        raise MutfuzzError(f"--format: {unknown('format', kind, _FORMATS)}")
    if bool(ids) == everything:
        raise MutfuzzError("name the findings to export, or pass --all")
    if submit and (not repo or kind != "issue"):
        raise MutfuzzError("--submit needs --repo OWNER/NAME, and the format `issue`")
    if submit and not yes and not sys.stdin.isatty():
        raise MutfuzzError("--submit asks before it files; without a terminal, pass --yes")
    if by_culprit and kind != "issue":
        raise MutfuzzError("--group needs the format `issue`")
    store = Corpus(corpus, say)
    batches = _batches(store, ids or [], by_culprit)

    def approved(path: Path, issue: "Issue", candidates: list["Hit"]) -> "Issue | None":
        """What is sent is the text that was shown last, and that the file still has."""
        while True:
            say(f"This goes to {repo}, from {path}:\n\n{issue.title}\n\n{issue.body}")
            for hit in candidates:
                say(f"  may be the same: {hit.url} {hit.title}")
            if not (yes or typer.confirm(f"File this in {repo}?", err=True)):
                return None
            shown, issue = issue, as_edited(issue, path)
            if issue == shown:
                return issue

    reports: list[dict[str, Any]] = []
    with contextlib.ExitStack() as stack:
        github = stack.enter_context(contextlib.closing(GitHub(repo or "", api_url, say))) if submit else None
        environment = stack.enter_context(Environment())
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        for batch in batches:
            batch = batch if include_private else _shareable(batch, scratch, reports)
            if github and len(batch) > 1:
                batch = _without_filed(batch, store, github, reports)
            if not (cases := _reproducing(batch, environment, kind, reports)):
                continue
            finding, *others = (case.finding for case in cases)
            report: dict[str, Any] = {"id": finding.id, "path": None}
            if by_culprit:
                report["findings"] = [case.finding.id for case in cases]
            reports.append(report)
            is_alone = len(batches) == 1 and not everything
            home = folder if folder and is_alone else (folder or Path("issues")) / finding.id
            issue = _write(cases, home, kind, comment, report)
            if issue and github and sum(r.get("submission") == "filed" for r in reports) >= max_issues:
                report["submission"] = f"not filed: --max-issues {max_issues} is reached"
            elif issue and github:
                approve = partial(approved, Path(report["path"]))
                report["submission"], report["url"] = filing.submit(finding, issue, store, github, approve, others)
            elif issue and (repo or finding.is_upstream):
                address, has_body = issue.link(repo)
                report |= {"link": address} if has_body else {"link": None, "form": address}
            if not as_json:
                _print(report)
    if as_json:
        print_json(reports)
    refused = {report["id"] for report in reports if "refused" in report}
    was_named = any(store.get(name).id in refused for name in ids or ())
    raise typer.Exit(2 if refused and (was_named or len(refused) == len(reports)) else 0)


def _batches(store: Corpus, ids: list[str], by_culprit: bool) -> list[list[Finding]]:
    """The findings of each issue. A named finding brings its group, but for those that are closed."""
    named = [store.get(name) for name in ids]
    if false_alarm := next((finding for finding in named if finding.withdrawn), None):
        raise MutfuzzError(f"{false_alarm.id} was withdrawn, so there is nothing to report. {false_alarm.withdrawn}")
    if not by_culprit:
        return [[finding] for finding in named or ranking.ranked(store.findings())]
    chosen, keys = {finding.id for finding in named}, set(map(ranking.group_key, named))
    waiting = (f for f in store.findings() if f.id in chosen or f.status not in ("fixed", "wont-fix"))
    return ranking.groups(finding for finding in waiting if not named or ranking.group_key(finding) in keys)


def _shareable(batch: list[Finding], scratch: Path, reports: list[dict[str, Any]]) -> list[Finding]:
    if not all(finding.screened for finding in batch):
        from mutfuzz.corpus.screening import for_export  # it imports PyTorch

        batch = [for_export(finding, scratch) for finding in batch]
    for finding in (finding for finding in batch if finding.private):
        _refuse(finding, _PRIVATE if finding.screened else _UNSCREENED, reports)
    return [finding for finding in batch if not finding.private]


def _refuse(finding: Finding, reason: str, reports: list[dict[str, Any]]) -> None:
    reports.append({"id": finding.id, "path": None, "refused": reason})
    say(f"{finding.id}: not exported: {reason}")


def _without_filed(
    batch: list[Finding], store: Corpus, github: "GitHub", reports: list[dict[str, Any]]
) -> list[Finding]:
    from mutfuzz.report.submit import earlier

    rest = []
    for finding in batch:
        if known := earlier(finding, store, github):
            reports.append({"id": finding.id, "path": None, "submission": known[0], "url": known[1]})
            say(f"{finding.id}: left out of its group: {known[0]} {known[1] or ''}")
        else:
            rest.append(finding)
    return rest


def _reproducing(
    batch: list[Finding], environment: "Environment", kind: str, reports: list[dict[str, Any]]
) -> list["Repro"]:
    from mutfuzz.report import pytorch
    from mutfuzz.report.issue import Repro, script_of, tracker_of

    cases = []
    for finding in batch:
        replayed = environment.replay(finding)
        is_a_test_of_the_fix = kind != "issue" and replayed.change == "fixed"
        if replayed.change != "still fails" and not is_a_test_of_the_fix:
            _refuse(finding, _refusal(finding, replayed), reports)
            continue
        finding = finding.model_copy(update={"versions": finding.versions | {replayed.tvm: str(replayed.verdict)}})
        script, is_pytorchs = script_of(finding), pytorch.rules_apply(tracker_of(finding))
        strict = pytorch.strict_script(finding, script) if is_pytorchs and kind == "issue" else None
        is_strict = strict is not None and environment.replay_instead(finding, strict).change == "still fails"
        second = None if kind == "pytest" else _second_script(finding, environment, is_fixed=is_a_test_of_the_fix)
        if kind == "tvmscript" and not second:
            _refuse(finding, _NO_SECOND_SCRIPT if finding.is_deep else _SHALLOW, reports)
            continue
        second = None if kind == "issue" and second == script else second
        cases.append(Repro(finding, strict if strict and is_strict else script, is_strict, second))
    return cases


def _second_script(finding: Finding, environment: "Environment", *, is_fixed: bool) -> str | None:
    """Only one that is seen to do what the finding's own script does."""
    from mutfuzz.corpus.second_scripts import second_script

    if not (script := second_script(finding)):
        return None
    verdict = environment.replay_instead(finding, script).verdict
    return script if (verdict == Verdict.PASS if is_fixed else verdict.is_finding) else None


def _refusal(finding: Finding, replayed: "Replayed") -> str:
    if finding.device == Device.GPU and replayed.device != Device.GPU:
        return "only a GPU has shown it; export it on a machine that has one"
    if replayed.change == "not run" and finding.needs_a_device:
        return f"its script needs a device: {replayed.message or '`mutfuzz doctor` says what is missing'}"
    return f"its script no longer reproduces on version {replayed.tvm} ({replayed.change})"


def _write(cases: list["Repro"], home: Path, kind: str, comment: str, report: dict[str, Any]) -> "Issue | None":
    """Gives the issue as its file has it, which may be as the user has edited it."""
    from mutfuzz.report.drafts import as_edited, write_draft
    from mutfuzz.report.issue import ATTACHMENT, write_cases
    from mutfuzz.report.markdown import inline
    from mutfuzz.report.regression import as_pytest, as_tvms_test

    home.mkdir(parents=True, exist_ok=True)
    finding, issue = cases[0].finding, write_cases(cases, comment) if kind == "issue" else None
    path = home / ("issue.md" if issue else f"test_{finding.id}.py")
    report["path"] = str(path)
    if kind == "tvmscript":
        text = as_tvms_test(finding, cases[0].second_script or "")
    else:
        text = issue.markdown if issue else as_pytest(finding, cases[0].script)
    report["edited"] = not write_draft(path, text.encode(), finding.id)
    if issue and report["edited"]:
        issue = as_edited(issue, path)
        if inline(comment) not in issue.body:
            raise MutfuzzError(f"--comment: {path} has your edits, and is not written again; put the words in it")
    if issue and issue.attachment:
        write_draft(home / ATTACHMENT, issue.attachment, finding.id)
        report["attachment"] = str(home / ATTACHMENT)
    if issue and issue.unmet:
        report["unmet"] = list(issue.unmet)
    return issue


def _print(report: dict[str, Any]) -> None:
    others = report.get("findings", [])[1:]
    done = "kept your edits in" if report.get("edited") else "wrote"
    out.print(f"{report['id']}: {done} {report['path']}" + (f", with {', '.join(others)}" if others else ""))
    if "attachment" in report:
        out.print(f"  The data does not fit in an issue: attach {report['attachment']}")
    if "submission" in report:
        out.print(f"  {report['submission']} {report.get('url') or ''}")
    else:
        for rule in report.get("unmet", ()):
            out.print(f"  Before you file it: {rule}")
    if report.get("link"):
        out.print(f"  To file it yourself: {report['link']}")
    elif "form" in report:
        out.print(f"  To file it yourself, paste it into: {report['form']}")
