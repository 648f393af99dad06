"""Checking that each graph pass leaves the module well-formed."""

from typing import Any

from tvm import relax

from mutfuzz.backends.monitor import IllFormed, Monitor, Step
from mutfuzz.model.verdict import Component
from mutfuzz.support.raised import Raised


class Audit:
    """Notes the first step that does not. What later steps make of such a module is not their fault."""

    def __init__(self, monitor: Monitor) -> None:
        self.monitor, self.is_active = monitor, True
        self._checked: Any = None

    def after(self, step: Step, mod: Any) -> None:
        self.monitor.watch(step, mod)
        if not self.is_active or (self._checked is not None and self._checked.same_as(mod)):
            return
        self._checked = mod
        try:
            relax.analysis.well_formed(mod)
        except Exception as error:  # noqa: BLE001 (it is the answer)
            self.is_active = False
            if self.monitor.probe.trace:
                self.monitor.progress(IllFormed(step))
            if step.component != Component.IMPORTER:
                self.monitor.ill_formed = step, Raised.of(error)
