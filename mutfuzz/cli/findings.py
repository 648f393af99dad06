"""`list`, `show`, `mark`, `merge`, `replay` and `upgrade`."""

import contextlib
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, get_args

import typer

from mutfuzz.backends import registry
from mutfuzz.backends.registry import target_of
from mutfuzz.cli import options as o
from mutfuzz.cli.output import out, print_json, print_table, progress, say
from mutfuzz.corpus.ranking import Filters, group_key, groups, ranked
from mutfuzz.corpus.status import after_replay
from mutfuzz.corpus.store import Corpus
from mutfuzz.model.config import ROUTES, Config
from mutfuzz.model.finding import PRIVATE_NOTICE, Finding, Status
from mutfuzz.model.severity import Severity
from mutfuzz.model.verdict import Component, Device
from mutfuzz.support.errors import MutfuzzError, unknown
from mutfuzz.support.files import write_file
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
    by_culprit: Annotated[bool, typer.Option("--group", help="One row for each culprit.")] = False,
    as_json: o.Json = False,
) -> None:
    """The findings in the corpus, the worst first."""
    everything = Corpus(corpus, say).findings()
    findings = Filters(severity or (), component or (), backend or (), op or (), status or ()).apply(everything)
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
    return "; ".join([finding.device, *(f"{verdict} on {name}" for name, verdict in finding.gpus.items())])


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
        "error": f.message,
        "component": f.component,
        "stage": f"{f.stage} ({_target_title(f)} only)" if f.cuda_only else f.stage,
        "culprit": None if f.culprit == f.stage else f.culprit,
        "because": f.reason,
        "source": f.source and f"\n{'':15}".join(filter(None, [str(f.source), f.code, source_url(f)])),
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
    print_table(["route", "opt", "target", "verdict"], [(c.route, c.opt, c.target, c.verdict) for c in f.matrix])
    if f.diff:
        out.print(f"\n{f.diff}")
    script = Path(f.path, "repro.py")
    out.print(f"\n# {script}")
    out.print("\n".join(line[:300] for line in script.read_text(encoding="utf-8").splitlines()))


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


def replay(
    ids: Annotated[list[str] | None, typer.Argument(metavar="[ID]...", help="All findings by default.")] = None,
    python: Annotated[list[str] | None, typer.Option(help="Use the compiler of this interpreter; repeatable.")] = None,
    device: Annotated[str, typer.Option(help=Config.device.help)] = Config.device.default,
    junit: Annotated[Path | None, typer.Option(help="Also write the results as JUnit XML.")] = None,
    record: Annotated[
        bool, typer.Option("--record", help="Store the verdicts, mark fixes, reopen regressions and write README.md.")
    ] = False,
    regressions: Annotated[
        bool, typer.Option("--regressions", help="Exit 1 only for a finding that was fixed and fails again.")
    ] = False,
    corpus: o.CorpusDir = Path("corpus"),
    as_json: o.Json = False,
) -> None:
    """Run the findings' scripts again: what still fails, what is fixed, and what fails differently."""
    from mutfuzz.corpus.replay import Environment, Replayed, mark_regressions
    from mutfuzz.report.junit import junit as as_junit

    store = Corpus(corpus, say)
    if not corpus.is_dir():
        raise MutfuzzError(f"{corpus}: no such corpus")
    findings, damaged = _replayable(store, ids or [])
    results: dict[str, list[Replayed]] = {}
    with contextlib.ExitStack() as stack, progress() as update:
        environments = [stack.enter_context(Environment(path, device)) for path in python or [""]]
        backends = list(dict.fromkeys(finding.backend for finding in findings)) or [registry.default().name]
        versions = [
            " and ".join(f"{registry.named(name).about.title} {environment.version(name)}" for name in backends)
            for environment in environments
        ]
        for done, finding in enumerate(findings):
            update(f"replaying {finding.id}", done, len(findings))
            results[finding.id] = [environment.replay(finding) for environment in environments]
            mark_regressions(results[finding.id])
            if record:
                verdicts = {result.tvm: result.verdict for result in results[finding.id]}
                store.update(finding.id, **after_replay(store.get(finding.id), verdicts))
    if record:
        _write_index(store)
    if junit:
        write_file(junit, as_junit(findings, results, regressions))
    if as_json:
        print_json(
            [{"id": name, "results": [r.model_dump(mode="json") for r in rows]} for name, rows in results.items()]
        )
    else:

        def cell(r: Replayed) -> str:
            return f"{r.verdict} ({'regression' if r.regression else r.change})"

        print_table(["id", *versions, "finding"], [(f.id, *map(cell, results[f.id]), f.title) for f in findings])
        for i, version in enumerate(versions):
            changes = Counter(rows[i].change for rows in results.values())
            out.print(
                f"{version}: {', '.join(f'{count} {change}' for change, count in changes.items()) or 'no findings'}"
            )
    failing = {name: [r for r in rows if r.verdict.is_finding] for name, rows in results.items()}
    if returned := [name for name, rows in failing.items() if any(r.was_fixed for r in rows)]:
        say(f"Regression: fixed before, and failing again: {', '.join(returned)}")
    if damaged:
        raise MutfuzzError(f"{corpus}: damaged, and so not replayed: {', '.join(damaged)}")
    raise typer.Exit(int(bool(returned) if regressions else any(failing.values())))


def _write_index(store: Corpus) -> None:
    from mutfuzz.report.index import NAMES, write_index

    path = write_index(store.root, store.findings())
    if path is None:
        say(f"{store.root}: no index was written, since {' and '.join(NAMES)} are your own.")
    elif path.name != NAMES[0]:
        say(f"{store.root / NAMES[0]} is your own, so the index is in {path}.")


def _replayable(store: Corpus, ids: Sequence[str]) -> tuple[list[Finding], list[str]]:
    """The findings whose scripts can be run, and the ids of those that are damaged."""
    from mutfuzz.corpus.replay import script_damage

    findings = [store.get(name) for name in ids] if ids else store.findings()
    whole, damaged = [], [] if ids else store.damaged()
    for finding in findings:
        if finding.withdrawn:
            say(f"{finding.id} was withdrawn, and is skipped. {finding.withdrawn}")
        elif damage := script_damage(finding):
            say(f"{finding.path}: damaged finding, skipped ({damage})")
            damaged.append(finding.id)
        else:
            whole.append(finding)
    return whole, damaged


def upgrade(
    corpus: o.CorpusDir = Path("corpus"),
    own_data: Annotated[
        bool, typer.Option("--own-data", help="Also anonymize older findings of the seeds: they ran on your --images.")
    ] = False,
    as_json: o.Json = False,
) -> None:
    """Bring stored findings up to date: anonymize yours, withdraw false alarms, and apply the present rules."""
    from mutfuzz.corpus.screening import screen
    from mutfuzz.corpus.upgrade import upgrade as upgraded
    from mutfuzz.corpus.upgrade import withdraw_false_alarms
    from mutfuzz.report.index import NAMES, is_index
    from mutfuzz.runner.sandbox import Sandbox

    if not corpus.is_dir():
        raise MutfuzzError(f"{corpus}: no such corpus")
    ids: dict[str, str | None] = {}
    store = Corpus(corpus, say)
    store.prepare()
    with Sandbox([f"{route}?" for route in ROUTES]) as sandbox, progress() as update:
        for finding in screen(store, sandbox, everything=own_data):
            is_still = "stays private: it needs your values or names, or does not fail here"
            say(f"{finding.id} {is_still if finding.private else 'now holds only synthetic values and plain names'}.")
        for finding in withdraw_false_alarms(store, sandbox):
            say(f"{finding.id} is withdrawn. {finding.withdrawn}")
        for old, new in upgraded(store, sandbox):
            ids[old] = new
            update(f"upgraded {len(ids)} findings", 0, None)
    if any(is_index(corpus / name) for name in NAMES):  # its titles may quote what is private now
        _write_index(store)
    if as_json:
        print_json([{"was": old, "id": new or old, "upgraded": bool(new)} for old, new in ids.items()])
    else:
        print_table(["was", "is"], [(old, new or "left as it is: it does not fail here") for old, new in ids.items()])
