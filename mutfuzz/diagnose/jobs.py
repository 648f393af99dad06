"""The sandbox's part of `check`. The user's files are opened, and their code is run, only here."""

import functools
import itertools
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch
from torch import Tensor

from mutfuzz.backends.base import Executable
from mutfuzz.backends.monitor import Monitor, Probe
from mutfuzz.backends.registry import backend_of, target_of
from mutfuzz.diagnose.feed import Feed, is_about_shape, open_feed
from mutfuzz.diagnose.results import Result
from mutfuzz.diagnose.tally import Tally, scores_of
from mutfuzz.dialects.any import evaluate
from mutfuzz.dialects.base import Subject
from mutfuzz.inputs import crashfile
from mutfuzz.inputs.crashfile import Crash
from mutfuzz.inputs.load import load
from mutfuzz.inputs.source import DataSource, ModelSource
from mutfuzz.model.config import MODULE_ROUTE, Config
from mutfuzz.model.evidence import Blame
from mutfuzz.model.verdict import REFERENCE, Layer, Outcome, Symptom, Verdict
from mutfuzz.oracle.reference import InvalidModelError, Reference, other_inputs
from mutfuzz.oracle.tolerance import Tolerance
from mutfuzz.runner.calls import Stopped
from mutfuzz.runner.trial import Trial
from mutfuzz.support.errors import MutfuzzError, NoGraphError, Rejected
from mutfuzz.support.log import dropping

_RUNS_FOR_TIES = 6
_ALIKE = 1e-6  # relative

UserFiles = tuple[ModelSource, DataSource | None]


@dataclass
class _Opened:
    trial: Trial
    feed: Feed | None
    last: tuple[Config, Executable] | None = None


@functools.lru_cache(maxsize=1)
def _open(case: UserFiles) -> _Opened:
    model, data = case
    feeds: list[Feed] = []

    def first_batch(subject: Subject) -> tuple[Tensor, ...]:
        assert data
        feeds.append(open_feed(subject, model, data))
        return feeds[0].at(0)

    return _Opened(Trial(load(model, first_batch if data else None)), feeds[0] if feeds else None)


def describe(monitor: Monitor, case: UserFiles) -> dict[str, Any]:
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
        "notes": [*subject.notes, *filter(None, [subject.reference_note])],
        "reference": subject.reference,
        "config": subject.config,
        "routes": subject.routes,
        "wants_gradients": subject.wants_gradients,
        "usual_options": subject.usual_options,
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
def check(monitor: Monitor, case: UserFiles, config: Config, sample: int | None, probe: Probe) -> Result:
    """Compile once, and run the model's inputs, all of the data, or the batch that holds `sample`."""
    opened = _open(case)
    asks_twice = target_of(config).has_two_devices and not probe.dissects
    monitor.probe = replace(probe, firing=True, second_opinion=asks_twice)
    trial = opened.trial.under(config)
    try:
        executable = trial.compile(config, monitor)
        opened.last = config, executable
        idle = [name for name in config.passes if not monitor.has_fired(name)]
        if opened.feed and sample is None:
            result = _stream(trial, opened.feed, executable, config, monitor)
        else:
            result = _one_batch(trial, _reference_at(trial, opened.feed, sample), executable, config, monitor)
        result = result.model_copy(update={"idle_passes": idle})
    except Stopped as stopped:
        result = Result.of(config, stopped.outcome)
    if result.verdict.is_finding and (monitor.unsafe or monitor.runs_on):
        of_the_worst = Trial(_reference_at(trial, opened.feed, result.worst_sample or sample).subject)
        failure = Outcome(result.verdict, result.stage, message=result.message, hints=result.hints)
        outcome = of_the_worst.examined(failure, config, monitor)
        result = result if outcome.verdict.is_finding else Result.of(config, outcome)
    return result.model_copy(update={"runs_on": monitor.runs_on or None})


def _one_batch(trial: Trial, reference: Reference, executable: Executable, config: Config, monitor: Monitor) -> Result:
    calls = trial.calls(executable, config, monitor, reference)
    outcome = calls.judge()
    is_constant = _is_constant(trial, executable, calls.outputs, outcome, config, monitor)
    return Result.of(config, outcome, ignores_input=is_constant)


def _reference_at(trial: Trial, feed: Feed | None, sample: int | None) -> Reference:
    if not feed or sample is None:
        return trial.reference
    return Reference(trial.subject.on(feed.at(sample - sample % feed.batch)))


def _is_constant(
    trial: Trial, executable: Executable, actual: list[Tensor], outcome: Outcome, config: Config, monitor: Monitor
) -> bool:
    """Wrong, finite values, which stay the same for an input that changes the right ones."""
    reference = trial.reference
    if outcome.symptom != Symptom.VALUES or outcome.parts or not all(bool(y.double().isfinite().all()) for y in actual):
        return False
    with dropping("it does not run on other inputs", Stopped):
        again = trial.execute(executable, other_inputs(reference.inputs, 1.0), config, monitor)
        pairs = zip(actual, again, strict=True)
        is_same = all(a.shape == b.shape and torch.allclose(a.double(), b.double(), _ALIKE, 0) for a, b in pairs)
        is_far_off = outcome.metrics["max_rel"] > _ALIKE  # else other inputs may differ by as little
        return is_same and is_far_off and any(bool(mask.any()) for mask in reference.varying)
    return False


def _stream(trial: Trial, feed: Feed, executable: Executable, config: Config, monitor: Monitor) -> Result:
    """Each batch is judged on its own noise, and the first in the whole sequence of calls.

    After a finding, the rest is only counted.
    """
    tally, precision = Tally(feed.data), backend_of(config).precision(config)
    worst: Outcome | None = None
    constant, worst_sample, notes = False, 0, tuple[str, ...]()
    for start, count, inputs in feed.batches():
        if start:
            of_calls, actual = None, trial.execute(executable, inputs, config, monitor)
        else:
            calls = trial.calls(executable, config, monitor)
            of_calls, actual = calls.judge(), calls.outputs
        monitor.enter(REFERENCE)
        try:
            reference = Reference(trial.subject.on(inputs)) if start else trial.reference
        except InvalidModelError as error:
            return Result.of(config, Outcome(Verdict.INVALID, REFERENCE, message=f"from sample {start} on, {error}"))
        if worst is None or not worst.verdict.is_finding:
            outcome = of_calls or trial.compare(reference, actual, config, monitor)
            notes = notes or outcome.notes
            if outcome.verdict == Verdict.INCONCLUSIVE:
                outcome = replace(outcome, message=f"for samples {start} to {start + count - 1}, {outcome.message}")
            if worst is None or _severity(outcome) > _severity(worst):
                worst, worst_sample = outcome, start + _worst_row(outcome, actual, feed.batch, count)
                constant = _is_constant(Trial(reference.subject), executable, actual, outcome, config, monitor)
        if actual and [y.shape for y in actual] == [y.shape for y in reference.outputs]:
            scores = [scores_of(outputs[0], feed.batch, count) for outputs in (reference.outputs, actual)]
            if scores[0] is not None and scores[1] is not None:
                tally.add(start, scores[0], scores[1], partial(_limits, reference, precision))
        monitor.progress(start + count)
    assert worst
    worst = replace(worst, notes=worst.notes or notes)
    return Result.of(config, worst, accuracy=tally.accuracy(), ignores_input=constant, worst_sample=worst_sample)


def _severity(outcome: Outcome) -> tuple[bool, bool, float]:
    """No batch that passes outweighs one that could not be judged."""
    return outcome.verdict.is_finding, outcome.verdict != Verdict.PASS, outcome.metrics.get("max_abs", 0.0)


def _worst_row(outcome: Outcome, actual: list[Tensor], batch: int, count: int) -> int:
    """A short batch repeats its samples."""
    element = outcome.metrics.get("worst_element")
    if element is None or outcome.parts or actual[outcome.output].shape[:1] != (batch,):
        return 0
    return int(element // actual[outcome.output][0].numel() % count)


def _limits(reference: Reference, precision: float) -> Tensor:
    """Of the first output, a row for each sample."""
    tolerance = Tolerance(reference, 0, precision)
    while tolerance.runs < _RUNS_FOR_TIES and tolerance.refine():
        pass
    return tolerance.limits.reshape(len(tolerance.limits), -1)


@torch.no_grad()
def examine_schedule(monitor: Monitor, case: UserFiles, config: Config, outcome: Outcome) -> Blame | None:
    return _open(case).trial.under(config).examine_schedule(config, outcome, monitor)


def layers(monitor: Monitor, case: UserFiles, config: Config, sample: int | None) -> list[Layer]:
    opened = _open(case)
    executable = opened.last[1] if opened.last and opened.last[0] == config else None
    trial = opened.trial.under(config)
    if opened.feed and sample is not None:
        trial = Trial(_reference_at(trial, opened.feed, sample).subject)
    return trial.layers(config, monitor, executable)


@torch.no_grad()
def as_crash(
    monitor: Monitor, case: UserFiles, config: Config | None, sample: int | None, exported: bool = False
) -> bytes:
    """The model as a `crash.pt`, with `sample` as its input: alone if the model takes any batch size.

    It is the graph that `config` exports if that is asked for, or if the module itself cannot be captured.
    """
    opened = _open(case)
    subject = opened.trial.subject
    candidates = [subject]
    if opened.feed and sample is not None:
        batch = opened.feed.at(sample, 1)
        candidates = [subject.on([x[:1] for x in batch]), subject.on(batch)]

    def captured(candidate: Subject) -> Crash:
        reads_python = config and config.route == MODULE_ROUTE
        return Crash(candidate.graph_with_sizes if reads_python else candidate.graph, config, subject.history)

    def lowered(candidate: Subject) -> Crash:
        assert config
        if not (model := Trial(candidate).export(config, monitor).lowered()):
            raise Rejected(f"the {config.route} route has no graph of its own")
        return Crash(model, config.for_lowered_graph(), subject.history)

    ways = [lowered] if exported else [captured, lowered] if config else [captured]
    failures = []
    for way, candidate in itertools.product(ways, candidates):
        try:
            crash = way(candidate)
            candidate.run(candidate.inputs)
            evaluate(crash.model)
        except (Rejected, Stopped) as error:
            failures.append(error.outcome.message if isinstance(error, Stopped) else str(error))
        else:
            return crashfile.dumps(crash)
    raise NoGraphError(f"{case[0].path}: cannot be written as a graph of known operators: {failures[0]}")
