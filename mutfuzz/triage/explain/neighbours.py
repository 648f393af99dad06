"""What else a minimal failure shows in, and the nearest model that does not have it."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from functools import partial

import torch

from mutfuzz.backends.registry import backend_of
from mutfuzz.dialects.any import window
from mutfuzz.model import edit
from mutfuzz.model.finding import Cell
from mutfuzz.model.graph import Model
from mutfuzz.model.options import words
from mutfuzz.model.verdict import Verdict, first_divergence
from mutfuzz.runner.remote import jobs
from mutfuzz.runner.sandbox import Died
from mutfuzz.support.log import dropping
from mutfuzz.triage.reduce.problem import Problem, has_large_inputs
from mutfuzz.triage.reduce.variants import variants


def matrix(problem: Problem, *, is_brief: bool = False) -> list[Cell]:
    """The verdict with the level, the route or the target changed, one at a time.

    The second route into an importer is the slowest cell by far. A brief matrix has it only if the first one fails,
    and of the other levels only the two most usual.
    """
    own = problem.config
    space = backend_of(own).space
    usual = sorted(space.LEVEL_SHARES, key=lambda level: -space.LEVEL_SHARES[level])[:2]
    configs = [own.but(opt=opt) for opt in space.LEVELS if not is_brief or opt in (own.opt, *usual)]
    configs += [own.but(route=route) for route in problem.routes if route != own.route]
    if own.target != "cpu":
        configs.append(own.but(target="cpu"))
    if problem.outcome.verdict == Verdict.TIMEOUT:  # every cell would take minutes
        configs = [own]
    cells: list[Cell] = []
    for config in configs:
        is_second = config.route not in (config.frontend, own.route)
        if is_brief and is_second and not any(c.route == config.frontend and c.verdict.is_finding for c in cells):
            continue
        outcome = problem.outcome if config == own else problem.prober.test(problem.model, config)
        cells.append(Cell(route=config.route, opt=config.opt, target=config.target, verdict=outcome.verdict))
    return cells


def _neighbours(problem: Problem, traits: Collection[str]) -> Iterator[tuple[str, Callable[[], Model]]]:
    model = problem.model
    found = [variant for node in model.operators for variant in variants(model, node, problem.values)]
    for variant in sorted(found, key=lambda v: v.trait not in traits):
        yield variant.text, partial(variant.of, model)
    if any(x.is_floating_point() and x.dtype != torch.float32 for x in model.inputs.values()):
        yield "in float32", partial(edit.cast, model, torch.float32)
    if any(not x.is_floating_point() for x in model.inputs.values()):
        yield "in float32", partial(replace, model, inputs={k: x.float() for k, x in model.inputs.items()})
    if has_large_inputs(model):
        centred = {k: (x - x.mean()).clamp(-3, 3) if x.is_floating_point() else x for k, x in model.inputs.items()}
        yield "with inputs near zero", partial(replace, model, inputs=centred)
    for node in model.operators if len(model.operators) > 1 and not problem.config.passes else ():
        rest = {other.name for other in model.operators} - {node.name}
        name = "another operator" if node.stand_in else f"`{node.label}`"
        yield f"without {name}", partial(window, model, rest, problem.values)


def nearest_pass(problem: Problem, traits: Collection[str]) -> str | None:
    """The smallest change that makes the failure go away: to the model if there is one, else to the configuration.

    Changes that take one of `traits` away are tried first.
    """
    config = problem.config
    for text, make in _neighbours(problem, traits):
        valid = problem.valid(make)
        if valid and problem.glance(valid[0], config).verdict == Verdict.PASS:
            return f"passes {text}"
    others = {f"without `{name}`": config.but(passes=config.passes[:-1]) for name in config.passes[-1:]}
    for option in backend_of(config).options:
        if option.quick is not None:
            others[f"with `{' '.join(words(option.spelling, option.quick))}`"] = config.with_value(option, option.quick)
        elif option.plain:
            others[option.plain] = config.with_value(option, option.default)
    for text, other in others.items():
        if other != config and problem.glance(problem.model, other).verdict == Verdict.PASS:
            return f"passes {text}"
    return None


def divergence(problem: Problem) -> str | None:
    operators = problem.model.operators
    if problem.outcome.verdict != Verdict.WRONG_RESULT:
        return None
    if len(operators) == 1:
        return f"{operators[0].name} ({operators[0].label})"
    with dropping("the comparison by layers died", Died):
        return first_divergence(problem.prober.sandbox.call(jobs.layers, problem.model, problem.config))
    return None
