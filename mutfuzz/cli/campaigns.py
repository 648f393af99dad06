"""`fuzz`, `status`, `report` and `bundle`."""

import contextlib
import shlex
import signal
import sys
import time as clock
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from rich.live import Live
from rich.text import Text

from mutfuzz.cli import options as o
from mutfuzz.cli.findings import print_findings
from mutfuzz.cli.output import err, is_unread, out, print_json, progress, say
from mutfuzz.corpus.ranking import ranked
from mutfuzz.corpus.store import Corpus
from mutfuzz.model.severity import Severity
from mutfuzz.support.files import write_file
from mutfuzz.support.units import duration, parse_size

if TYPE_CHECKING:
    from mutfuzz.campaign.run import FuzzResult
    from mutfuzz.campaign.state import Status

_LOG_SECONDS = 30
_LEAST_BUNDLE = 10_000  # bytes; one case takes more
_SHOWN_REASONS = 3
_SHOWN_MISSED = 6
_NOT_SETTINGS = ("config", "as_json", "configuration")
Seeds = Annotated[
    list[str] | None, typer.Option("--model", help="A seed, a torchvision or timm name, or a file; repeatable.")
]
Seed = Annotated[int | None, typer.Option(help="The random seed.")]


def _tally(counts: dict[str, int]) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in sorted(counts.items(), key=lambda item: -item[1]))


def _lines(s: "Status") -> list[str]:
    last = "" if s.last_finding_at is None else f"; the last new one {duration(s.seconds - s.last_finding_at)} ago"
    errors = f", {s.internal_errors} internal errors" if s.internal_errors else ""
    reach = ", ".join(f"{each.reached} of {each.total} {kind}" for kind, each in s.reach.items())
    severities = ", ".join(f"{s.severities[name]} {name}" for name in Severity if name in s.severities)
    return [
        f"time      {duration(s.seconds)} ({duration(s.cpu_seconds)} of CPU)",
        f"tests     {s.tests:,} at {s.tests_per_second:.1f} a second",
        f"verdicts  {_tally(s.verdicts) or 'none yet'}",
        f"routes    {_tally(s.routes) or 'none yet'}",
        f"devices   {_tally(s.devices) or 'none yet'}",
        *(f"not run   {count:,}: {reason}" for reason, count in Counter(s.not_run).most_common(_SHOWN_REASONS)),
        f"findings  {s.findings} new, {s.known_findings} known, {s.pending} to minimize{last}",
        *([f"severity  {severities}"] if severities else []),
        *([f"outlook   {s.outlook.words}"] if s.outlook.left is not None else []),
        *([f"reach     {reach}"] if reach else []),
        f"workers   {s.workers}; restarts: {s.worker_restarts} of workers, {s.compiler_restarts} of tests{errors}",
    ]


def _worst(s: "Status") -> list[str]:
    return [f"{'' if i else 'worst':10}{f.id}  {f.severity:8}{f.component:10}{f.title}" for i, f in enumerate(s.worst)]


@contextlib.contextmanager
def _screen(is_endless: bool) -> Iterator[Callable[["Status"], None]]:
    """Live figures on a terminal, plain lines in a log. An endless campaign stops when that log's pipe closes."""
    if err.is_terminal:
        with Live(Text("starting the workers"), console=err, transient=True, refresh_per_second=2) as live:
            yield lambda status: live.update(
                Text("\n".join(["", *_lines(status), *_worst(status), "Ctrl-C stops; the same command resumes."]))
            )
        return
    last = clock.monotonic()

    def log(status: "Status") -> None:
        nonlocal last
        if clock.monotonic() - last >= _LOG_SECONDS:
            last = clock.monotonic()
            say(" | ".join(" ".join(line.split()) for line in _lines(status)))
        if is_endless and is_unread(sys.stderr):
            signal.raise_signal(signal.SIGTERM)

    say("starting the workers")
    yield log


def fuzz(
    config: Annotated[
        Path | None, typer.Argument(metavar="[CONFIG.yaml]", help="These flags as keys; flags override it.")
    ] = None,
    time: o.Time = None,
    tests: Annotated[int | None, typer.Option(min=1, help="Stop after this many more tests.")] = None,
    jobs: Annotated[int | None, typer.Option(min=1, help="Workers; by default one for each core.")] = None,
    seed: Seed = None,
    model: Seeds = None,
    op: Annotated[
        list[str] | None, typer.Option(help="Every mutant contains this PyTorch or ONNX operator; repeatable.")
    ] = None,
    corpus: Annotated[Path | None, typer.Option(help="The folder of findings; corpus by default.")] = None,
    workdir: Annotated[Path | None, typer.Option(help="The campaign's state; .mutfuzz by default.")] = None,
    scheduler: Annotated[str | None, typer.Option(help="Run on the workers of this Dask scheduler.")] = None,
    base: Annotated[
        str | None,
        typer.Option(help="Find what has broken since this build: its package's folder, a Python or a git revision."),
    ] = None,
    summary: Annotated[
        Path | None, typer.Option(help="Write the result as Markdown, for a CI job's summary, to this file.")
    ] = None,
    fail_on_new: Annotated[bool, typer.Option("--fail-on-new", help="Exit 1 if this run adds a finding.")] = False,
    whole_share: Annotated[
        float | None, typer.Option(help="The share of time for whole mutants; 0.05 by default.")
    ] = None,
    guided: Annotated[bool | None, typer.Option("--guided/--unguided", help="Steer by coverage and yield.")] = None,
    pretrained: Annotated[bool, typer.Option("--pretrained", help="Download the seeds' trained weights.")] = False,
    images: Annotated[str | None, typer.Option(help="A folder of images to feed the seeds.")] = None,
    trust_pickle: o.TrustPickle = False,
    timeout: o.Timeout = None,
    memory: o.Memory = None,
    as_json: o.Json = False,
    **configuration: Any,
) -> None:
    """Run a campaign, or resume the one in the work directory."""
    given = {key: value for key, value in locals().items() if key not in _NOT_SETTINGS}
    options = {key: value for key, value in given.items() if value is not False or key == "guided"} | configuration
    from mutfuzz.campaign.run import run_campaign
    from mutfuzz.campaign.settings import DEFAULT_CORPUS, load_settings
    from mutfuzz.report import change

    settings = load_settings(config, options)
    with _screen(not (settings.time or settings.tests)) as watch:
        result = run_campaign(settings, say, watch)
    result.new = ranked(result.new)
    if settings.summary:
        write_file(settings.summary, change.markdown(result).encode())
    if as_json:
        print_json({**result.model_dump(mode="json", exclude={"new"}), "new": [f.summary() for f in result.new]})
    else:
        _print_run(result, [] if settings.corpus == Path(DEFAULT_CORPUS) else ["--corpus", str(settings.corpus)])
    raise typer.Exit(int(bool(result.new and (settings.fail_on_new or settings.base))))


def _print_run(result: "FuzzResult", where: list[str]) -> None:
    from mutfuzz.report import change

    if result.changed != []:
        out.print("\n".join(_lines(result)))
        _print_focus(result)
    if result.changed is not None:
        out.print(f"\n{change.verdict(result)}")
    if result.new:
        out.print(f"\nNew in this run, in {where[-1] if where else 'corpus'}:")
        print_findings(result.new)
        for finding in (finding for finding in result.new if finding.commit):
            out.print(f"{finding.id} came with {finding.commit}")
        out.print(f"\nNext: {shlex.join(['mutfuzz', 'show', result.new[0].id, *where])}")
        out.print(f"      {shlex.join(['mutfuzz', 'export', result.new[0].id, *where])}")
    elif result.changed is None:
        summary = "Nothing new in this run" if result.tests_of_this_run else "No test was run this time"
        out.print(f"\n{summary}; the same command goes on.\nNext: {shlex.join(['mutfuzz', 'list', *where])}")


def _print_focus(figures: "Status") -> None:
    from mutfuzz.report import change

    for tally in figures.rewrites:
        out.print(f"\n{change.of_a_pass(tally)}")
    if figures.changed:
        rows = change.table(figures.changed)
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        out.print("\n" + "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows))


def status(workdir: o.Workdir = Path(".mutfuzz"), as_json: o.Json = False) -> None:
    """A campaign's figures, also while it runs."""
    from mutfuzz.campaign.state import State, is_running

    with contextlib.closing(State(workdir, write=False)) as state:
        figures = state.status()
    figures.running = is_running(workdir)
    if as_json:
        print_json(figures.model_dump(mode="json"))
    else:
        out.print(
            "\n".join([f"campaign  {'running' if figures.running else 'stopped'}", *_lines(figures), *_worst(figures)])
        )
        _print_missed(figures)
        _print_focus(figures)


def _print_missed(figures: "Status") -> None:
    missed = {kind: each.missed for kind, each in figures.reach.items() if each.missed}
    if missed:
        out.print("\nNever reached (`--json` and `mutfuzz report` name them all):")
    for kind, names in missed.items():
        more = f" and {len(names) - _SHOWN_MISSED} more" if len(names) > _SHOWN_MISSED else ""
        out.print(f"  {kind:12}{', '.join(names[:_SHOWN_MISSED])}{more}")


def report(
    file: Annotated[Path, typer.Option("--out", help="The HTML file to write.")] = Path("report.html"),
    workdir: o.Workdir = Path(".mutfuzz"),
    corpus: Annotated[Path | None, typer.Option(help="The folder of findings; the campaign's by default.")] = None,
    as_json: o.Json = False,
) -> None:
    """A campaign and its findings as one offline HTML file."""
    from mutfuzz.report.html import render

    write_file(file, render(workdir, corpus, say).encode())
    if as_json:
        print_json({"path": str(file)})
    else:
        out.print(f"wrote {file}")


def bundle_create(
    cases: Annotated[
        list[str] | None, typer.Argument(metavar="[MODEL]...", help="Pack these instead of mutants.")
    ] = None,
    file: Annotated[Path, typer.Option("--out", help="The bundle to write.")] = Path("bundle.zip"),
    max_size: Annotated[str, typer.Option(help="The bundle's size limit.")] = "50MB",
    tests: Annotated[int, typer.Option(min=1, help="How many mutants to pack.")] = 100,
    seed: Seed = None,
    model: Seeds = None,
    corpus: Annotated[
        Path | None, typer.Option(help="Pack the emulator's findings in this corpus, and mutants that pass on it.")
    ] = None,
    as_json: o.Json = False,
    **configuration: Any,
) -> None:
    """Compile mutants for another machine; for CUDA unless --target says otherwise."""
    from mutfuzz.campaign.bundle.create import create
    from mutfuzz.campaign.settings import load_settings

    flags = {"tests": tests, "seed": seed, "model": model, **configuration}
    settings = load_settings(None, flags | {"target": configuration["target"] or ["cuda"]})
    with progress() as update:
        store, limit = Corpus(corpus, say) if corpus else None, parse_size(max_size, "--max-size", _LEAST_BUNDLE)
        made = create(file, settings, cases or [], store, limit, lambda text: update(text, 0, None))
    if as_json:
        print_json(made)
    else:
        skipped = _tally(made["skipped"])
        out.print(
            f"wrote {file}: {made['cases']} cases, {made['bytes'] / 2**20:.1f} MB"
            + (f"; left out: {skipped}" if skipped else "")
        )
        out.print(f"There: {shlex.join(['python', file.name, 'results.zip'])}")
        out.print(f"Back here: {shlex.join(['mutfuzz', 'bundle', 'judge', str(file), 'results.zip'])}")


def bundle_judge(
    file: Annotated[Path, typer.Argument(metavar="BUNDLE")],
    results: Path,
    corpus: o.CorpusDir = Path("corpus"),
    as_json: o.Json = False,
) -> None:
    """Judge a bundle's results, and add what failed to the corpus."""
    from mutfuzz.campaign.bundle.judge import judge

    judged = judge(file, results, Corpus(corpus, say), say)
    if as_json:
        print_json(judged)
    else:
        out.print(f"{judged['tests']} cases on {judged['device']}: {_tally(judged['verdicts'])}")
        answers = {True: "agrees", False: "disagrees", None: "says nothing"}
        if compared := judged["compared"]:
            out.print(f"with the emulator, the GPU: {_tally(Counter(answers[row['agrees']] for row in compared))}")
        for row in (row for row in compared if row["finding"] or not row["agrees"]):
            out.print(f"{row['finding'] or row['case']}  {row['emulated']} on the emulator, {row['gpu']} on the GPU")
        for finding in judged["findings"]:
            out.print(f"{finding['id']}  {finding['title']}")
