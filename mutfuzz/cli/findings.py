"""`list`, `show`, `mark` and `merge`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, get_args

import typer

from mutfuzz.backends.registry import target_of
from mutfuzz.cli import options as o
from mutfuzz.cli.output import out, print_json, print_table, say
from mutfuzz.corpus.ranking import Filters, group_key, groups, ranked
from mutfuzz.corpus.store import Corpus
from mutfuzz.model.finding import PRIVATE_NOTICE, SECOND_SCRIPT, Finding, Status
from mutfuzz.model.severity import Severity
from mutfuzz.model.verdict import Component, Device, Verdict
from mutfuzz.support.dates import in_words, parse_moment
from mutfuzz.support.errors import MutfuzzError, unknown
from mutfuzz.support.log import dropping

Id = Annotated[str, typer.Argument(metavar="ID", help="A finding's id, or the start of it.")]


def _status(finding: Finding) -> str:
    status = "reopened" if finding.reopened and finding.status == "open" else finding.status
    return f"{status}, private" if finding.private else status


def print_findings(findings: Sequence[Finding]) -> None:
    rows = [(f.id, f.severity, f.verdict, f.component, f.culprit, _status(f), f.title) for f in findings]
    print_table(["id", "severity", "verdict", "component", "culprit", "status", "finding"], rows)


def _filter(text: str) -> Any:
    return typer.Option(help=f"{text}; repeatable.", rich_help_panel="Filters", show_default=False)


def list_findings(
    corpus: o.CorpusDir = Path("corpus"),
    severity: Annotated[list[str] | None, _filter(", ".join(Severity))] = None,
    component: Annotated[list[str] | None, _filter(", ".join(Component))] = None,
    backend: Annotated[list[str] | None, _filter("A compiler")] = None,
    op: Annotated[list[str] | None, _filter("An operator, by its torch or ONNX name")] = None,
    status: Annotated[list[str] | None, _filter(", ".join(get_args(Status)))] = None,
    since: Annotated[
        str | None,
        typer.Option(help="Found since this date or within this time: 2026-12-24, 12h, 7d.", rich_help_panel="Filters"),
    ] = None,
    by_culprit: Annotated[bool, typer.Option("--group", help="One row for each culprit.")] = False,
    as_json: o.Json = False,
) -> None:
    """The findings in the corpus, the worst first."""
    moment = None if since is None else parse_moment(since, "--since")
    filters = Filters(severity or (), component or (), backend or (), op or (), status or (), moment)
    everything = Corpus(corpus, say).findings()
    findings = filters.apply(everything)
    if as_json and by_culprit:
        print_json([group[0].summary() | {"findings": [f.id for f in group]} for group in groups(findings)])
    elif as_json:
        print_json([finding.summary() for finding in ranked(findings)])
    elif not everything:
        say(f"{corpus}: no findings; `mutfuzz fuzz` looks for some.")
    elif not findings:
        say(f"{corpus}: none of its {len(everything)} findings fits these filters.")
    elif by_culprit:
        rows = [(f.id, f.severity, f.component, f.culprit, 1 + len(rest), f.title) for f, *rest in groups(findings)]
        print_table(["worst", "severity", "component", "culprit", "findings", "the worst of them"], rows)
    else:
        print_findings(ranked(findings))
    if older := sum(finding.private and not finding.screened for finding in everything):
        say(f"{corpus}: {older} findings of an earlier release may hold your data; `mutfuzz upgrade` replaces it.")


def _target_title(finding: Finding) -> str:
    """A finding can be shown even if its backend or target is someone else's, and is not loaded here."""
    with dropping("the finding's target is unknown", MutfuzzError):
        return target_of(finding.config).title
    return finding.target


def _device(finding: Finding) -> str | None:
    if finding.device == Device.CPU:
        return None
    own = f"{finding.device} ({finding.runs_on})" if finding.runs_on else finding.device
    others = [f"confirmed by {', '.join(finding.confirmed_by)}"] if finding.confirmed_by else []
    return "; ".join([own, *others, *(f"{verdict} on {name}" for name, verdict in finding.gpus.items())])


def show(finding_id: Id, corpus: o.CorpusDir = Path("corpus"), as_json: o.Json = False) -> None:
    """One finding, with its script."""
    store = Corpus(corpus, say)
    f = store.get(finding_id)
    if as_json:
        print_json(f.model_dump(mode="json"))
        return
    from mutfuzz.report.issue import source_url

    siblings = [other.id for other in store.findings() if other.id != f.id and group_key(other) == group_key(f)]
    out.print(f"{f.id}  {f.title}\n", style="bold")
    facts = {
        "withdrawn": f.withdrawn,
        "verdict": f"{f.verdict}, in {f.repeats[0]} of {f.repeats[1]} fresh processes",
        "severity": f.severity,
        "found": in_words(f.found),
        "trigger": f"\n{'':15}".join(f.trigger),
        "error": f.message,
        "component": f.component,
        "stage": f"{f.stage} ({_target_title(f)} only)" if f.cuda_only and not f.targets[1:] else f.stage,
        "targets": ", ".join(f.targets) if f.targets[1:] else None,
        "culprit": None if f.culprit == f.stage else f.culprit,
        "because": f.reason,
        "source": f.source and f"\n{'':15}".join(filter(None, [str(f.source), f.code, source_url(f)])),
        "not in": f.base,
        "brought by": f.commit,
        "same culprit": ", ".join(siblings),
        "workaround": f.workaround,
        "configuration": f.config.flags(),
        "device": _device(f),
        "first differs": f.first_divergence,
        "status": f"{f.status} {f.url or ''}" + ("" if f.minimized else " (not fully minimized)"),
        "private": f.private and PRIVATE_NOTICE,
        "reopened": f.reopened and f"it was fixed, and came back on {f.reopened}",
        "also known as": ", ".join(f.aliases),
        "versions": ", ".join(f"{version} {verdict}" for version, verdict in sorted(f.versions.items())),
        "mutations": f"\n{'':15}".join(f.history),
    }
    for name, text in facts.items():
        if text:
            out.print(f"{name:15}{text}")
    out.print()
    _print_evidence(f)
    if f.diff:
        out.print(f"\n{f.diff}")
    script = Path(f.path, "repro.py")
    out.print(f"\n# {script}")
    out.print("\n".join(line[:300] for line in script.read_text(encoding="utf-8").splitlines()))
    if (second := Path(f.path, SECOND_SCRIPT)).is_file():
        out.print(f"\n{second} shows the same in TVMScript alone.")


def _print_evidence(finding: Finding) -> None:
    if finding.lines:
        out.print("The likeliest lines:")
        for line in finding.lines:
            out.print(f"  {line}\n      {line.code}\n      ({line.reason})")
        out.print()
    if finding.experiments:
        by_result = sorted(finding.experiments, key=lambda each: (each.verdict != Verdict.PASS, each.result))
        print_table(["with one change", "the test"], dict.fromkeys((each.change, each.result) for each in by_result))
        out.print()
    rows = [(cell.route, cell.opt, cell.target, cell.verdict, cell.message) for cell in finding.matrix]
    print_table(["route", "opt", "target", "verdict", "if it fails in another way"], rows)


def mark(
    finding_id: Id,
    status: Annotated[str, typer.Argument(help="open, reported, fixed or wont-fix.")],
    url: Annotated[str | None, typer.Option(help="The issue's address.")] = None,
    corpus: o.CorpusDir = Path("corpus"),
    as_json: o.Json = False,
) -> None:
    """Set a finding's status."""
    if status not in get_args(Status):
        raise MutfuzzError(unknown("status", status, get_args(Status)))
    store = Corpus(corpus, say)
    url = url or store.get(finding_id).url
    if (status == "reported" and not url) or (url and not url.startswith(("https://", "http://"))):
        raise MutfuzzError("--url: give the issue's address, starting with https://")
    _print_one(store.update(finding_id, status=status, url=url, submitting=None, reopened=None), as_json)


def merge(
    keep: Annotated[str, typer.Argument(help="The finding that stays.")],
    duplicate: Annotated[str, typer.Argument(help="The finding that becomes part of it.")],
    corpus: o.CorpusDir = Path("corpus"),
    as_json: o.Json = False,
) -> None:
    """Make two findings of one defect into one."""
    _print_one(Corpus(corpus, say).merge(keep, duplicate), as_json)


def _print_one(finding: Finding, as_json: bool) -> None:
    if as_json:
        print_json(finding.summary())
    else:
        print_findings([finding])
