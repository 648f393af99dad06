"""The place in PyTorch's source: where an error was raised, or the decomposition or lowering that is at fault."""

import inspect
from pathlib import Path
from typing import Any

import torch
from torch._inductor.decomposition import select_decomp_table
from torch._inductor.lowering import lowerings

from mutfuzz.backends.base import Accusation
from mutfuzz.backends.inductor import errors
from mutfuzz.model.config import Config
from mutfuzz.model.evidence import Blame
from mutfuzz.model.source import Location, python_location
from mutfuzz.model.verdict import Component
from mutfuzz.routes.exported import Exported

_PACKAGE = Path(torch.__file__).parent


def locate(exported: Exported, config: Config, accusation: Accusation) -> Location | None:
    outcome, blame = accusation.outcome, accusation.blame
    if outcome.site and (frame := errors.place(outcome.frames)):
        return python_location(frame.file, frame.line, _PACKAGE)
    tables: dict[Component, Any] = {Component.OPERATOR: select_decomp_table(), Component.LOWERING: lowerings}
    name = f"aten.{(blame.culprit or '').removeprefix('aten.')}"
    found = {
        inspect.unwrap(function)
        for operator, function in tables.get(blame.component, {}).items()
        if str(getattr(operator, "overloadpacket", operator)) == name
    }
    code = getattr(found.pop(), "__code__", None) if len(found) == 1 else None
    is_own = code and not code.co_qualname.startswith(("make_", "register_"))  # those serve many operators
    return python_location(code.co_filename, code.co_firstlineno, _PACKAGE) if code and is_own else None


def diff(exported: Exported, config: Config, blame: Blame) -> str | None:
    """The bisector names a pass, and keeps none of its graphs."""
    return None
