"""Making sure of a reduced failure: it repeats in fresh processes, and so does its script."""

import logging
from dataclasses import dataclass, replace

from mutfuzz.backends import choice
from mutfuzz.backends.draft import Needless
from mutfuzz.backends.monitor import Probe
from mutfuzz.backends.registry import backend_of, target_of
from mutfuzz.backends.script import script
from mutfuzz.dialects.any import dialect_of
from mutfuzz.model.config import Config
from mutfuzz.model.graph import Model
from mutfuzz.model.reach import FIRED
from mutfuzz.model.verdict import LATER, RUNTIME, Hint, Outcome, Symptom, Verdict, are_worded_alike
from mutfuzz.runner.remote import jobs
from mutfuzz.runner.sandbox import Died
from mutfuzz.triage.reduce.below import with_traces
from mutfuzz.triage.reduce.problem import Prober, Problem, same_failure

_log = logging.getLogger(__name__)
_TRIES = 4


@dataclass(frozen=True)
class Confirmed:
    config: Config  # the problem's, without the quick values that the failure does not need
    outcome: Outcome
    repeats: tuple[int, int]  # failed so many times of so many
    script: str
    needs_names: bool = False  # the script does not fail once its values have plain names


def second_opinion(prober: Prober, model: Model, config: Config, outcome: Outcome) -> Outcome:
    """A failure once another implementation of its device has been asked: confirmed, or else inconclusive."""
    is_checkable = outcome.runs_on and target_of(config).has_two_devices and Hint.WATCHED not in outcome.hints
    checked = prober.test(model, config, Probe(second_opinion=True)) if is_checkable else outcome
    says_nothing = checked.verdict in (Verdict.PASS, Verdict.NOT_RUN)  # it comes and goes, or the other is too slow
    return outcome if says_nothing else checked


def confirm(problem: Problem) -> Confirmed | None:
    """As a user would compile it. Only a careful reduction may end in a failure that needs the quick values."""
    configs = [choice.as_users_do(problem.config), *([problem.config] if problem.prober.careful else [])]
    shipped = target_of(problem.config).as_shipped(configs[0])
    with problem.prober.sandbox.cutting_short(False):
        if shipped != configs[0] and same_failure(problem.identity, problem.prober.test(problem.model, shipped)):
            configs.insert(0, shipped)
        return next(filter(None, (_repeated(problem, config) for config in dict.fromkeys(configs))), None)


def in_haste(problem: Problem) -> Confirmed | None:
    """One run, as it is, for a reduction that was cut short."""
    with problem.prober.sandbox.cutting_short(False):
        outcome = _failure(problem, problem.config)
    return Confirmed(problem.config, outcome, (1, 1), _script(problem, problem.config, outcome)) if outcome else None


def elsewhere(problem: Problem, runs: int) -> Confirmed:
    """For a failure that another machine has repeated."""
    return Confirmed(problem.config, problem.outcome, (runs, runs), _script(problem, problem.config, problem.outcome))


def _failure(problem: Problem, config: Config) -> Outcome | None:
    problem.prober.sandbox.refresh()
    outcome = problem.prober.sandbox.test(problem.model, config)
    return outcome if same_failure(problem.identity, outcome) else None


def _repeated(problem: Problem, config: Config) -> Confirmed | None:
    """The test has to fail in a fresh process, and then its script in another. Each gets several tries."""
    tries = ((run, _failure(problem, config)) for run in range(1, _TRIES + 1))
    runs, outcome = next(((run, outcome) for run, outcome in tries if outcome), (_TRIES, None))
    if outcome is None:
        return None
    plain, needless = dialect_of(problem.model).plainly_named(problem.model), _needless(problem, config, outcome)
    has_odd_names = plain is not problem.model
    for spared in dict.fromkeys([needless, Needless()]):
        if has_odd_names or spared != Needless():
            tidy = Confirmed(config, outcome, (2, runs + 1), _script(problem, config, outcome, plain, spared))
            if _shows(problem, tidy):
                return tidy
    needs_names = has_odd_names and problem.attempts == 1 and not outcome.is_corruption  # else it may be chance
    found = Confirmed(config, outcome, (1, runs), _script(problem, config, outcome), needs_names)
    more = next((run for run in range(1, _TRIES + 1) if _shows(problem, found)), None)
    return replace(found, repeats=(2, runs + more)) if more else None


def _needless(problem: Problem, config: Config, outcome: Outcome) -> Needless:
    """What the script is first tried without."""
    if outcome.is_corruption or outcome.verdict in (Verdict.TIMEOUT, Verdict.EXPORTER_BUG):
        return Needless()
    fails_before_it_runs = outcome.symptom == Symptom.RAISED and outcome.stage not in (RUNTIME, LATER)
    if target_of(config).is_host and not (config.is_tuned or config.passes or config.opt not in (0, 2)):
        return Needless(fails_before_it_runs)  # its script names no pass
    watched = problem.prober.sandbox.test(problem.model, config, Probe(firing=True, shallow=True))
    idle = {step for step in watched.seconds if f"{FIRED}{step}" not in watched.features} - {outcome.stage}
    return Needless(fails_before_it_runs, frozenset(idle))


def _script(
    problem: Problem, config: Config, outcome: Outcome, renamed: Model | None = None, needless: Needless | None = None
) -> str:
    model, sandbox = renamed or problem.model, problem.prober.sandbox
    config = with_traces(problem, config)
    used = sandbox.call(jobs.used_inputs, problem.model, config)
    seconds = 2 * sandbox.limits.time_for(len(model.nodes))
    return script(model, config, outcome, used, seconds, sandbox.limits.memory, needless or Needless())


def _shows(problem: Problem, found: Confirmed) -> bool:
    """Whether one run of the script, which shares no code with the test, fails in the same way."""
    sandbox, outcome = problem.prober.sandbox, found.outcome
    sandbox.refresh()
    try:
        seconds = sandbox.limits.time_for(40 + 3 * len(problem.model.nodes))
        printed, raised = sandbox.call(jobs.script, found.script, found.config, seconds=seconds)
    except Died as died:
        if outcome.symptom == Symptom.HUNG:  # the script's own guard ends it with status 1
            return died.symptom == Symptom.HUNG or died.status == 1
        return outcome.is_corruption and died.symptom != Symptom.HUNG and died.status != 0
    finally:
        sandbox.refresh()
    _log.debug("the script raises %s", raised and raised[:2])
    if raised is None:
        return False
    if outcome.verdict in (Verdict.WRONG_RESULT, Verdict.EXPORTER_BUG) and outcome.symptom != Symptom.RAISED:
        return "actual:" in printed or outcome.symptom == Symptom.SHAPE
    error = backend_of(found.config).errors.read(raised)
    if outcome.is_corruption:  # it may show as any error, or as a wrong result
        return error.verdict.is_finding and "expected:" in printed
    return are_worded_alike(outcome, error)
