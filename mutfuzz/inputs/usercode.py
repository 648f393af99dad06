"""Running a user's Python, which may have been written as a script for a terminal."""

import contextlib
import io
import runpy
import sys
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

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
    lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)]
    return f"{path}: line {lines[-1]}" if lines else str(path)


def function_of(path: Path, name: str, kind: str = "function") -> Callable[[], Any]:
    """Run a file as a module, and give one of its functions, or whatever else can be called. Call it in `running`."""
    sys.path.insert(0, str(path.resolve().parent))
    with running(path):
        scope = runpy.run_path(str(path), run_name=_MODULE)
    if not callable(scope.get(name)):
        names = [key for key, value in scope.items() if getattr(value, "__module__", "") == _MODULE]
        raise MutfuzzError(f"{path}: {unknown(kind, name, names)}")
    return scope[name]  # type: ignore[no-any-return]
