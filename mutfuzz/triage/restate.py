"""A second script for a finding behind the importers, in the compiler's own language and with no framework."""

from mutfuzz.backends.monitor import Probe
from mutfuzz.backends.registry import backend_of
from mutfuzz.model.config import Config
from mutfuzz.model.evidence import Blame
from mutfuzz.model.graph import Model
from mutfuzz.model.verdict import Component, Hint, Outcome, Verdict
from mutfuzz.runner.remote import jobs
from mutfuzz.runner.sandbox import Died, OutOfTime
from mutfuzz.support.errors import Rejected
from mutfuzz.support.log import dropping
from mutfuzz.triage import confirm
from mutfuzz.triage.reduce import order
from mutfuzz.triage.reduce.problem import Prober, Problem, same_failure

_MOST_CANDIDATES = 12


def restated(prober: Prober, model: Model, config: Config, outcome: Outcome, blame: Blame) -> str | None:
    """None if the model is in that language already, or if no such script is seen to fail."""
    backend = backend_of(config)
    is_shallow = blame.component in (Component.EXPORTER, Component.IMPORTER)
    if is_shallow or not backend.has_own_language or config.route in backend.about.own_routes:
        return None
    with dropping("no second script", Died, OutOfTime):
        candidates = (
            prober.sandbox.call(jobs.restatements, model, config, blame) if outcome.verdict != Verdict.TIMEOUT else []
        )
        for other, other_config in candidates[:_MOST_CANDIDATES]:
            seen = prober.test(other, other_config)
            if _is_alike(outcome, seen):
                with dropping("it cannot be reduced", Rejected):
                    problem = order.restructured(Problem(prober, other, other_config, seen))
                    if _needs_the_culprit(problem, blame) and (confirmed := confirm.confirm(problem)):
                        return confirmed.script
    return None


def _is_alike(first: Outcome, other: Outcome) -> bool:
    """What an emulator sees in a kernel is any failure at run time where nothing watches."""
    if Hint.WATCHED in first.hints:
        return other.verdict.is_finding and other.stage == first.stage
    return first.verdict == other.verdict == Verdict.WRONG_RESULT or same_failure(first, other)


def _needs_the_culprit(problem: Problem, blame: Blame) -> bool:
    without = Probe(skipped=frozenset({blame.stage, blame.culprit or blame.stage}))
    return not blame.is_optional or not problem.test(problem.config, without).verdict.is_finding
