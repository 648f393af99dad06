"""Anonymizing the findings of earlier releases, which stored a user's values and names as they were."""

from collections.abc import Iterator
from pathlib import Path

from mutfuzz.backends import choice
from mutfuzz.corpus.store import Corpus
from mutfuzz.inputs import crashfile
from mutfuzz.inputs.crashfile import Crash
from mutfuzz.model.finding import Entry, Finding
from mutfuzz.runner.sandbox import Sandbox
from mutfuzz.support.errors import MutfuzzError, brief
from mutfuzz.triage.anonymize.search import is_synthetic
from mutfuzz.triage.minimize import Minimizer
from mutfuzz.triage.reduce.problem import Prober


def minimal_of(finding: Finding) -> Crash:
    path = Path(finding.path, "minimal.pt")
    try:
        return crashfile.loads(path.read_bytes())
    except Exception as error:
        raise MutfuzzError(f"{path}: cannot be loaded: {brief(error)}") from error


def triaged_again(old: Finding, sandbox: Sandbox, *, is_public: bool) -> Entry | None:
    """None if it does not fail here as it did."""
    entries: list[Entry] = []
    Minimizer(Prober(sandbox), entries.append, is_public=is_public).run(minimal_of(old), choice.checked(old.config))
    return next((entry for entry in entries if entry.finding.verdict == old.verdict), None)


def screened(old: Finding, sandbox: Sandbox) -> Entry | None:
    """The finding with synthetic values and plain names, under its own id. None if there is none such here."""
    entry = triaged_again(old, sandbox, is_public=False)
    if entry is None or entry.finding.private:
        return None
    patterns = [pattern.model_copy(update={"finding": old.id}) for pattern in entry.finding.patterns]
    return Entry(entry.finding.model_copy(update={**old.users_own, "id": old.id, "patterns": patterns}), entry.files)


def screen(corpus: Corpus, sandbox: Sandbox, *, everything: bool) -> Iterator[Finding]:
    """Each older finding that may be a user's, as it is stored afterwards; with `everything`, each older one."""
    for old in corpus.findings():
        if not old.screened and (old.private or everything):
            hidden = corpus.make_private(old.id)
            entry = screened(old, sandbox)
            yield corpus.put(entry)[0] if entry else hidden


def for_export(finding: Finding, scratch: Path) -> Finding:
    """An older finding as it may be shown, with its files under `scratch`. The corpus stays as it is."""
    if finding.screened:
        return finding
    if is_synthetic(minimal_of(finding).model):
        return finding.model_copy(update={"private": False})
    with Sandbox([f"{finding.config.route}?"], backends=[finding.backend]) as sandbox:
        entry = screened(finding, sandbox)
    return Corpus(scratch / finding.id).put(entry)[0] if entry else finding.model_copy(update={"private": True})
