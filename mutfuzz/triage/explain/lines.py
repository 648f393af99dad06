"""Asking the sandbox for the lines that may hold a new finding's mistake."""

from mutfuzz.model.evidence import Blame
from mutfuzz.model.source import Source, SuspectLine
from mutfuzz.model.verdict import Component, Symptom
from mutfuzz.runner.lines.search import Inquiry
from mutfuzz.runner.remote import jobs
from mutfuzz.runner.sandbox import Died
from mutfuzz.support.log import dropping
from mutfuzz.triage.explain.cause import Explanation
from mutfuzz.triage.explain.trigger.change import About
from mutfuzz.triage.explain.trigger.measure import Trigger
from mutfuzz.triage.reduce.problem import Problem

_SECONDS, _BRIEF_SECONDS, _HURRIED_SECONDS = 15.0, 3.0, 0.8  # for trying edits
_HURRIED_WITH_A_TRACEBACK = 0.3
_NEIGHBOURS = 2  # that fail, and as many that succeed
_ALWAYS_AT_WORK = (Component.IMPORTER, Component.OPERATOR)


def suspect_lines(
    problem: Problem, explanation: Explanation, trigger: Trigger, *, is_brief: bool, is_hurried: bool = False
) -> list[SuspectLine]:
    """The likeliest first. There are none for a mistake in compiled code."""
    outcome, location = problem.outcome, explanation.location
    is_in_python = location is not None and location.source.file.endswith(".py")
    if explanation.blame.component == Component.EXPORTER or outcome.symptom in (Symptom.HUNG, Symptom.MEMORY):
        return []
    if explanation.blame.stage in problem.config.own_passes:  # only the compiler's own lines can be edited
        return []
    of_the_model = [each for each in trigger.neighbours if each.change.about != About.PLACE]
    succeeding = [each for each in of_the_model if each.succeeds][:_NEIGHBOURS]
    failing = [each for each in of_the_model if each.is_alike][-_NEIGHBOURS:]
    places = [location.source, *filter(None, [location.builder])] if location else []
    seconds = _BRIEF_SECONDS if is_brief else _SECONDS
    if is_hurried:
        seconds = _HURRIED_WITH_A_TRACEBACK if outcome.frames else _HURRIED_SECONDS
    inquiry = Inquiry(
        neighbours=[(each.model, each.config, each.is_alike) for each in (*succeeding, *failing)],
        parts=_parts(explanation.blame, is_in_python),
        places=places,
        has_raised_there=bool(places) and any(_is_at(frame.file, frame.line, places[0]) for frame in outcome.frames),
        traceback=[(frame.file, frame.line or 0) for frame in outcome.frames],
        arguments=trigger.traits,
        seconds=seconds,
    )
    with dropping("the search for lines died", Died):
        return problem.prober.sandbox.call(jobs.lines, problem.model, problem.config, inquiry)
    return []


def _is_at(file: str, line: int | None, place: Source) -> bool:
    return file.endswith(place.file) and line == place.line


def _parts(blame: Blame, is_in_python: bool) -> list[Component]:
    """Where the blame is not measured, the mistake may be in any part that has shaped the module before."""
    own: list[Component] = [blame.component] if is_in_python or blame.component in _ALWAYS_AT_WORK else []
    return own if blame.is_measured else list(dict.fromkeys([*own, *_ALWAYS_AT_WORK]))
