"""`replay` and `upgrade`, which run stored findings again."""

import contextlib
import functools
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from mutfuzz.backends import registry
from mutfuzz.cli import options as o
from mutfuzz.cli.output import out, print_json, print_table, progress, say
from mutfuzz.corpus.status import after_replay
from mutfuzz.corpus.store import Corpus
from mutfuzz.model.config import ROUTES, Config
from mutfuzz.model.finding import Finding
from mutfuzz.support.errors import MutfuzzError
from mutfuzz.support.files import write_file

if TYPE_CHECKING:
    from mutfuzz.corpus.replay import Environment, Replayed
    from mutfuzz.runner.sandbox import Sandbox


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
    from mutfuzz.corpus.replay import Environment, mark_regressions
    from mutfuzz.report.junit import junit as as_junit
    from mutfuzz.runner.sandbox import Sandbox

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
        sandbox = functools.cache(lambda: stack.enter_context(Sandbox([], backends=backends)))
        for done, finding in enumerate(findings):
            update(f"replaying {finding.id}", done, len(findings))
            results[finding.id] = [_verified(finding, environment, sandbox) for environment in environments]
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

        def cell(r: "Replayed") -> str:
            return f"{r.verdict} ({'regression' if r.regression else r.change})"

        print_table(["id", *versions, "finding"], [(f.id, *map(cell, results[f.id]), f.title) for f in findings])
        for i, version in enumerate(versions):
            changes = Counter(rows[i].change for rows in results.values())
            out.print(
                f"{version}: {', '.join(f'{count} {change}' for change, count in changes.items()) or 'no findings'}"
            )
        for finding in findings:
            for version, result in zip(versions, results[finding.id], strict=True):
                if result.remaining:
                    remaining = "; ".join(result.remaining)
                    out.print(f"{finding.id}: its script succeeds on {version}, but it still fails {remaining}.")
                if result.untried:
                    out.print(f"{finding.id}: the fix could not be tried {'; '.join(result.untried)}.")
    failing = {name: [r for r in rows if r.verdict.is_finding] for name, rows in results.items()}
    if returned := [name for name, rows in failing.items() if any(r.was_fixed for r in rows)]:
        say(f"Regression: fixed before, and failing again: {', '.join(returned)}")
    if damaged:
        raise MutfuzzError(f"{corpus}: damaged, and so not replayed: {', '.join(damaged)}")
    raise typer.Exit(int(bool(returned) if regressions else any(failing.values())))


def _verified(finding: Finding, environment: "Environment", sandbox: Callable[[], "Sandbox"]) -> "Replayed":
    """The sandbox starts only once there is a fix to verify."""
    from mutfuzz.corpus.replay import may_be_a_new_fix

    replayed = environment.replay(finding)
    if not may_be_a_new_fix(finding, replayed):
        return replayed
    from mutfuzz.corpus.fixes import Verification  # it imports PyTorch

    return Verification(finding, environment, sandbox()).of(replayed)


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
    from mutfuzz.corpus.second_scripts import add_missing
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
        for finding in add_missing(store, sandbox):
            update(f"{finding.id} now has a script in TVMScript", 0, None)
    if any(is_index(corpus / name) for name in NAMES):  # its titles may quote what is private now
        _write_index(store)
    if as_json:
        print_json([{"was": old, "id": new or old, "upgraded": bool(new)} for old, new in ids.items()])
    else:
        print_table(["was", "is"], [(old, new or "left as it is: it does not fail here") for old, new in ids.items()])
