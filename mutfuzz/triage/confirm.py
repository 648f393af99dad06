"""Making sure of a reduced failure: it repeats in fresh processes, and so does its script."""

from dataclasses import dataclass

from mutfuzz.backends import choice
from mutfuzz.backends.registry import backend_of
from mutfuzz.backends.script import script
from mutfuzz.config import Config
from mutfuzz.runner.sandbox import Died
from mutfuzz.triage.reduce.problem import Problem, same_failure
from mutfuzz.verdict import Outcome, Symptom, Verdict, are_worded_alike

_STEADY_RUNS, _FLAKY_RUNS = 2, 5


@dataclass(frozen=True)
class Confirmed:
    config: Config  # the problem's, without the quick values that the failure does not need
    outcome: Outcome
    repeats: tuple[int, int]  # failed so many times of so many
    script: str


def confirm(problem: Problem) -> Confirmed | None:
    """As a user would compile it. Only a careful reduction may end in a failure that needs the quick values."""
    configs = [choice.as_users_do(problem.config), *([problem.config] if problem.prober.careful else [])]
    for config in dict.fromkeys(configs):
        if (found := _repeated(problem, config, _STEADY_RUNS)) and _script_fails(problem, found):
            return found
    return None


def in_haste(problem: Problem) -> Confirmed | None:
    """One run, as it is, for a reduction that was cut short."""
    return _repeated(problem, problem.config, 1, most=1)


def elsewhere(problem: Problem, runs: int) -> Confirmed:
    """For a failure that another machine has repeated."""
    return Confirmed(problem.config, problem.outcome, (runs, runs), _script(problem, problem.config, problem.outcome))


def _repeated(problem: Problem, config: Config, least: int, most: int = _FLAKY_RUNS) -> Confirmed | None:
    sandbox, failures, runs = problem.prober.sandbox, list[Outcome](), 0
    while runs < (least if len(failures) == runs else most):
        sandbox.refresh()
        outcome = sandbox.test(problem.model, config)
        runs += 1
        if same_failure(problem.identity, outcome):
            failures.append(outcome)
    if not failures:
        return None
    return Confirmed(config, failures[-1], (len(failures), runs), _script(problem, config, failures[-1]))


def _script(problem: Problem, config: Config, outcome: Outcome) -> str:
    model, sandbox = problem.model, problem.prober.sandbox
    used = sandbox.call("used_inputs", model, config)
    return script(model, config, outcome, used, 2 * sandbox.limits.time_for(len(model.nodes)), sandbox.limits.memory)


def _script_fails(problem: Problem, found: Confirmed) -> bool:
    return any(_shows(problem, found) for _ in range(found.repeats[1]))


def _shows(problem: Problem, found: Confirmed) -> bool:
    """Whether one run of the script, which shares no code with the test, fails in the same way."""
    sandbox, outcome = problem.prober.sandbox, found.outcome
    sandbox.refresh()
    try:
        seconds = sandbox.limits.time_for(40 + 3 * len(problem.model.nodes))
        printed, raised = sandbox.call("script", found.script, found.config, seconds=seconds)
    except Died as died:
        if outcome.symptom == Symptom.HUNG:  # the script's own guard ends it with status 1
            return died.symptom == Symptom.HUNG or died.status == 1
        return outcome.is_corruption and died.symptom != Symptom.HUNG and died.status != 0
    finally:
        sandbox.refresh()
    if raised is None:
        return False
    if outcome.verdict in (Verdict.WRONG_RESULT, Verdict.EXPORTER_BUG) and outcome.symptom != Symptom.RAISED:
        return "actual:" in printed or outcome.symptom == Symptom.SHAPE
    error = backend_of(found.config).errors.read(raised)
    if outcome.is_corruption:  # it may show as any error, or as a wrong result
        return error.verdict.is_finding and "expected:" in printed
    return are_worded_alike(outcome, error)
