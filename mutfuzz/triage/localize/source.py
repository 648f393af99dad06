"""Asking a backend for the place in its source, and for what the step at fault did."""

from mutfuzz.backends.base import Accusation
from mutfuzz.model.evidence import Blame
from mutfuzz.model.source import Location
from mutfuzz.model.verdict import Component, Symptom, Verdict
from mutfuzz.runner.remote import jobs
from mutfuzz.runner.sandbox import Died
from mutfuzz.support.log import dropping
from mutfuzz.triage.identify.gather import Identity
from mutfuzz.triage.reduce.problem import Problem

_REWRITING = (Component.PASS, Component.SCHEDULE, Component.LOWERING)


def locate(problem: Problem, identity: Identity, blame: Blame) -> Location | None:
    evidence, outcome = identity.evidence, problem.outcome
    if outcome.symptom in (Symptom.HUNG, Symptom.MEMORY):  # looking would do the same
        return None
    site = evidence.rewrite or evidence.trigger
    is_compilers = site and blame.component not in (Component.EXPORTER, Component.IMPORTER)
    accusation = Accusation(blame, outcome, site.operator if site and is_compilers else identity.culprit.family)
    with dropping("the search for the source died", Died):
        found: Location | None = problem.prober.sandbox.call(jobs.locate, problem.model, problem.config, accusation)
        return found
    return None


def diff(problem: Problem, blame: Blame) -> str | None:
    outcome = problem.outcome
    if blame.component not in _REWRITING or outcome.verdict == Verdict.TIMEOUT or outcome.is_corruption:
        return None
    with dropping("the compilation for a diff died", Died):
        found: str | None = problem.prober.sandbox.call(jobs.diff, problem.model, problem.config, blame)
        return found
    return None
