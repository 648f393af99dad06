"""Bringing stored findings up to the present rules of blame and identity. Every earlier id keeps resolving."""

from collections.abc import Iterator
from pathlib import Path

from mutfuzz.backends import choice
from mutfuzz.backends.versions import environment_of
from mutfuzz.corpus.screening import minimal_of, triaged_again
from mutfuzz.corpus.store import FILES, Corpus
from mutfuzz.dialects.onnx.saturation import PRODUCTS
from mutfuzz.model.config import DEFAULT_BACKEND
from mutfuzz.model.finding import SECOND_SCRIPT, Entry, Finding
from mutfuzz.model.verdict import Device, Hint, Verdict
from mutfuzz.runner.sandbox import Sandbox
from mutfuzz.triage.identify import rules

_OF_THE_EMULATOR = "An earlier emulator did not run the kernel as NVIDIA's compiler builds it."
_OF_THE_REFERENCE = "An earlier release compared it with a wrong reference."


def upgrade(corpus: Corpus, sandbox: Sandbox) -> Iterator[tuple[str, str | None]]:
    """Each finding's id and its new one, which is None if it has no measured trigger and does not fail here."""
    for old in corpus.findings():
        if not Path(old.path).exists():  # it has been merged into one that came before it
            yield old.id, corpus.get(old.id).id
            continue
        is_explained = bool(old.evidence and old.evidence.cause) and old.experiments is not None
        if not (is_explained or old.is_upstream):  # it takes a pass or a build that is not at hand
            yield old.id, old.id
            continue
        entry = _renamed(old) if is_explained else triaged_again(old, sandbox, is_public=True)
        if entry is None:
            yield old.id, None
        elif is_explained and entry.finding.id == old.id:
            yield old.id, old.id
        else:
            own = {key: getattr(old, key) for key in ("history", "found", "versions", "gpus", "private", "screened")}
            files = entry.files | {"crash.pt": Path(old.path, "crash.pt").read_bytes()}
            yield old.id, corpus.supersede(old.id, Entry(entry.finding.model_copy(update=own), files)).id


def withdraw_false_alarms(corpus: Corpus, sandbox: Sandbox) -> Iterator[Finding]:
    """The wrong results that the present oracle does not uphold, on the very versions that they were found on."""
    for old in corpus.findings():
        if not _can_be_repeated(old) or sandbox.device(old.config) != old.device:
            continue
        sandbox.refresh()
        outcome = sandbox.test(minimal_of(old).model, choice.checked(old.config))
        if Hint.MISUSE in outcome.hints:
            yield corpus.update(old.id, withdrawn=f"It is a misuse of passes: {outcome.message}.")
        elif outcome.verdict == Verdict.PASS:
            why = _OF_THE_EMULATOR if old.device == Device.EMULATED else _OF_THE_REFERENCE
            yield corpus.update(old.id, withdrawn=f"It passes on the versions that it was found on. {why}")


def _can_be_repeated(finding: Finding) -> bool:
    """Other compilers and targets choose their code by the CPU at hand, and damaged memory is a matter of chance."""
    is_portable = finding.backend == DEFAULT_BACKEND and finding.target in ("cpu", "cuda")
    is_steady = finding.verdict == Verdict.WRONG_RESULT and finding.repeats == (2, 2)
    is_in_doubt = finding.config.passes or finding.device == Device.EMULATED or set(finding.ops) & set(PRODUCTS)
    here = environment_of(finding.backend)
    has_same_versions = all(finding.environment.get(name) == here.get(name) for name in (finding.backend, "torch"))
    return finding.is_upstream and is_portable and is_steady and bool(is_in_doubt) and has_same_versions


def _renamed(old: Finding) -> Entry:
    assert old.evidence
    name = rules.id_of(old.evidence)
    patterns = [pattern.model_copy(update={"finding": name}) for pattern in old.patterns]
    finding = old.model_copy(update={"id": name, "signature": rules.signature(old.evidence), "patterns": patterns})
    paths = (Path(old.path, file) for file in (*FILES[1:], SECOND_SCRIPT))
    return Entry(finding, {path.name: path.read_bytes() for path in paths if path.exists()})
