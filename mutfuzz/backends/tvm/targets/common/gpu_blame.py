"""For a graph that is right on the CPU: the step that cannot be left out and is at fault, and the faulty kernel."""

import re
from collections.abc import Callable
from typing import Any

import tvm
import tvm_ffi
from tvm import relax, tirx

from mutfuzz.backends.base import Witness
from mutfuzz.backends.monitor import Monitor, Probe, Step
from mutfuzz.backends.tvm import compiler, prefixes, steps, targets
from mutfuzz.backends.tvm.executable import Executable
from mutfuzz.backends.tvm.importers import imported
from mutfuzz.model.config import Config
from mutfuzz.model.evidence import Blame
from mutfuzz.model.verdict import Component, Device
from mutfuzz.routes.exported import Exported

_LONGEST_QUOTE_LINES, _LONGEST_QUOTE = 80, 8000


def _is_bound_to_threads(function: Any) -> bool:
    return isinstance(function, tirx.PrimFunc) and "threadIdx" in function.script()


def _serial(loop: Any) -> Any:
    if loop.kind != tirx.ForKind.THREAD_BINDING:
        return loop
    return tirx.For(loop.loop_var, loop.min, loop.extent, tirx.ForKind.SERIAL, loop.body)


def _scheduled_by_the_fallback(exported: Exported, config: Config) -> Any:
    met: list[Any] = []
    compiler.optimize(imported(exported, config), config, Monitor(progress=met.append, probe=Probe(trace=True)))
    rules = {step.name for step in met if isinstance(step, Step) and step.component == Component.SCHEDULE}
    return compiler.optimize(imported(exported, config), config, Monitor(probe=Probe(skipped=frozenset(rules))))


def _is_left_to_the_host(function: Any) -> bool:
    return isinstance(function, tirx.PrimFunc) and not (
        _is_bound_to_threads(function) or function.attrs.get("tirx.is_host_func")
    )


def examine(exported: Exported, config: Config, witness: Witness) -> Blame | None:
    mod = _scheduled_by_the_fallback(exported, config)
    if any(map(_is_left_to_the_host, mod.functions.values())):
        reason = "no rule schedules one of its kernels, so host code is left to work on the device's memory"
        step = steps.SCHEDULE
        return Blame(stage=step.name, component=step.component, culprit=step.name, reason=reason)
    with targets.tvm_target(config):
        dispatched = relax.backend.DispatchSortScan()(imported(exported, config))
    if any(map(_is_bound_to_threads, dispatched.functions.values())):
        reason = "inferred: the graph is right on the CPU, and this pass gives it kernels written for a GPU"
        return Blame(stage="DispatchSortScan", component=Component.OPERATOR, culprit="DispatchSortScan", reason=reason)
    if operator := _legalized_for_a_gpu(dispatched, config):
        reason = "inferred: the graph is right on the CPU, and this operator has a kernel of its own for a GPU"
        return Blame(stage=steps.LEGALIZE.name, component=Component.OPERATOR, culprit=operator, reason=reason)
    return None if witness.actual is None else _as_plain_loops(mod, exported, config, witness)


def _legalized_for_a_gpu(mod: Any, config: Config) -> str | None:
    """The first operator whose kernel comes with its threads, so that no rule schedules it."""
    for name, binding in prefixes.operators(mod):
        with targets.tvm_target(config):
            legalized = relax.transform.LegalizeOps()(prefixes.ending_in(mod, binding))
        if any(map(_is_bound_to_threads, legalized.functions.values())):
            return name
    return None


def _as_plain_loops(mod: Any, exported: Exported, config: Config, witness: Witness) -> Blame:
    """The fallback rule's threads never work together, so its schedule can be tried on the CPU."""
    for name, function in list(mod.functions_items()):
        if _is_bound_to_threads(function):
            mod[name] = function.with_body(tvm_ffi.structural_map(function.body, (tirx.For, _serial)))
    with tvm.target.Target("llvm"):
        on_the_cpu = compiler.link(mod, exported, config.but(target="cpu"), Monitor()).run(exported.inputs)
    if witness.is_right(on_the_cpu):
        reason = "its scheduled loops are right when they run on the CPU"
        return Blame(stage=steps.GENERATE.name, component=Component.CODEGEN, reason=reason)
    reason = "the graph is right on the CPU, and wrong there too with this rule's schedule"
    return Blame(stage=steps.FALLBACK.name, component=Component.SCHEDULE, culprit=steps.FALLBACK.name, reason=reason)


def quoted_kernel(
    exported: Exported, config: Config, message: str, kernels_in: Callable[[str], dict[str, str]]
) -> str | None:
    """The kernel that `message` names, else all of them; none if that is too long. `kernels_in` splits a source."""
    executable = compiler.compile(exported, config.but(device=Device.NONE.value), Monitor())
    assert isinstance(executable, Executable)
    quoted = {name: text for source in executable.sources for name, text in kernels_in(source).items()}
    named = re.search(r"in kernel (\w+)", message)
    text = quoted[named[1]] if named and named[1] in quoted else "\n\n".join(quoted.values())
    return text if text and text.count("\n") < _LONGEST_QUOTE_LINES and len(text) <= _LONGEST_QUOTE else None
