"""The error that users see, and the wording that all of its messages share."""

import contextlib
import difflib
import re
from collections.abc import Iterable, Iterator


class MutfuzzError(Exception):
    """Unusable input or environment. The message names the file or key, and the cause."""


class NoGraphError(MutfuzzError):
    """A model runs, but cannot be written as a graph that could be stored or reduced."""


class Rejected(ValueError):
    """A dialect's own runtime refuses a model, which is then no test of any compiler."""


@contextlib.contextmanager
def rejecting() -> Iterator[None]:
    """Around a model's own code, which may raise anything."""
    try:
        yield
    except (Rejected, MutfuzzError):
        raise
    except (Exception, SystemExit) as error:
        raise Rejected(brief(error)) from error


def unknown(what: str, given: object, valid: Iterable[str]) -> str:
    """Say that `given` is not a valid `what`, and name the nearest one that is."""
    names = sorted(valid)
    nearest = difflib.get_close_matches(str(given), names, n=1, cutoff=0)
    message = f"unknown {what} {given!r}"
    if nearest:
        message += f"; did you mean {nearest[0]!r}?"
    return f"{message} (valid: {', '.join(names)})" if 1 < len(names) <= 8 else message


def without_paths(text: str) -> str:
    """Cut every absolute path down to its last part, so that stored text names no machine or user."""
    text = re.sub(r"\x1b\[[0-9;]*m", "", text)
    return re.sub(r"""(?<![\w./)\]])(?:[A-Za-z]:\\|~?/)(?:[^\s/\\"':]+[/\\])+""", "", text)


def brief(error: BaseException) -> str:
    """An exception as one line."""
    if isinstance(error, Rejected):
        return str(error)
    lines = [line.strip() for line in str(error).splitlines() if line.strip()]
    return f"{type(error).__name__}: {lines[0][:300]}" if lines else type(error).__name__
