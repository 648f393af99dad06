"""A change of settings with which a user's own model passes."""

from mutfuzz.backends import alternatives
from mutfuzz.backends.registry import backend_of
from mutfuzz.diagnose.results import Result
from mutfuzz.diagnose.session import Session
from mutfuzz.model.verdict import EXPORTER, IMPORTER, Verdict
from mutfuzz.support.errors import MutfuzzError
from mutfuzz.support.log import dropping

_MOST_TRIES = 4  # each compiles the whole model, and runs all of the data


def workaround(session: Session, failed: Result, results: list[Result], culprit: str | None) -> str | None:
    """After the changes that keep the route and the level, one that is among `results` comes before a new test."""
    config, verdicts = failed.config, {result.config: result.verdict for result in results}
    routes = [route for route in session.facts["routes"] if route in backend_of(config).routes]
    farther = list(alternatives.elsewhere(config, routes))
    if failed.stage in (EXPORTER, IMPORTER):  # no level has come into play yet
        farther = [(text, other) for text, other in farther if other.route != config.route]
    farther.sort(key=lambda candidate: candidate[1] not in verdicts)
    tries = 0 if failed.verdict == Verdict.TIMEOUT else _MOST_TRIES
    for text, other in (*alternatives.with_less(config, culprit), *farther):
        if other not in verdicts and tries:
            tries -= 1
            with dropping("that way is not open here", MutfuzzError):
                verdicts[other] = session.check(other).verdict
        if verdicts.get(other) == Verdict.PASS:
            return text
    return None
