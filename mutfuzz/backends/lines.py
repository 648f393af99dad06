"""Which lines of the compiler's Python code a test reaches."""

import contextlib
import sys
from collections.abc import Iterator
from pathlib import PurePath
from types import FrameType
from typing import Any

from mutfuzz.backends.monitor import Monitor


@contextlib.contextmanager
def lines_reached(monitor: Monitor, folders: tuple[str, ...]) -> Iterator[None]:
    """Add `line:folder/file.py:N` to the features for each line run in a file under one of `folders`."""
    if not monitor.probe.coverage:
        yield
        return
    reached: set[tuple[str, int]] = set()  # not code objects, whose hash is computed each time
    watched: dict[str, bool] = {}

    def on_line(frame: FrameType, event: str, _: Any) -> Any:
        reached.add((frame.f_code.co_filename, frame.f_lineno))
        return on_line

    def on_call(frame: FrameType, event: str, _: Any) -> Any:
        file = frame.f_code.co_filename
        if file not in watched:
            watched[file] = any(folder in file for folder in folders)
        return on_line if watched[file] else None

    previous = sys.gettrace()
    sys.settrace(on_call)
    try:
        yield
    finally:
        sys.settrace(previous)
        short = {file: "/".join(PurePath(file).parts[-2:]) for file, wanted in watched.items() if wanted}
        monitor.features.update(f"line:{short[file]}:{line}" for file, line in reached)
