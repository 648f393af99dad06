"""What a campaign needs to know of a finding."""

from dataclasses import replace

from mutfuzz.backends import choice, registry
from mutfuzz.model.finding import DefectPattern, Finding, Outline
from mutfuzz.model.verdict import Hint, Outcome, Symptom, Verdict
from mutfuzz.support.raised import Raised


def outcome_of(finding: Finding) -> Outcome:
    """Its failure, read again from the stored message."""
    if finding.symptom != Symptom.RAISED:
        return Outcome(finding.verdict, finding.stage, finding.symptom, finding.message)
    error = registry.named(finding.backend).errors.read(Raised.from_message(finding.message))
    if form := finding.evidence and finding.evidence.written:
        error = replace(error, wording=form.wording, hints=frozenset(hint for hint in Hint if hint in form.hints))
    return replace(error, verdict=finding.verdict, stage=finding.stage, site=finding.site)


def _completed(pattern: DefectPattern, finding: Finding) -> DefectPattern:
    """A pattern of format 1 does not say how its defect fails, nor that it needs CUDA."""
    if pattern.failure or finding.backend not in registry.available():
        return pattern
    needs = pattern.needs | (choice.needs(finding.config) & {"cuda"})
    changes = {"failure": outcome_of(finding).failure, "needs": needs, "needs_company": finding.nodes > 1}
    return pattern.model_copy(update=changes)


def outline(finding: Finding) -> Outline:
    stands_for_others = finding.minimized and not finding.withdrawn
    return Outline(
        finding.id,
        tuple(finding.aliases),
        finding.severity,
        finding.standing if stands_for_others else None,
        tuple(_completed(pattern, finding) for pattern in finding.patterns) if stands_for_others else (),
        finding.backend,
        finding.fixed_since if finding.status == "fixed" else None,
        tuple(version for version, verdict in finding.versions.items() if verdict == Verdict.PASS),
    )
