"""Which findings come first, which belong together, and which a user asked for."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import get_args

from mutfuzz.backends import registry
from mutfuzz.model.finding import Finding, Status
from mutfuzz.model.graph import family
from mutfuzz.model.severity import Severity
from mutfuzz.model.verdict import Component, Verdict
from mutfuzz.support.errors import MutfuzzError, unknown


def _rank(finding: Finding) -> tuple[object, ...]:
    return (
        list(Severity).index(finding.severity),
        finding.status in ("fixed", "wont-fix"),
        not finding.reopened,
        finding.verdict != Verdict.WRONG_RESULT,  # nobody notices it
        not finding.is_deep,
        finding.workaround is not None,
        -len(finding.routes),
        finding.found,
        finding.id,
    )


def group_key(finding: Finding) -> tuple[str, ...]:
    """Two importers may each have a converter of one name. A finding without a culprit stands alone."""
    if not finding.culprit:
        return (finding.id,)
    file = finding.source.file if finding.source and not finding.is_deep else ""
    return finding.backend, finding.component, finding.culprit, file


def groups(findings: Iterable[Finding]) -> list[list[Finding]]:
    """By culprit. The worst comes first, among the groups and in each."""
    by_key: dict[tuple[str, ...], list[Finding]] = {}
    for finding in sorted(findings, key=_rank):
        by_key.setdefault(group_key(finding), []).append(finding)
    return list(by_key.values())


def ranked(findings: Iterable[Finding]) -> list[Finding]:
    """The worst first. Those of one severity and status that share a culprit stand together."""
    tiers: dict[tuple[object, ...], list[Finding]] = {}
    for finding in sorted(findings, key=_rank):
        tiers.setdefault(_rank(finding)[:2], []).append(finding)
    return [finding for tier in tiers.values() for group in groups(tier) for finding in group]


def families(finding: Finding) -> set[str]:
    """Of its operators, as they are written and as the importer meets them."""
    lowered = finding.evidence.lowered if finding.evidence else None
    return {*map(family, finding.ops), *(call.family for call in (lowered.calls if lowered else ()))}


def _family_of(name: str) -> str:
    """Also for `torch.nn.Conv2d` and `aten.add.Tensor`."""
    parts = name.split(".")
    return family(parts[parts.index("aten") + 1] if "aten" in parts[:-1] else parts[-1])


@dataclass(frozen=True)
class Filters:
    """A finding must fit one value of each filter that has any."""

    severity: Sequence[str] = ()
    component: Sequence[str] = ()
    backend: Sequence[str] = ()
    op: Sequence[str] = ()
    status: Sequence[str] = ()
    since: datetime | None = None

    def apply(self, findings: Sequence[Finding]) -> list[Finding]:
        valid: dict[str, Collection[str]] = {
            "severity": list(Severity),
            "component": list(Component),
            "backend": {*registry.available(), *(finding.backend for finding in findings)},
            "status": get_args(Status),
        }
        for name, values in valid.items():
            wanted = getattr(self, name)
            if strange := [value for value in wanted if value not in values]:
                raise MutfuzzError(f"--{name}: {unknown(name, strange[0], map(str, values))}")
            findings = [finding for finding in findings if not wanted or getattr(finding, name) in wanted]
        if self.since:
            findings = [finding for finding in findings if finding.is_new_since(self.since)]
        operators = set(map(_family_of, self.op))
        return [finding for finding in findings if not operators or operators & families(finding)]
