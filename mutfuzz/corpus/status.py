"""What a run on some build means for a finding's status."""

from collections.abc import Mapping
from typing import Any

from mutfuzz.model.finding import Finding
from mutfuzz.model.verdict import Verdict
from mutfuzz.support.dates import utc_now
from mutfuzz.support.versions import version_of

_FAILURES = {verdict for verdict in Verdict if verdict.is_finding}


def reopening(finding: Finding, build: str, verdict: Verdict) -> dict[str, Any]:
    """The changes to a fixed finding that fails again. Its issue, if it has one, stays known."""
    return {
        "status": "open",
        "reopened": build,
        "came_back": utc_now(),
        "versions": finding.versions | {build: str(verdict)},
    }


def after_replay(finding: Finding, verdicts: Mapping[str, Verdict]) -> dict[str, Any]:
    """The changes that record a replay, given its verdict on each build.

    A pass is a fix only on another build than the finding's own, if no later version is known to fail and no
    build of the same version fails in this replay.
    """
    versions = finding.versions | {build: str(verdict) for build, verdict in verdicts.items()}
    failing = [build for build, verdict in verdicts.items() if verdict.is_finding]
    regressed = [build for build in failing if finding.regresses_on(build)]
    if regressed and finding.status == "fixed":
        return reopening(finding, regressed[0], verdicts[regressed[0]]) | {"versions": versions}
    failed = [finding.build, *(build for build, verdict in versions.items() if verdict in _FAILURES)]
    passing = [build for build, verdict in verdicts.items() if verdict == Verdict.PASS and build != finding.build]
    for version in map(version_of, passing):
        is_newest = all(version_of(build) <= version for build in failed)
        if is_newest and version not in map(version_of, failing):
            return {"status": "fixed", "reopened": None, "versions": versions}
    return {"versions": versions}
