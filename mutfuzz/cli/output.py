"""Printing. Results go to stdout; progress and errors go to stderr. No text is ever read as markup."""

import contextlib
import io
import json
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TextIO

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn
from rich.table import Table

out = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
err = Console(markup=False, highlight=False, emoji=False, soft_wrap=True, stderr=True)
_LOG_SECONDS = 10


class _Pipe(io.FileIO):
    is_unread = False

    def write(self, data: Any) -> int:
        if not self.is_unread:
            try:
                return super().write(data)
            except OSError as error:
                self.is_unread = True  # else Python would fail on the same bytes again as it exits
                if not isinstance(error, BrokenPipeError):
                    raise
        return len(data)


def outlive_readers() -> None:
    """After `| head` has gone, the rest is not printed. The work is still finished, and gives its own exit status."""
    for name in ("stdout", "stderr"):
        stream = getattr(sys, name)
        if stream and stream is getattr(sys, f"__{name}__"):
            pipe = _Pipe(stream.fileno(), "w", closefd=False)
            setattr(
                sys,
                name,
                io.TextIOWrapper(io.BufferedWriter(pipe), stream.encoding, "backslashreplace", line_buffering=True),
            )


def is_unread(stream: TextIO) -> bool:
    pipe = getattr(getattr(stream, "buffer", None), "raw", None)
    return isinstance(pipe, _Pipe) and pipe.is_unread


def say(text: str) -> None:
    err.print(text)


def print_json(document: Any) -> None:
    print(json.dumps(document, indent=2))


def print_table(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Wrapped to fit a terminal; in a pipe, one whole line for each row."""
    cells = [["-" if cell is None else str(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(columns, *cells, strict=True)]
    if not out.is_terminal:
        for row in (columns, *cells):
            print("  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())
        return
    table = Table(box=None, pad_edge=False)
    for column, width in zip(columns, widths, strict=True):
        table.add_column(column, no_wrap=width < 16, overflow="fold")
    for row in cells:
        table.add_row(*row)
    out.print(table, soft_wrap=False)


@contextlib.contextmanager
def progress() -> Iterator[Callable[[str, int, int | None], None]]:
    """A live bar on a terminal; in a log, a plain line now and then."""
    if not err.is_terminal:
        last = -float(_LOG_SECONDS)

        def log(label: str, done: int, total: int | None) -> None:
            nonlocal last
            if time.monotonic() - last >= _LOG_SECONDS:
                last = time.monotonic()
                say(f"{label} ({done} of {total})" if total else label)

        yield log
        return
    columns = (TimeElapsedColumn(), TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn())
    with Progress(*columns, console=err, transient=True) as bar:
        task = bar.add_task("starting the compiler", total=None)

        def update(label: str, done: int, total: int | None) -> None:
            bar.columns = columns if total else columns[:2]
            bar.update(task, description=label, completed=done, total=total)

        yield update
