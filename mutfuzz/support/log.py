"""`--verbose`: what is tried, and every error that is dropped on purpose, from all of mutfuzz's processes."""

import contextlib
import logging
import os
import sys
from collections.abc import Iterator
from typing import TextIO

from mutfuzz.support.errors import brief

_VARIABLE = "MUTFUZZ_LOG_DESCRIPTOR"
_logger = logging.getLogger("mutfuzz")


def _write_to(stream: TextIO) -> None:
    handler = logging.StreamHandler(stream)
    handler.setFormatter(logging.Formatter("%(asctime)s %(process)d %(name)s: %(message)s", "%H:%M:%S"))
    _logger.handlers, _logger.propagate = [handler], False
    _logger.setLevel(logging.DEBUG)


def turn_on() -> None:
    """Log to standard error. A compiler's process has its own redirected, so it is handed a copy of this one."""
    _write_to(sys.stderr)
    if not descriptors():
        os.environ[_VARIABLE] = str(os.dup(2))


def descriptors() -> list[int]:
    """What a new process has to inherit in order to `join`."""
    return [int(os.environ[_VARIABLE])] if _VARIABLE in os.environ else []


def join() -> None:
    """In a process that mutfuzz started: log where the parent does, or nowhere."""
    if inherited := descriptors():
        _write_to(os.fdopen(inherited[0], "w", closefd=False))
    else:
        logging.disable(logging.ERROR)  # the exporters report every model that they refuse


@contextlib.contextmanager
def dropping(what: str, *expected: type[BaseException]) -> Iterator[None]:
    """`contextlib.suppress`, but it says what was given up and why."""
    try:
        yield
    except expected as error:
        _logger.debug("%s: %s", what, brief(error))
