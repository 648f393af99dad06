"""Which lines a compilation runs, and what leads to each."""

import contextlib
import functools
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from types import FrameType
from typing import Any

Line = tuple[str, int]  # a file's path, and a line's number
_MOST_FRAMES = 20_000


@dataclass
class Trace:
    lines: dict[Line, FrameType] = field(default_factory=dict)  # in the order of their first runs, with a frame of each
    jumps: set[tuple[Line, Line]] = field(default_factory=set)  # from one line to the next, within a function
    callers: dict[FrameType, FrameType | None] = field(default_factory=dict)  # every frame, with the one that led to it

    def stack(self, line: Line) -> Iterator[FrameType]:
        """The frames that were running when the line was, from its own outward."""
        frame: FrameType | None = self.lines[line]
        while frame:
            yield frame
            frame = self.callers.get(frame)


@contextlib.contextmanager
def tracing(is_wanted: Callable[[str], object]) -> Iterator[Trace]:
    """The frames stay alive, so their variables can be read afterwards."""
    trace, wants = Trace(), functools.cache(is_wanted)
    running: list[FrameType] = []
    latest: dict[FrameType, Line] = {}

    def on_event(frame: FrameType, event: str, _: Any) -> Any:
        if event == "line":
            line = frame.f_code.co_filename, frame.f_lineno
            trace.lines.setdefault(line, frame)
            if frame in latest:
                trace.jumps.add((latest[frame], line))
            latest[frame] = line
        elif event == "return":
            latest.pop(running.pop(), None)
        return on_event

    def on_call(frame: FrameType, event: str, _: Any) -> Any:
        is_an_import = frame.f_code.co_name == "<module>"
        if is_an_import or not wants(frame.f_code.co_filename) or len(trace.callers) > _MOST_FRAMES:
            return None
        trace.callers.setdefault(frame, running[-1] if running else None)
        running.append(frame)
        return on_event

    previous = sys.gettrace()
    sys.settrace(on_call)
    try:
        yield trace
    finally:
        sys.settrace(previous)
