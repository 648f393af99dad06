"""Where else a minimal failure shows, and at which of its layers."""

from mutfuzz.backends.registry import backend_of
from mutfuzz.dialects.any import subject_of
from mutfuzz.model.finding import Cell
from mutfuzz.model.verdict import Verdict, first_divergence
from mutfuzz.runner.remote import jobs
from mutfuzz.runner.sandbox import Died
from mutfuzz.support.errors import without_paths
from mutfuzz.support.log import dropping
from mutfuzz.triage.reduce.problem import Problem, same_on_another_device

_LONGEST_MESSAGE = 160


def matrix(problem: Problem, *, is_brief: bool = False) -> list[Cell]:
    """The verdict with the level, the route or the target changed, one at a time.

    The second route into an importer is the slowest cell by far. A brief matrix has it only if the first one fails,
    and of the other levels only the two most usual.
    """
    own = problem.config
    space = backend_of(own).space
    usual = sorted(space.LEVEL_SHARES, key=lambda level: -space.LEVEL_SHARES[level])[:2]
    levels = [own.opt] if "opt" in subject_of(problem.model).usual_options else space.LEVELS
    configs = [own.but(opt=opt) for opt in levels if not is_brief or opt in (own.opt, *usual)]
    configs += [own.but(route=route) for route in problem.routes if route != own.route]
    if own.target != "cpu":
        configs += [own.but(target="cpu"), *problem.prober.sandbox.relatives(own)]
    if problem.outcome.verdict == Verdict.TIMEOUT:  # every cell would take minutes
        configs = [own]
    cells: list[Cell] = []
    for config in configs:
        is_second = config.route not in (config.frontend, own.route)
        if is_brief and is_second and not any(c.route == config.frontend and c.verdict.is_finding for c in cells):
            continue
        outcome = problem.outcome if config == own else problem.prober.test(problem.model, config)
        is_alike = outcome.failure == problem.outcome.failure
        is_alike |= config.target != own.target and same_on_another_device(problem.outcome, outcome)
        is_plain = is_alike or outcome.verdict == Verdict.PASS
        message = "" if is_plain else without_paths(outcome.message).partition("\n")[0][:_LONGEST_MESSAGE]
        cells.append(
            Cell(
                route=config.route,
                opt=config.opt,
                target=config.target,
                verdict=outcome.verdict,
                message=message,
                runs_on=outcome.runs_on,
            )
        )
    return cells


def divergence(problem: Problem) -> str | None:
    operators = problem.model.operators
    if problem.outcome.verdict != Verdict.WRONG_RESULT:
        return None
    if len(operators) == 1:
        return f"{operators[0].name} ({operators[0].label})"
    with dropping("the comparison by layers died", Died):
        return first_divergence(problem.prober.sandbox.call(jobs.layers, problem.model, problem.config))
    return None
