"""Running a user's Python, which may have been written as a script for a terminal."""

import contextlib
import io
import re
import sys
import traceback
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

from mutfuzz.dialects import registry
from mutfuzz.support.errors import MutfuzzError, brief, unknown

_MODULE = "mutfuzz_model"
_ADVICE = 'Put what only a script should do under `if __name__ == "__main__":`'


@contextlib.contextmanager
def unattended(path: Path) -> Iterator[None]:
    """The code of this file sees no arguments and no keyboard, and cannot end the process."""
    before, complaints = (sys.argv, sys.stdin), io.StringIO()
    sys.argv, sys.stdin = [str(path)], io.StringIO()
    try:
        with contextlib.redirect_stderr(complaints):
            yield
    except SystemExit as stop:
        said = complaints.getvalue().strip().splitlines()
        if any(Path(frame.filename).name == "argparse.py" for frame in traceback.extract_tb(stop.__traceback__)):
            cause = f"it needs command-line arguments, and argparse gets none here ({''.join(said[-1:])})"
        else:
            cause = f"it calls sys.exit({'' if stop.code is None else repr(stop.code)})"
        raise MutfuzzError(f"{_place(path, stop)}: {cause}. {_ADVICE}") from None
    except EOFError as error:
        if "reading a line" not in str(error):
            raise
        raise MutfuzzError(f"{_place(path, error)}: it calls input(), but no one can answer. {_ADVICE}") from None
    finally:
        sys.argv, sys.stdin = before


@contextlib.contextmanager
def running(path: Path, failure: str = "cannot be loaded") -> Iterator[None]:
    """`unattended`, and whatever the code raises is reported as the file's `failure`."""
    try:
        with unattended(path):
            yield
    except MutfuzzError:
        raise
    except Exception as error:
        raise MutfuzzError(f"{_place(path, error)}: {failure}: {brief(error)}") from error


def _place(path: Path, error: BaseException) -> str:
    """A parser that reads the file itself, as TVMScript's does, names the line in its message."""
    lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)]
    lines += re.findall(rf"--> {re.escape(str(path))}:(\d+)", str(error))
    return f"{path}: line {lines[-1]}" if lines else str(path)


def names_in(path: Path) -> dict[str, Any]:
    """Run a file as a module, and give all that it has afterwards. A dialect may supply names that it does not import.

    The module stays known to Python, since TVMScript looks there for the source of a class.
    """
    sys.path.insert(0, str(path.resolve().parent))
    module, dialects = ModuleType(_MODULE), registry.available().values()
    sys.modules[_MODULE], module.__file__, text = module, str(path), b""
    try:
        with running(path):
            text = path.read_bytes()
            for dialect in dialects:
                vars(module).update(dialect.prelude(text))
            exec(compile(text, str(path), "exec", dont_inherit=True), vars(module))
    except MutfuzzError as error:
        advice = (dialect.advice(text) for dialect in dialects)
        raise MutfuzzError(". ".join([str(error), *filter(None, advice)])) from error
    return vars(module)


def function_in(scope: Mapping[str, Any], path: Path, name: str, kind: str = "function") -> Callable[[], Any]:
    if not callable(scope.get(name)):
        names = [key for key, value in scope.items() if getattr(value, "__module__", "") == _MODULE]
        raise MutfuzzError(f"{path}: {unknown(kind, name, names)}")
    return scope[name]  # type: ignore[no-any-return]


def function_of(path: Path, name: str, kind: str = "function") -> Callable[[], Any]:
    """One of a file's functions, or whatever else can be called. Call it in `running`."""
    return function_in(names_in(path), path, name, kind)
