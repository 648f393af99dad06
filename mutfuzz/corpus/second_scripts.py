"""The script that shows a finding in TVMScript alone. A finding of an earlier release gets one when it is needed."""

from collections.abc import Iterator
from pathlib import Path

from mutfuzz.backends import choice, registry
from mutfuzz.corpus.store import Corpus
from mutfuzz.model.evidence import Blame
from mutfuzz.model.finding import SECOND_SCRIPT, Finding
from mutfuzz.runner.sandbox import Sandbox


def stored(finding: Finding) -> str | None:
    """A model that is written in TVMScript has it as its only script."""
    path = Path(finding.path, "repro.py" if _is_in_own_language(finding) else SECOND_SCRIPT)
    return path.read_text(encoding="utf-8") if path.is_file() else None


def _is_in_own_language(finding: Finding) -> bool:
    return finding.config.route in registry.named(finding.backend).about.own_routes


def is_missing(finding: Finding) -> bool:
    """Whether one could be made. That takes the build, and any pass, that the finding needs."""
    is_possible = finding.is_deep and finding.is_upstream and finding.backend in registry.available()
    return is_possible and registry.named(finding.backend).has_own_language and stored(finding) is None


def made(finding: Finding, sandbox: Sandbox) -> str | None:
    from mutfuzz.corpus.screening import minimal_of  # these import PyTorch
    from mutfuzz.triage.reduce.problem import Prober
    from mutfuzz.triage.restate import restated

    model, config, prober = minimal_of(finding).model, choice.checked(finding.config), Prober(sandbox)
    cause = finding.evidence.cause if finding.evidence else None
    blame = cause.blame if cause else Blame(stage=finding.stage, component=finding.component, culprit=finding.culprit)
    outcome = prober.test(model, config)
    return restated(prober, model, config, outcome, blame) if outcome.verdict.is_finding else None


def second_script(finding: Finding) -> str | None:
    """The stored one, or else a new one. The corpus stays as it is."""
    if not is_missing(finding):
        return stored(finding) if finding.backend in registry.available() else None
    with Sandbox([f"{finding.config.route}?"], backends=[finding.backend]) as sandbox:
        return made(finding, sandbox)


def add_missing(corpus: Corpus, sandbox: Sandbox) -> Iterator[Finding]:
    """Each finding that has got one."""
    for finding in filter(is_missing, corpus.findings()):
        if script := made(finding, sandbox):
            corpus.attach(finding.id, SECOND_SCRIPT, script.encode())
            yield finding
