"""Which lines of the compiler's Python code a test reaches."""

import contextlib
import functools
import os
import sys
from collections.abc import Iterator
from pathlib import PurePath
from types import CodeType, FrameType
from typing import Any

from mutfuzz.backends.monitor import RAN, Monitor

_real = functools.cache(os.path.realpath)


@contextlib.contextmanager
def lines_reached(monitor: Monitor, folders: tuple[str, ...]) -> Iterator[None]:
    """Add `line:folder/file.py:N` to the features for each line run in a file under one of `folders`."""
    if not monitor.probe.coverage or monitor.probe.watched:  # Python has room for one tracer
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


@contextlib.contextmanager
def watching(monitor: Monitor) -> Iterator[None]:
    """Note the lines that run of those that the probe watches."""
    spans: dict[str, list[range]] = {}
    for path, numbers in monitor.probe.watched or ():
        spans.setdefault(_real(path), []).append(numbers)
    wanted: dict[tuple[str, int], frozenset[int]] = {}  # by where each piece of code begins

    def lines_in(code: CodeType) -> frozenset[int]:
        ranges = spans.get(_real(code.co_filename), ())
        return frozenset(line for _, _, line in code.co_lines() if line and any(line in each for each in ranges))

    def on_line(frame: FrameType, event: str, _: Any) -> Any:
        code = frame.f_code
        if frame.f_lineno in wanted[code.co_filename, code.co_firstlineno]:
            monitor.watched_lines.add((code.co_filename, frame.f_lineno))
        return on_line

    def on_call(frame: FrameType, event: str, _: Any) -> Any:
        code = frame.f_code
        if _real(code.co_filename) not in spans or code.co_name == "<module>":
            return None
        place = code.co_filename, code.co_firstlineno
        if code not in seen:
            seen.add(code)
            wanted[place] = wanted.get(place, frozenset()) | lines_in(code)
        return on_line if wanted[place] else None

    previous, seen = sys.gettrace(), set[CodeType]()
    sys.settrace(on_call if spans else previous)
    try:
        yield
    finally:
        sys.settrace(previous)
        monitor.features.update(f"{RAN}{_real(path)}:{line}" for path, line in monitor.watched_lines)
