"""A change of settings or of spelling with which a failing model succeeds."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from mutfuzz.backends import alternatives
from mutfuzz.backends.alternatives import Alternative
from mutfuzz.model.config import Config
from mutfuzz.model.verdict import EXPORTER, IMPORTER, Verdict
from mutfuzz.triage.explain.failing import Failing


@dataclass(frozen=True)
class Remedy:
    text: str
    works: Callable[[], bool]
    is_tested: bool  # asking whether it works takes no new test


def workaround(
    failing: Failing,
    culprit: str | None,
    most_tests: int,
    others: Sequence[Remedy] = (),
    words: Callable[[Alternative], str | None] = lambda alternative: alternative.flags,
) -> str | None:
    """The smallest change that works, of those that were tested already and at most `most_tests` others.

    `others` come before a change of level or route. An alternative for which there are no `words` is not tried.
    """
    config = failing.config
    if failing.attempts > 1:  # the failure comes and goes, so a success proves nothing
        return None
    if failing.outcome.verdict == Verdict.TIMEOUT:  # each test that fails would take minutes
        most_tests = 0
    farther = list(alternatives.elsewhere(config, failing.routes))
    if failing.outcome.stage in (EXPORTER, IMPORTER):  # no level has come into play yet
        farther = [other for other in farther if other.config.route != config.route]

    def remedies(candidates: Sequence[Alternative]) -> list[Remedy]:
        return [
            Remedy(text, partial(_succeeds, failing, other.config), failing.has_tested(other.config))
            for other in candidates
            if (text := words(other))
        ]

    near = remedies(list(alternatives.with_less(config, culprit)))
    far = sorted(remedies(farther), key=lambda remedy: not remedy.is_tested)
    for remedy in (*near, *others, *far):
        if not remedy.is_tested:
            most_tests -= 1
        if (remedy.is_tested or most_tests >= 0) and remedy.works():
            return remedy.text
    return None


def _succeeds(failing: Failing, config: Config) -> bool:
    return failing.test(config).verdict == Verdict.PASS
