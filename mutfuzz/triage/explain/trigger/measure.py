"""Testing a failing model with one thing changed at a time."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial

from mutfuzz.backends.registry import target_of
from mutfuzz.dialects.any import dialect_of
from mutfuzz.model.config import SCRIPT_ROUTE, Config
from mutfuzz.model.edit import fingerprint
from mutfuzz.model.graph import Model
from mutfuzz.model.trigger import Experiment
from mutfuzz.model.verdict import Outcome, Verdict
from mutfuzz.support.errors import rejecting
from mutfuzz.triage.explain.trigger import arguments, data, settings, shapes
from mutfuzz.triage.explain.trigger.change import About, Case, Change
from mutfuzz.triage.reduce.problem import Problem

# These make a model more ordinary, so a success names something that is special about the failing one.
_TOWARD_THE_USUAL = (
    settings.configuration,
    data.dtypes,
    arguments.toward_the_usual,
    data.values,
    shapes.toward_the_usual,
    arguments.on_larger_inputs,
    settings.company,
    data.constants,
)
# These may only hide a mistake, as a batch of one hides many. They are tried until one condition is known.
_LAST_RESORTS = (data.signs, shapes.others, arguments.other_values)
# The others speak of arguments, batches and channels, which a model in TVMScript does not have as such.
_FOR_ANY_LANGUAGE = (settings.configuration, data.values, settings.company, data.constants, data.signs)
_MOST_TESTS, _MOST_BRIEF_TESTS = 40, 20
_MOST_BRIEF_TESTS_OFF_HOST = 10  # each pays for a device's compiler


@dataclass(frozen=True)
class Neighbour:
    """A model that differs from the failing one by one change, with the result of its test."""

    change: Change
    model: Model
    config: Config
    outcome: Outcome
    is_alike: bool

    @property
    def succeeds(self) -> bool:
        return self.outcome.verdict == Verdict.PASS

    def record(self) -> Experiment:
        condition = self.change.condition if self.succeeds else ""
        return Experiment(
            change=self.change.text, verdict=self.outcome.verdict, is_alike=self.is_alike, condition=condition
        )


@dataclass
class Trigger:
    neighbours: list[Neighbour] = field(default_factory=list)

    @property
    def conditions(self) -> list[Change]:
        """The changes with which the test succeeds, those to the model first."""
        changes = (neighbour.change for neighbour in self.neighbours if neighbour.succeeds)
        return sorted(changes, key=lambda change: change.about.value)

    @property
    def traits(self) -> frozenset[str]:
        return frozenset[str]().union(*(change.traits for change in self.conditions))

    @property
    def has_condition_on_the_model(self) -> bool:
        return any(change.about == About.MODEL for change in self.conditions)

    def has_settled(self, change: Change) -> bool:
        return any(found.topic == change.topic or found.topic in change.unless for found in self.conditions)


def _sources(case: Case) -> list[Callable[[Case], Iterator[Change]]]:
    takes_all = case.config.route != SCRIPT_ROUTE
    return [source for source in (*_TOWARD_THE_USUAL, *_LAST_RESORTS) if takes_all or source in _FOR_ANY_LANGUAGE]


def changes(case: Case) -> Iterator[Change]:
    """Every change, in the order in which they are tried."""
    return itertools.chain.from_iterable(source(case) for source in _sources(case))


def measure(problem: Problem, trigger: Trigger, *, is_brief: bool = False) -> None:
    """Add to `trigger` test by test, so that it keeps what is known if time runs out."""
    if problem.outcome.verdict == Verdict.TIMEOUT:  # each test that fails would take minutes
        return
    case = Case(problem.model, problem.config, problem.outcome.symptom)
    most_brief = _MOST_BRIEF_TESTS if target_of(case.config).is_host else _MOST_BRIEF_TESTS_OFF_HOST
    most, seen = most_brief if is_brief else _MOST_TESTS, {(fingerprint(case.model, with_values=True), case.config)}
    for source in _sources(case):
        for change in source(case):
            if len(trigger.neighbours) >= most or (source in _LAST_RESORTS and trigger.has_condition_on_the_model):
                return
            if trigger.has_settled(change) or not (model := _changed(problem, change)):
                continue
            config = change.config or case.config
            if (key := (fingerprint(model, with_values=True), config)) not in seen:
                seen.add(key)
                outcome = problem.worst_outcome(model, config)
                is_alike = outcome.verdict.is_finding and outcome.failure == problem.outcome.failure
                trigger.neighbours.append(Neighbour(change, model, config, outcome, is_alike))


def _changed(problem: Problem, change: Change) -> Model | None:
    """None if the reference rejects the changed model, or its right result is open."""
    valid = problem.valid(partial(rejecting()(change.edit), problem.model))
    if valid is None or (valid[0] is not problem.model and dialect_of(valid[0]).is_disputed(valid[0])):
        return None
    return valid[0]
