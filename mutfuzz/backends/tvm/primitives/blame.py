"""For a scheduled model that fails: the primitive at fault, or else the TIR pass."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from mutfuzz.backends.monitor import Monitor
from mutfuzz.backends.tvm import compiler, lowering, schedules, settings, steps, traces
from mutfuzz.backends.tvm.importers import imported
from mutfuzz.backends.tvm.primitives import recording
from mutfuzz.backends.tvm.primitives.culprits import first_line_against
from mutfuzz.backends.tvm.tuning import Tuner
from mutfuzz.model.config import Config
from mutfuzz.model.evidence import Blame
from mutfuzz.model.verdict import LATER, RUNTIME, Component, Outcome
from mutfuzz.routes.exported import Exported
from mutfuzz.support.errors import Rejected, rejecting
from mutfuzz.support.log import dropping


def _on_primitive(name: str, reason: str) -> Blame:
    stage = f"{schedules.STAGE}{name}"
    return Blame(stage=stage, component=Component.SCHEDULE, culprit=name, reason=reason, is_primitive=True)


def tuned(exported: Exported, config: Config) -> Tuner:
    tuner = compiler.tuner_for(config, Monitor(), exported)
    with dropping("a later step fails", Rejected), rejecting():
        compiler.optimize(imported(exported, config), config, tuner.monitor, tuner)
    return tuner


@dataclass(frozen=True)
class WrongLine:
    primitive: str
    reason: str
    before: Any  # the kernel
    after: Any


def wrong_lines(tuner: Tuner) -> Iterator[WrongLine]:
    """Loops that use an element before it is written can be right by chance, until lowering moves its buffer."""
    for name, scheduled in tuner.applied.items():
        with dropping("its loops cannot be interpreted", Rejected, NotImplementedError):
            kernel, trace = scheduled.original, scheduled.trace() or []
            bench = tuner.bench(kernel)
            reason = "the loops are right when they are interpreted, and wrong after it"
            position = first_line_against(bench.is_right, name, kernel, trace)
            if position is None:
                reason = "after it, the loops read elements that nothing has written, or outside a buffer"
                position = first_line_against(bench.reads_only_what_is_written, name, kernel, trace)
            if position is not None:
                forms = recording.forms(trace, name, kernel)[position : position + 2]
                yield WrongLine(traces.primitive(trace[position]), reason, *forms)


def examine_schedule(exported: Exported, config: Config, outcome: Outcome) -> Blame | None:
    if str(outcome.stage).startswith(schedules.STAGE):
        return _on_primitive(str(outcome.stage).removeprefix(schedules.STAGE), "the process dies in it")
    origin = schedules.Origin.of(config[settings.SCHEDULE])
    if origin == schedules.Origin.VECTORS and outcome.stage in (RUNTIME, LATER):
        reason = "inferred: the kernels are right until their innermost loops are vectorized"
        return Blame(stage=steps.GENERATE.name, component=Component.CODEGEN, reason=reason)
    if origin.is_a_pass or outcome.stage == steps.DESIGN_SPACE:
        return None
    tuner, blames = tuned(exported, config), []
    for line in wrong_lines(tuner):
        return _on_primitive(line.primitive, line.reason)
    for scheduled in tuner.applied.values() if outcome.stage in (RUNTIME, LATER) else ():
        with dropping("its loops cannot be interpreted", Rejected, NotImplementedError):
            if (bench := tuner.bench(scheduled.original)).is_right(scheduled.kernel):
                blames.append(lowering.examine_kernel(bench, scheduled.kernel, config))
    in_a_pass = (blame for blame in blames if blame.component == Component.LOWERING)
    return next(in_a_pass, blames[0] if blames and len(blames) == len(tuner.applied) else None)
