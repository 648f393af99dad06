"""`check`, `minimize` and `doctor`."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from mutfuzz.cli import options as o
from mutfuzz.cli.findings import print_findings
from mutfuzz.cli.output import out, print_json, print_table, progress, say
from mutfuzz.model.config import DEFAULT_BACKEND
from mutfuzz.support.errors import MutfuzzError

if TYPE_CHECKING:
    from mutfuzz.diagnose.results import CheckResult, Result

_OWN_FLAGS = ("model", "as_json", "plot", "configuration")
_LISTED_SAMPLES = 5


def _api_options(given: dict[str, Any]) -> dict[str, Any]:
    options = {**given, **given["configuration"], **{key: o.numbers(f"--{key}", given[key]) for key in ("mean", "std")}}
    return {key: value for key, value in options.items() if value is not None and key not in _OWN_FLAGS}


def check(
    model: o.Model,
    input: o.Input = None,
    shape: o.Shapes = None,
    data: o.Data = None,
    batch_size: o.BatchSize = None,
    resize: o.Resize = None,
    mean: o.Mean = None,
    std: o.Std = None,
    trust_pickle: o.TrustPickle = False,
    save: Annotated[Path | None, typer.Option(help="Keep the model and its worst sample as a crash.pt.")] = None,
    layers: Annotated[bool, typer.Option("--layers", help="Show the error by depth, as a table and a plot.")] = False,
    strict: Annotated[
        bool, typer.Option("--strict", help="Also exit 3 if a result is inconclusive or not-run.")
    ] = False,
    plot: Annotated[Path, typer.Option(help="Where --layers draws.")] = Path("layers.png"),
    timeout: o.Timeout = None,
    memory: o.Memory = None,
    as_json: o.Json = False,
    **configuration: Any,
) -> None:
    """Judge one model, on your own data if you have some, and say what is wrong."""
    options = _api_options(locals())
    from mutfuzz import api

    with progress() as update:
        result = api.check(model, **options, progress=update)
    if result.layers:
        from mutfuzz.report.plots import error_by_depth

        try:
            error_by_depth(result.layers, plot)
            say(f"drew the error by depth in {plot}")
        except MutfuzzError as error:
            say(f"no plot: {error}")
    elif layers:
        say("there is no error by depth: the model did not run, or has no graph of known operators")
    if as_json:
        print_json(result.model_dump(mode="json"))
    else:
        _print_check(result)
    raise typer.Exit(result.status)


def _way(result: "Result") -> str:
    """The route, with whatever else the table has no column for."""
    config = result.config.but(backend=DEFAULT_BACKEND, opt=0, passes=(), target="cpu")
    others = config.flags().replace(f"--route {config.route} --opt 0", "").strip()
    return f"{config.route} ({others.replace('--', '')})" if others else config.route


def _print_check(result: "CheckResult") -> None:
    def shares(ours: float | None, theirs: float | None) -> str | None:
        return None if ours is None else f"{ours:.1%} ({theirs:.1%})"

    has_data = any(r.accuracy for r in result.results)
    names_backends = any(r.backend != DEFAULT_BACKEND for r in result.results)
    rows = []
    for r in result.results:
        error = f"{r.metrics['max_abs']:.2g}" if r.metrics else None
        row = [_way(r), r.opt, r.target, r.verdict, error]
        if a := r.accuracy:
            row += [
                shares(a.top1, a.reference_top1),
                shares(a.top5, a.reference_top5),
                f"{a.disagreements} of {a.samples}",
            ]
        elif has_data:
            row += [None] * 3
        rows.append([r.backend, *row] if names_backends else row)
    more = ["top-1 (reference)", "top-5 (reference)", "changed"] if has_data else []
    columns = ["route", "opt", "target", "verdict", "max error", *more]
    print_table(["backend", *columns] if names_backends else columns, rows)
    from mutfuzz.diagnose.explain import compiler_of, focus

    if (accuracy := focus(result.results).accuracy) and accuracy.changed:
        out.print()
        changed = [
            (s.name or s.index, s.label, s.reference, s.predicted, "yes" if s.near_tie else "no")
            for s in accuracy.changed
        ]
        print_table(
            ["sample", "label", "reference", compiler_of(focus(result.results)), "near-tie"], changed[:_LISTED_SAMPLES]
        )
    if result.layers:
        out.print()
        by_depth = [(x.name, x.op, x.status, None if x.error is None else f"{x.error:.1e}") for x in result.layers]
        print_table(["layer", "operator", "status", "relative error"], by_depth)
    out.print()
    for note in result.notes:
        out.print(f"Note: {note}")
    out.print(result.diagnosis.text, style="bold")
    if result.diagnosis.workaround:
        out.print(f"Workaround (tested): {result.diagnosis.workaround}.")
    if result.diagnosis.next:
        out.print(f"Next: {result.diagnosis.next}")


def minimize(
    model: o.Model,
    corpus: o.CorpusDir = Path("corpus"),
    time: o.Time = None,
    input: o.Input = None,
    shape: o.Shapes = None,
    data: o.Data = None,
    batch_size: o.BatchSize = None,
    resize: o.Resize = None,
    mean: o.Mean = None,
    std: o.Std = None,
    trust_pickle: o.TrustPickle = False,
    timeout: o.Timeout = None,
    memory: o.Memory = None,
    as_json: o.Json = False,
    **configuration: Any,
) -> None:
    """Reduce a failing model to a few operators, and add each of its defects to the corpus."""
    options = _api_options(locals())
    from mutfuzz import api

    with progress() as update:
        result = api.minimize(model, **options, progress=update)
    for note in result.notes:
        say(f"Note: {note}")
    if not result.complete:
        say(f"Stopped early; {'the best so far is kept' if result.findings else 'no failure had shown yet'}.")
    if as_json:
        print_json({"findings": [finding.summary() for finding in result.findings], "complete": result.complete})
    elif result.findings:
        print_findings(result.findings)
        out.print(f"\nNext: {shlex.join(['mutfuzz', 'show', result.findings[0].id, '--corpus', str(corpus)])}")
    if not result.findings:
        if result.complete:
            say(f"{model}: no failure was found, so there is nothing to reduce.")
        raise typer.Exit(1)


def doctor(as_json: o.Json = False) -> None:
    """Versions, and which routes and targets work on this machine."""
    from mutfuzz.diagnose.doctor import examine

    report = examine()
    if as_json:
        print_json(report)
    else:
        out.print(", ".join(f"{name} {version}" for name, version in report["versions"].items()))
        out.print(f"{report['jobs']} jobs by default; GPUs: {', '.join(report['gpus']) or 'none'}\n")
        groups = (
            (group[:-1], name, item)
            for group in ("routes", "targets", "features")
            for name, item in report[group].items()
        )
        print_table(
            ["", "name", "works", "detail"], [(g, n, "yes" if i["ok"] else "no", i["detail"]) for g, n, i in groups]
        )
    raise typer.Exit(0 if report["ok"] else 2)
