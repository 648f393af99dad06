"""`--pass FILE.py:NAME`: a pass that is the user's own, and no part of the compiler. `--schedule` works alike.

A configuration calls it by the file's name alone, as in `my_pass.py:Fuse`. Where the file lies is an option that is
never stored. So a finding names no folder of the user's, and a `crash.pt` cannot make mutfuzz run a file.
"""

import os
from collections.abc import Iterable
from pathlib import Path

from mutfuzz.support.errors import MutfuzzError

_SCRIPT = "repro.py"
_POINTER = '"""Leads to the file of your pass on this machine. Git ignores it."""'


def is_own(name: str) -> bool:
    return ".py:" in name and "@{" not in name  # a schedule that is written out needs no file


def split(name: str) -> tuple[str, str]:
    """The file and the name in it."""
    file, _, inner = name.rpartition(":")
    return file, inner


def located(names: Iterable[str], files: dict[str, Path], flag: str) -> tuple[str, ...]:
    """The values of `flag` as a configuration has them. The files that they name are added to `files`."""
    passes = []
    for name in names:
        if name.endswith(".py"):
            raise MutfuzzError(f"{flag}: {name}: say which pass of the file, as in {name}:MyPass")
        if is_own(name):
            file, inner = split(name)
            path = Path(os.path.abspath(os.path.expanduser(file)))
            if not path.is_file():
                raise MutfuzzError(f"{flag}: {file}: no such file")
            if files.setdefault(path.name, path) != path or path.name == _SCRIPT:
                raise MutfuzzError(f"{flag}: {file}: rename it, since a finding has another file called {path.name}")
            name = f"{path.name}:{inner}"
        passes.append(name)
    return tuple(passes)


def file_of(name: str, files: Iterable[str]) -> Path | None:
    return next((path for path in map(Path, files) if path.name == split(name)[0]), None)


def as_typed(name: str, files: Iterable[str]) -> str:
    """The value of `--pass` that asks for it from the current folder."""
    path = file_of(name, files) if is_own(name) else None
    if path is None:
        return name
    return f"{path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path}:{split(name)[1]}"


def pointer_to(path: Path) -> bytes:
    """A file that stands in for this one beside a repro script, so that the script runs the pass as it is now."""
    lines = [
        _POINTER,
        "",
        "import runpy",
        "import sys",
        "",
        f"sys.path.insert(0, {str(path.parent)!r})",
        f"globals().update(runpy.run_path({str(path)!r}))",
    ]
    return "".join(f"{line}\n" for line in lines).encode()


def is_pointer(path: Path) -> bool:
    return path.read_bytes().startswith(_POINTER.encode())
