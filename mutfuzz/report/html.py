"""A campaign and its findings as one HTML file that needs no network."""

import base64
import bisect
import contextlib
import re
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import get_args

import jinja2
from markupsafe import Markup

from mutfuzz.campaign.state import State
from mutfuzz.corpus import ranking
from mutfuzz.corpus.store import Corpus
from mutfuzz.model.finding import Finding, Status
from mutfuzz.model.severity import Severity
from mutfuzz.model.trigger import table_of
from mutfuzz.model.verdict import Component, Verdict
from mutfuzz.report.issue import source_url
from mutfuzz.report.plots import over_time
from mutfuzz.support.dates import in_words, utc_now
from mutfuzz.support.units import duration

_WIDTH, _HEIGHT = 460, 130
_LONGEST_SCRIPT = 20_000
_MOST_NEW = 8  # findings that the overview names


def _curves(finding: Finding) -> dict[str, list[tuple[float, float]]]:
    """Expected and actual values as points in the picture. What is not finite goes to its top edge."""
    finite = [value for value in finding.expected if value is not None] or [0.0]
    pad = (max(finite) - min(finite)) or 1.0
    shown = [
        min(max(v, min(finite) - 2 * pad), max(finite) + 2 * pad) for v in finding.actual if v is not None
    ] + finite
    low, span = min(shown), (max(shown) - min(shown)) or 1.0

    def points(values: list[float | None]) -> list[tuple[float, float]]:
        heights = (1.0 if v is None else min(max((v - low) / span, 0), 1) for v in values)
        return [
            (round((i + 0.5) / len(values) * _WIDTH, 1), round(8 + (1 - h) * (_HEIGHT - 16), 1))
            for i, h in enumerate(heights)
        ]

    return {"expected": points(finding.expected), "actual": points(finding.actual)}


def _script(finding: Finding) -> str:
    text = Path(finding.path, "repro.py").read_text(encoding="utf-8", errors="replace")
    return text if len(text) <= _LONGEST_SCRIPT else text[:_LONGEST_SCRIPT] + "\n... the rest is in repro.py"


def _choices(findings: list[Finding]) -> dict[str, list[str]]:
    """The values that each filter offers."""
    return {
        "severity": list(Severity),
        "component": list(Component),
        "backend": sorted({finding.backend for finding in findings}),
        "op": sorted(set().union(*map(ranking.families, findings))),
        "status": list(get_args(Status)),
    }


def _breakable(name: str) -> Markup:
    """A long name or path, which may wrap after its dots and slashes."""
    return Markup("<wbr>").join(re.split(r"(?<=[./])(?=\D)", name))


def _with_code(text: str) -> Markup:
    """Text in which backticks enclose code."""
    parts = enumerate(re.split(r"`([^`]+)`", text))
    return Markup().join(Markup("<code>{}</code>").format(_breakable(part)) if i % 2 else part for i, part in parts)


def _periods(last_run: str | None) -> dict[str, datetime]:
    """When each of those began that the list can be narrowed to."""
    now = datetime.now(UTC)
    periods = {"run": datetime.fromisoformat(last_run)} if last_run else {}
    return periods | {"day": now - timedelta(days=1), "week": now - timedelta(weeks=1)}


def _plots(state: State, findings: list[Finding]) -> dict[str, str]:
    timeline, found = state.timeline(), state.found()
    silent = {f.id for f in findings if f.is_deep and f.verdict == Verdict.WRONG_RESULT}
    moments = [seconds for finding, seconds in found.items() if finding in silent]
    series = {
        "new findings": {
            "all": [(seconds, count) for seconds, _, count, _ in timeline],
            "wrong results behind the importers": [(row[0], bisect.bisect(moments, row[0])) for row in timeline],
        },
        "lines of the compiler reached": {"all": [(seconds, lines) for seconds, _, _, lines in timeline]},
    }
    return {label: base64.b64encode(over_time(curves, label)).decode() for label, curves in series.items()}


def render(workdir: Path, corpus: Path | None, warn: Callable[[str], None]) -> str:
    with contextlib.closing(State(workdir, write=False)) as state:
        status, unsupported = state.status(), state.unsupported()
        corpus = corpus or workdir / (state.get("corpus") or "../corpus")
        findings = [finding.shareable() for finding in ranking.ranked(Corpus(corpus, warn).findings())]
        plots = _plots(state, findings)
    periods = _periods(status.resumed)
    groups = ranking.groups(findings)
    environment = jinja2.Environment(loader=jinja2.PackageLoader("mutfuzz.report"), autoescape=True, trim_blocks=True)
    environment.filters.update(breakable=_breakable, with_code=_with_code, date=in_words, duration=duration)
    return environment.get_template("report.html").render(
        written=utc_now(),
        periods=periods,
        new=[finding for finding in findings if "run" in periods and finding.is_new_since(periods["run"])],
        most_new=_MOST_NEW,
        status=status,
        plots=plots,
        findings=findings,
        groups=groups,
        group_of={finding.id: number for number, group in enumerate(groups) for finding in group},
        choices=_choices(findings),
        severities=list(Severity),
        families=ranking.families,
        source_url=source_url,
        table_of=table_of,
        unsupported=unsupported,
        curves=_curves,
        script=_script,
        size=(_WIDTH, _HEIGHT),
    )
