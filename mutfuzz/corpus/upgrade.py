"""Bringing stored findings up to the present rules of blame and identity. Every earlier id keeps resolving."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from mutfuzz.backends import choice
from mutfuzz.corpus.screening import minimal_of, triaged_again
from mutfuzz.corpus.store import FILES, Corpus
from mutfuzz.evidence import Blame
from mutfuzz.finding import Entry, Finding
from mutfuzz.runner.sandbox import Sandbox
from mutfuzz.triage import record
from mutfuzz.triage.identify import rules
from mutfuzz.triage.identify.gather import with_pattern
from mutfuzz.triage.localize import source
from mutfuzz.triage.localize.workaround import workaround
from mutfuzz.triage.reduce.problem import Prober, Problem


def upgrade(corpus: Corpus, sandbox: Sandbox) -> Iterator[tuple[str, str | None]]:
    """Each finding's id and its new one, which is None if it lacks evidence and does not fail here."""
    for old in corpus.findings():
        entry = _renamed(old) if old.evidence else triaged_again(old, sandbox, is_public=True)
        if entry and (entry.finding.id != old.id or not old.evidence):
            kept = ("history", "found", "versions", "private", "screened")  # its `crash.pt` comes along too
            own: dict[str, Any] = {key: getattr(old, key) for key in kept} | {"merged": []}
            files = entry.files | {"crash.pt": Path(old.path, "crash.pt").read_bytes()}
            new, _ = corpus.put(Entry(entry.finding.model_copy(update=own), files))
            yield old.id, (new if new.id == old.id else corpus.merge(new.id, old.id)).id
        else:
            yield old.id, old.id if entry else None


def add_pointers(corpus: Corpus, sandbox: Sandbox) -> Iterator[Finding]:
    """Run each finding that has no `source` again, for that and for its diff, workaround and title."""
    for old in corpus.findings():
        if old.evidence and old.minimized and not old.source and (pointers := _pointers(old, sandbox)):
            yield corpus.update(old.id, **pointers)


def _renamed(old: Finding) -> Entry:
    assert old.evidence
    name = rules.id_of(old.evidence)
    patterns = [pattern.model_copy(update={"finding": name}) for pattern in old.patterns]
    finding = old.model_copy(update={"id": name, "signature": rules.signature(old.evidence), "patterns": patterns})
    return Entry(finding, {file: Path(old.path, file).read_bytes() for file in FILES[1:]})


def _pointers(old: Finding, sandbox: Sandbox) -> dict[str, Any]:
    """Nothing if it does not fail here as it did."""
    model, config, prober = minimal_of(old).model, choice.checked(old.config), Prober(sandbox)
    outcome = prober.test(model, config)
    if outcome.verdict != old.verdict:
        return {}
    problem = Problem(prober, model, config, outcome)
    assert old.evidence
    identity = with_pattern(problem, old.evidence)
    blamed = Blame(stage=old.stage, component=old.component, culprit=old.culprit, reason=old.reason)
    place = record.Place(blamed, location=source.locate(problem, identity, blamed), diff=source.diff(problem, blamed))
    place.workaround = workaround(problem, blamed)
    return record.pointers(problem, identity, place)
