"""Failures that are not the compiler's: each is found out by testing again in another way."""

from collections.abc import Callable
from dataclasses import replace

from mutfuzz.backends.monitor import Monitor, Probe
from mutfuzz.dialects.any import evaluate
from mutfuzz.model.values import tensors_in
from mutfuzz.model.verdict import Hint, Outcome, Verdict
from mutfuzz.oracle.reference import Reference
from mutfuzz.support.errors import Rejected, rejecting
from mutfuzz.support.log import dropping

Retest = Callable[[Probe], Outcome]


def examined(outcome: Outcome, monitor: Monitor, reference: Reference, retest: Retest) -> Outcome:
    """What a failure comes to. `monitor` has followed its test."""
    skipped = monitor.probe.skipped
    if monitor.unsafe and retest(Probe(skipped=skipped | monitor.unsafe)).verdict == Verdict.PASS:
        message = f"{' and '.join(sorted(monitor.unsafe))} cannot run once a pass has made kernels write in place"
        return Outcome(Verdict.UNSUPPORTED, outcome.stage, message=message, hints=frozenset({Hint.MISUSE}))
    if Hint.WATCHED in outcome.hints:  # only one implementation watches
        return outcome
    if outcome.verdict == Verdict.WRONG_RESULT:
        if monitor.assumes_finite and _meets_a_non_finite_value(reference):
            return _inconclusive(outcome, monitor.assumes_finite, "Use large finite values in their place")
        # If they cannot be replaced, the failure is not shown to be the compiler's either.
        without_them = Probe(skipped=skipped.union(monitor.left_open))
        if monitor.left_open and retest(without_them).verdict != Verdict.WRONG_RESULT:
            return _inconclusive(outcome, " and ".join(monitor.left_open.values()), "Keep the model off those values")
    if monitor.probe.second_opinion and monitor.runs_on:
        return _with_a_second_opinion(outcome, monitor.runs_on, retest(Probe(skipped=skipped, not_on=monitor.runs_on)))
    return outcome


def _with_a_second_opinion(outcome: Outcome, runs_on: str, other: Outcome) -> Outcome:
    if other.runs_on in ("", runs_on):
        return outcome
    if other.verdict == Verdict.PASS:
        seen = f"that is on {runs_on}, and on {other.runs_on} the model is right, so a driver may be at fault"
        return _inconclusive(outcome, seen, "Try it on the device that you ship on")
    return replace(outcome, confirmed_by=other.runs_on) if other.verdict.is_finding else outcome


def _inconclusive(outcome: Outcome, reason: str, advice: str) -> Outcome:
    return Outcome(Verdict.INCONCLUSIVE, outcome.stage, message=f"{outcome.message}; but {reason}", advice=advice)


def _meets_a_non_finite_value(reference: Reference) -> bool:
    tensors = [*reference.inputs, *reference.outputs]
    with dropping("the model has no graph to look into", Rejected), rejecting():
        tensors += tensors_in(list(evaluate(reference.subject.graph).values()))
    return not all(bool(tensor.double().isfinite().all()) for tensor in tensors)
