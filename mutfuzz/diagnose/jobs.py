"""The sandbox's part of `check`. The user's files are opened, and their code is run, only here."""

import functools
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from mutfuzz.backends.base import Executable
from mutfuzz.backends.monitor import Monitor, Probe
from mutfuzz.config import Config
from mutfuzz.diagnose.feed import Feed, is_about_shape, open_feed
from mutfuzz.diagnose.results import Result
from mutfuzz.diagnose.tally import Tally, scores_of
from mutfuzz.dialects.any import evaluate
from mutfuzz.dialects.base import Subject
from mutfuzz.errors import MutfuzzError, Rejected, brief
from mutfuzz.inputs import crashfile
from mutfuzz.inputs.load import load
from mutfuzz.inputs.source import DataSource, ModelSource
from mutfuzz.oracle.metrics import measure
from mutfuzz.oracle.reference import InvalidModelError, Reference
from mutfuzz.runner.trial import Stopped, Trial
from mutfuzz.verdict import REFERENCE, Layer, Outcome, Verdict

Case = tuple[ModelSource, DataSource | None]


@dataclass
class _Opened:
    trial: Trial
    feed: Feed | None
    last: tuple[Config, Executable] | None = None


@functools.lru_cache(maxsize=1)
def _open(case: Case) -> _Opened:
    model, data = case
    feeds: list[Feed] = []

    def first_batch(subject: Subject) -> tuple[Tensor, ...]:
        assert data
        feeds.append(open_feed(subject, model, data))
        return feeds[0].at(0)

    return _Opened(Trial(load(model, first_batch if data else None)), feeds[0] if feeds else None)


def describe(monitor: Monitor, case: Case) -> dict[str, Any]:
    """Facts about the model; and if it is at fault itself, the layer and the reason."""
    opened, source = _open(case), case[0]
    subject = opened.trial.subject
    invalid = None
    try:
        is_finite = all(bool(tensor.double().isfinite().all()) for tensor in opened.trial.reference.outputs)
    except InvalidModelError as error:
        given = source.input or (source.shapes and f"{source.path}: --shape")
        if given and error.__cause__ and is_about_shape(str(error.__cause__)):
            shapes = ", ".join(str(tuple(x.shape)) for x in subject.inputs)
            raise MutfuzzError(f"{given}: wrong shape {shapes}: {error}") from None
        invalid, is_finite = str(error), False
    layer, epsilon = (None if is_finite else subject.faulty_layer()) or (None, None)
    return {
        "notes": subject.notes,
        "config": subject.config,
        "routes": subject.routes,
        "samples": opened.feed.data.size if opened.feed else None,
        "invalid": invalid or _impossible(epsilon),
        "faulty_layer": layer,
        "quantized": not invalid and opened.trial.reference.exact.quantized,
    }


def _impossible(epsilon: object) -> str | None:
    return (
        f"its epsilon is {epsilon:g}, so it takes the root of a negative number"
        if isinstance(epsilon, float) and epsilon < 0
        else None
    )


@torch.no_grad()
def check(monitor: Monitor, case: Case, config: Config, sample: int | None, skipped: frozenset[str]) -> Result:
    """Compile once, and run the model's inputs, all of the data, or the batch that holds `sample`."""
    opened = _open(case)
    trial, feed, monitor.probe = opened.trial, opened.feed, Probe(skipped=skipped)
    try:
        executable = trial.compile(config, monitor)
        opened.last = config, executable
        if feed and sample is None:
            return _stream(trial, feed, executable, config, monitor)
        reference = _reference_at(opened, sample)
        actual = trial.execute(executable, reference.inputs, config, monitor)
        outcome = trial.compare(reference, actual, config, monitor)
        return Result.of(
            config, outcome, ignores_input=_is_constant(trial, executable, actual, outcome, config, monitor)
        )
    except Stopped as stopped:
        return Result.of(config, stopped.outcome)


def _reference_at(opened: _Opened, sample: int | None) -> Reference:
    first = opened.trial.reference
    if not opened.feed or sample is None:
        return first
    return Reference(first.subject.on(opened.feed.at(sample - sample % opened.feed.batch)))


def _is_constant(
    trial: Trial, executable: Executable, actual: list[Tensor], outcome: Outcome, config: Config, monitor: Monitor
) -> bool:
    """A wrong result, and the same one for quite another input."""
    if outcome.verdict != Verdict.WRONG_RESULT:
        return False
    others = [
        x * 0.5 + torch.randn_like(x) * x.std(correction=0) if x.is_floating_point() else x.flip(-1)
        for x in trial.subject.inputs
    ]
    again = trial.execute(executable, others, config, monitor)
    return all(
        torch.allclose(a.double(), b.double(), rtol=1e-6, atol=0, equal_nan=True)
        for a, b in zip(actual, again, strict=True)
    )


def _stream(trial: Trial, feed: Feed, executable: Executable, config: Config, monitor: Monitor) -> Result:
    """The noise is measured on the first batch, and again on each that its tolerance does not cover."""
    first, tally = trial.reference, Tally(feed.data)
    worst: Outcome | None = None
    constant, worst_sample, largest = False, 0, -1.0
    for start, count, inputs in feed.batches():
        actual = trial.execute(executable, inputs, config, monitor)
        monitor.enter(REFERENCE)
        try:
            expected = first.run(inputs) if start else first.outputs
        except Rejected as error:
            message = f"{first.name} rejects the samples from {start} on: {brief(error)}"
            return Result.of(config, Outcome(Verdict.INVALID, REFERENCE, message=message))
        comparable = [a.shape for a in actual] == [e.shape for e in expected]
        if worst is None or not (worst.verdict.is_finding or (comparable and _is_covered(expected, actual, worst))):
            outcome = trial.compare(Reference(first.subject.on(inputs)) if start else first, actual, config, monitor)
            constant = _is_constant(trial, executable, actual, outcome, config, monitor)
            worst = max(outcome, worst or outcome, key=_severity)
        scores = (
            [scores_of(outputs[0], feed.batch, count) for outputs in (expected, actual)] if comparable else [None, None]
        )
        if scores[0] is not None and scores[1] is not None:
            tally.add(start, scores[0], scores[1], worst.metrics.get("tolerance", 0.0))
            errors = (scores[0] - scores[1]).abs().nan_to_num(0, 1e300).amax(1)
            if float(errors.max()) > largest:
                worst_sample, largest = start + int(errors.argmax()), float(errors.max())
        monitor.progress(start + count)
    assert worst
    if worst.metrics and worst.output == 0 and worst.metrics["max_abs"] < largest < 1e300:
        message = worst.message.replace(f"largest error {worst.metrics['max_abs']:.3g}", f"largest error {largest:.3g}")
        worst = replace(worst, metrics={**worst.metrics, "max_abs": largest}, message=message)
    return Result.of(config, worst, accuracy=tally.accuracy(), ignores_input=constant, worst_sample=worst_sample)


def _severity(outcome: Outcome) -> tuple[bool, bool, float]:
    """One batch that says nothing does not outweigh those that pass."""
    return outcome.verdict.is_finding, outcome.verdict == Verdict.PASS, outcome.metrics.get("max_abs", 0.0)


def _is_covered(expected: list[Tensor], actual: list[Tensor], judged: Outcome) -> bool:
    if judged.verdict != Verdict.PASS or len(expected) > 1:
        return False
    metrics = measure(expected[0], actual[0], judged.metrics["tolerance"], expected[0].dtype)
    return not metrics["mismatches"] and bool(metrics["rmse"] <= judged.metrics["rms_tolerance"])


def layers(monitor: Monitor, case: Case, config: Config, sample: int | None) -> list[Layer]:
    opened = _open(case)
    executable = opened.last[1] if opened.last and opened.last[0] == config else None
    trial = opened.trial
    if opened.feed and sample is not None:
        trial = Trial(_reference_at(opened, sample).subject)
    return trial.layers(config, monitor, executable)


def as_crash(monitor: Monitor, case: Case, config: Config | None, sample: int | None) -> bytes:
    """The model as a `crash.pt`, with `sample` as its input: alone if the model takes any batch size."""
    opened = _open(case)
    subject = opened.trial.subject
    candidates = [subject]
    if opened.feed and sample is not None:
        batch = opened.feed.at(sample, 1)
        candidates = [subject.on([x[:1] for x in batch]), subject.on(batch)]
    failure = ""
    for candidate in candidates:
        try:
            evaluate(candidate.graph)
        except Rejected as error:
            failure = brief(error)
        else:
            return crashfile.dumps(crashfile.Crash(candidate.graph, config, subject.history))
    raise MutfuzzError(f"{case[0].path}: cannot be written as a graph of known operators: {failure}")
