"""A campaign and its findings as one HTML file that needs no network."""

import base64
import contextlib
from collections.abc import Callable
from pathlib import Path
from typing import get_args

import jinja2

from mutfuzz.campaign.state import State
from mutfuzz.corpus import ranking
from mutfuzz.corpus.store import Corpus
from mutfuzz.model.finding import Finding, Status
from mutfuzz.model.severity import Severity
from mutfuzz.model.trigger import table_of
from mutfuzz.model.verdict import Component
from mutfuzz.report.issue import source_url
from mutfuzz.report.plots import over_time

_WIDTH, _HEIGHT = 460, 130
_LONGEST_SCRIPT = 20_000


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


def render(workdir: Path, corpus: Path | None, warn: Callable[[str], None]) -> str:
    with contextlib.closing(State(workdir, write=False)) as state:
        status, timeline, unsupported, found = (state.status(), state.timeline(), state.unsupported(), state.found())
        corpus = corpus or workdir / (state.get("corpus") or "../corpus")
    plots = {
        label: base64.b64encode(over_time({label: [(row[0], row[column]) for row in timeline]}, label)).decode()
        for label, column in (("new findings", 2), ("lines of the compiler reached", 3))
    }
    findings = [finding.shareable() for finding in ranking.ranked(Corpus(corpus, warn).findings())]
    groups = ranking.groups(findings)
    environment = jinja2.Environment(loader=jinja2.PackageLoader("mutfuzz.report"), autoescape=True, trim_blocks=True)
    return environment.get_template("report.html").render(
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
        found=found,
        unsupported=unsupported,
        curves=_curves,
        script=_script,
        size=(_WIDTH, _HEIGHT),
    )
