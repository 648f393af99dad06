"""What a pass or a schedule did to the module."""

import itertools
import re
from typing import Any

from mutfuzz.backends.diffs import diff_of
from mutfuzz.backends.monitor import Monitor, Probe, Step
from mutfuzz.backends.tvm import compiler, steps
from mutfuzz.backends.tvm.importers import imported
from mutfuzz.backends.tvm.primitives.blame import tuned, wrong_lines
from mutfuzz.model.config import Config
from mutfuzz.model.evidence import Blame
from mutfuzz.model.verdict import Component
from mutfuzz.routes.exported import Exported
from mutfuzz.support.errors import Rejected, rejecting
from mutfuzz.support.log import dropping


def diff(exported: Exported, config: Config, blame: Blame) -> str | None:
    """None if the step raises, or changes nothing."""
    if blame.is_primitive:
        lines = wrong_lines(tuned(exported, config))
        return next((diff_of(_lines(line.before), _lines(line.after), blame.stage) for line in lines), None)
    is_among_rules = blame.stage.startswith("dlight.") and not config.is_tuned
    name = steps.SCHEDULE.name if is_among_rules else blame.stage
    is_lowering = blame.component == Component.LOWERING
    modules: list[tuple[str, Any]] = []

    def keep(step: Step, mod: Any) -> None:
        modules.append((step.name, mod.clone()))

    monitor = Monitor(probe=Probe(trace=is_lowering), watch=keep)
    with dropping("a step fails", Rejected), rejecting():
        mod = compiler.optimize(imported(exported, config), config, monitor)
        if is_lowering:
            compiler.link(mod, exported, config, monitor)
    for (_, before), (step, after) in itertools.pairwise(modules):
        if step == name and (text := diff_of(_lines(before), _lines(after), blame.stage)):
            return text
    return None


def _lines(mod: Any) -> list[str]:
    """Without the comments in which the printer names its imports."""
    return [line for line in mod.script().splitlines() if line.strip() and not re.match(r"\s*#", line)]
