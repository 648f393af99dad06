"""A user's own model as a failing test, so that `check` explains it with the code that `minimize` uses."""

from mutfuzz.backends.monitor import IllFormed, Probe, Step
from mutfuzz.backends.registry import backend_of
from mutfuzz.diagnose.results import Result
from mutfuzz.diagnose.session import Session
from mutfuzz.model.config import Config
from mutfuzz.model.verdict import Outcome, Verdict
from mutfuzz.support.errors import MutfuzzError

_PLAIN = Probe()


class FailingModel:
    """Each test runs the batch that holds `sample`, or all of the data if that is None."""

    attempts = 1

    def __init__(self, session: Session, failed: Result, results: list[Result], sample: int | None) -> None:
        self.config, self.outcome = failed.config, Outcome(failed.verdict, failed.stage)
        self._session, self._sample = session, sample
        self._verdicts = {(result.config, _PLAIN): result.verdict for result in results}

    @property
    def routes(self) -> tuple[str, ...]:
        return tuple(route for route in self._session.facts["routes"] if route in backend_of(self.config).routes)

    def test(self, config: Config, probe: Probe = _PLAIN, *, again: bool = False) -> Outcome:
        if again or (config, probe) not in self._verdicts:
            try:
                self._verdicts[config, probe] = self._session.check(config, self._sample, probe).verdict
            except MutfuzzError:  # that way is not open on this machine
                self._verdicts[config, probe] = Verdict.NOT_RUN
        return Outcome(self._verdicts[config, probe])

    def has_tested(self, config: Config) -> bool:
        return (config, _PLAIN) in self._verdicts

    def trace(self) -> list[Step | IllFormed]:
        events: list[Step | IllFormed] = []
        self._session.check(self.config, self._sample, Probe(trace=True), events.append)
        return events
