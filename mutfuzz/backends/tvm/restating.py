"""From a model that came through an importer to models in TVMScript: its Relax graph, or its kernels one by one."""

import math
import random
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from mutfuzz.backends.monitor import Monitor, Step
from mutfuzz.backends.tvm import compiler, schedules, settings, space, steps, tuning
from mutfuzz.backends.tvm.importers import imported
from mutfuzz.dialects.any import evaluate
from mutfuzz.dialects.tvmscript import adoption
from mutfuzz.dialects.tvmscript.relax import reader as graphs
from mutfuzz.dialects.tvmscript.tir import loops, reader, stages, tree
from mutfuzz.dialects.tvmscript.tir.signature import Signature
from mutfuzz.model.config import SCRIPT_ROUTE, Config
from mutfuzz.model.edit import prune
from mutfuzz.model.evidence import Blame
from mutfuzz.model.graph import Model
from mutfuzz.model.verdict import Component
from mutfuzz.routes.exported import Exported
from mutfuzz.support.errors import Rejected, rejecting
from mutfuzz.support.log import dropping

Restated = tuple[Model, Config]

_MOST_ITERATIONS = 8000  # of a kernel that is worth many schedules
_RANGES = ((-4, 5), (1, 5), (0, 2))  # of its data. The later ones suit kernels that take roots or indices.
_BELOW_THE_GRAPH = (Component.SCHEDULE, Component.LOWERING)


class _Reached(Exception):
    """The compilation has come as far as it is needed."""


def _module_before(step_name: str, exported: Exported, config: Config) -> Any:
    """Raises Rejected if the compilation does not get there."""
    modules = []

    def begin(stage: str) -> None:
        if stage == step_name:
            raise _Reached

    def watch(_: Step, mod: Any) -> None:
        modules.append(mod.clone())

    with rejecting():
        try:
            compiler.optimize(imported(exported, config), config, Monitor(begin, watch=watch))
        except _Reached:
            return modules[-1]
    raise Rejected(f"{step_name} does not run")


def _unscheduled(exported: Exported, config: Config) -> list[Any]:
    """The kernels as a schedule would get them."""
    tuned = config.with_value(settings.SCHEDULE, schedules.PRIMITIVES)
    return list(tuning.kernels_of(_module_before(steps.tuning(tuned).name, exported, tuned)).values())


def _with_integers(function: Any, seed: int, most_iterations: float) -> Model:
    """Raises Rejected for a kernel that is too large or has no finite result."""
    with rejecting():
        kernel, generator = reader.read(function), torch.Generator().manual_seed(seed)
        signature, sizes = Signature.of(kernel), adoption.symbolic_sizes(kernel.parameters, {})
        if not 1 < loops.iterations(kernel.body, sizes) <= most_iterations:
            raise Rejected("the kernel is too small or too large")
        parameters = [kernel.parameters[position] for position in signature.inputs]

    def integers(buffer: tree.Buffer, low: int, high: int) -> Tensor:
        values = torch.randint(low, high, loops.shape_of(buffer.shape, sizes), generator=generator)
        return (values > 0 if buffer.dtype == "bool" else values).to(getattr(torch, buffer.dtype))

    for low, high in _RANGES if parameters else ():
        with dropping("the kernel does not take these values", Rejected), rejecting():
            model = prune(stages.as_graph(kernel, signature, [integers(buffer, low, high) for buffer in parameters]))
            values = evaluate(model)
            if all(values[name].numel() and bool(values[name].double().isfinite().all()) for name in model.outputs):
                return model
    raise Rejected("the kernel has no finite result")


def _alone(functions: list[Any], config: Config, seed: int, most_iterations: float) -> Iterator[Restated]:
    for function in functions:
        with dropping("the kernel cannot be a model", Rejected):
            model = _with_integers(function, seed, most_iterations)
            is_symbolic = bool(tree.symbols_in(stages.assembled(model).kernel))
            plain = config.but(route=SCRIPT_ROUTE, opt=0, passes=(), dynamic=is_symbolic)
            yield model, plain.with_value(settings.STOCK, False)


def kernels(exported: Exported, config: Config, seed: int) -> list[Restated]:
    functions = _unscheduled(exported, config)
    random.Random(seed).shuffle(functions)
    return list(_alone(functions, config, seed, _MOST_ITERATIONS))


def _as_a_graph(mod: Any, exported: Exported, config: Config) -> Iterator[Restated]:
    with dropping("the module cannot be a model", Rejected), rejecting():
        model = prune(graphs.read(mod, exported.select(exported.inputs)))
        yield model, config.but(route=SCRIPT_ROUTE, dynamic=bool(model.symbols))


def _for_one_pass(exported: Exported, config: Config, name: str) -> Iterator[Restated]:
    """The module as the passes before this one leave it."""
    with dropping("the passes before it fail", Rejected):
        alone = config.but(opt=settings.FUSED_FROM if space.is_fused(config) else 0, passes=(name,))
        yield from _as_a_graph(_module_before(name, exported, config), exported, alone)


def _of_kernels(exported: Exported, config: Config, blame: Blame) -> Iterator[Restated]:
    """A rule for GPUs is tried on the CPU first, with its threads as plain loops."""
    configs = [config]
    if blame.stage in schedules.RULES:
        with_the_rule = config.with_value(settings.SCHEDULE, blame.stage)
        configs = [with_the_rule.but(target="cpu").with_value(settings.GUARD, guard) for guard in (False, True)]
        configs.append(with_the_rule)
    with dropping("the kernels cannot be had", Rejected):
        functions = _unscheduled(exported, config)
        yield from (each for other in configs for each in _alone(functions, other, 0, math.inf))


def restatements(exported: Exported, config: Config, blame: Blame) -> list[Restated]:
    of_the_graph = list(_for_one_pass(exported, config, blame.stage)) if blame.stage in space.passes(config) else []
    of_the_graph += _as_a_graph(imported(exported, config), exported, config)
    if blame.component == Component.PASS:
        return of_the_graph
    of_kernels = list(_of_kernels(exported, config, blame))
    return of_kernels + of_the_graph if blame.component in _BELOW_THE_GRAPH else of_the_graph + of_kernels
