"""Making a step of each of dlight's schedule rules, which TVM runs inside one pass."""

import contextlib
from collections.abc import Iterator
from typing import Any

from tvm.s_tir.dlight.base import transform

from mutfuzz.backends.monitor import Monitor
from mutfuzz.backends.tvm import intrinsics, steps


@contextlib.contextmanager
def as_steps(monitor: Monitor) -> Iterator[None]:
    """A kernel whose rule is left out goes to the next one that takes it."""
    apply_rules = transform._apply_rules

    @intrinsics.only_those_asked_for()  # the rules for products import some
    def apply_in_steps(function: Any, target: Any, rules: list[Any], tunable: bool) -> Any:
        for rule in rules:
            step = steps.of_rule(type(rule).__name__)
            is_kept = not monitor.probe.dissects or monitor.begin(step)
            if is_kept and (schedules := apply_rules(function, target, [rule], tunable)) is not None:
                monitor.fired(step)
                return schedules
        return None

    transform._apply_rules = apply_in_steps
    try:
        yield
    finally:
        transform._apply_rules = apply_rules
