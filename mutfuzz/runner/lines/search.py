"""From a failure and its neighbours to the few lines that most likely hold the mistake."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from mutfuzz.backends.base import PythonParts
from mutfuzz.backends.monitor import DeepEnough, Monitor, Probe
from mutfuzz.backends.registry import backend_of
from mutfuzz.dialects.any import subject_of
from mutfuzz.model.config import Config
from mutfuzz.model.graph import Model
from mutfuzz.model.source import Source, SuspectLine, python_location
from mutfuzz.model.verdict import Component
from mutfuzz.runner.lines import ranking
from mutfuzz.runner.lines.definitions import Definition, definition_at, functions_of
from mutfuzz.runner.lines.edits import edits_of
from mutfuzz.runner.lines.ranking import Clues, Suspicion
from mutfuzz.runner.lines.repairs import Candidate, Repair, Test, Workshop
from mutfuzz.runner.lines.tracing import Line, Trace, tracing
from mutfuzz.runner.trial import Trial, trial_of
from mutfuzz.support.errors import Rejected, rejecting
from mutfuzz.support.log import dropping

_MOST_LINES = 3
_NEAREST_CALLS = 4
_WEIGHT_OF_GROUNDS = 1.9  # less than it weighs that the function at fault leads to a line


@dataclass(frozen=True)
class Inquiry:
    """What triage knows when it asks for lines."""

    neighbours: Sequence[tuple[Model, Config, bool]]  # each with whether it fails
    parts: Sequence[Component]  # of the compiler that may be at fault, the likeliest first
    places: Sequence[Source]  # the functions that blame has named
    has_raised_there: bool  # at the first place's line
    traceback: Sequence[Line]  # of an error, with the innermost frame last
    arguments: frozenset[str]  # that the failure needs
    seconds: float  # for trying edits


def suspect_lines(model: Model, config: Config, inquiry: Inquiry, parts: PythonParts) -> list[SuspectLine]:
    raising = [part for file, _ in inquiry.traceback if (part := parts.part_of(file))]
    inquiry = replace(inquiry, parts=[*inquiry.parts, *raising[-1:]])  # a sound pass may lead to a faulty kernel
    if not inquiry.parts:
        return []
    failing = _test(trial_of(model, config), config, fails=True)
    neighbours = [_test(Trial(subject_of(other)), setting, fails) for other, setting, fails in inquiry.neighbours]
    trace, traces = _trace(failing, parts), [(test.fails, _trace(test, parts)) for test in neighbours]
    places = [(str(parts.PACKAGE / place.file), place.line or 0) for place in inquiry.places]
    functions = [found for place in places if place[0].endswith(".py") and (found := definition_at(place))]
    calls = [line for line in inquiry.traceback if line in trace.lines][-_NEAREST_CALLS:]
    clues = Clues(places[0] if inquiry.has_raised_there else None, calls, functions, inquiry.arguments)
    failing_traces, succeeding_traces = ([each for fails, each in traces if fails == kind] for kind in (True, False))
    suspicions = ranking.ranked(trace, failing_traces, succeeding_traces, clues)
    suspicions = [each for each in suspicions if parts.part_of(each.line[0]) in inquiry.parts]

    workshop = Workshop(parts, failing, neighbours, functions_of(trace.callers))
    repairs = workshop.repairs(_candidates(trace, suspicions, inquiry, parts), inquiry.seconds)
    reasons: dict[Line, str] = {}
    for line, reason in _reasons(repairs, len(neighbours), suspicions, functions):
        reasons.setdefault(line, reason)
    return [_suspect(line, reason, parts) for line, reason in list(reasons.items())[:_MOST_LINES]]


def _test(trial: Trial, config: Config, fails: bool) -> Test:
    return Test(trial, config, trial.export(config, Monitor()), fails)


def _trace(test: Test, parts: PythonParts) -> Trace:
    """No Python of the compiler's runs after code generation has begun."""
    exported, monitor = replace(test.exported.own_copy(), memo={}), Monitor(probe=Probe(shallow=True))
    with tracing(parts.part_of) as trace, dropping("the compilation ends", Rejected, DeepEnough), rejecting():
        backend_of(test.config).compiler.compile(exported, test.config, monitor)
    return trace


def _candidates(trace: Trace, suspicions: list[Suspicion], inquiry: Inquiry, parts: PythonParts) -> list[Candidate]:
    """The edits to try, in order. A constant on a line of its own may not count as run, and goes with its function."""
    weights = {suspicion.line: suspicion.weight for suspicion in suspicions}
    least: dict[Definition, float] = {}
    for suspicion in suspicions:
        if definition := definition_at(suspicion.line):
            least[definition] = suspicion.weight
    candidates = []
    for definition in least:
        frames = {number: frame for (file, number), frame in trace.lines.items() if file == definition.file}
        part = parts.part_of(definition.file)
        candidates += [Candidate(definition, edit, part) for edit in edits_of(definition, frames) if part]

    def priority(candidate: Candidate) -> tuple[float, int]:
        weight = weights.get((candidate.definition.file, candidate.edit.line), least[candidate.definition])
        return -weight - _WEIGHT_OF_GROUNDS * candidate.edit.grounds, inquiry.parts.index(candidate.part)

    return sorted(candidates, key=priority)


def _reasons(
    repairs: list[Repair], neighbours: int, suspicions: list[Suspicion], functions: list[Definition]
) -> Iterator[tuple[Line, str]]:
    """An edit that mends the test alone may only steer around the mistake, so it counts for less."""
    for repair in repairs:
        candidate, is_whole = repair.candidate, repair.neighbours == neighbours
        if is_whole or 2 * repair.neighbours >= neighbours:
            who = "the test and its neighbours succeed" if is_whole and neighbours else "the test succeeds"
            yield (candidate.definition.file, candidate.edit.line), f"{who} {candidate.edit.described()}"
    inside = [suspicion for suspicion in suspicions if definition_at(suspicion.line) in functions]
    telling = [suspicion for suspicion in suspicions if suspicion.weight > ranking.UNDER_THE_FUNCTION[1]]
    yield from ((suspicion.line, suspicion.reason) for suspicion in (*inside[:1], *(telling if inside else ())))


def _suspect(line: Line, reason: str, parts: PythonParts) -> SuspectLine:
    location = python_location(*line, parts.PACKAGE)
    return SuspectLine(**location.source.model_dump(), code=location.code, reason=reason)
