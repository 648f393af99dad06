"""Telling a patched build of a package from the released one, without importing it.

The replay driver loads this file into other Pythons, so it needs only the stdlib.
"""

import base64
import csv
import hashlib
import importlib.util
import os
import re
import subprocess
from collections.abc import Iterator, Sequence
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

_CODE = re.compile(r"\.(py|so|dylib|dll|pyd)$")
_DIGITS = 8


class _Released(NamedTuple):
    digest: str
    size: int


def folder_of(module: str) -> Path | None:
    """Where `import` would find a package."""
    spec = importlib.util.find_spec(module)
    return Path(spec.origin).parent if spec and spec.origin and spec.submodule_search_locations else None


def build(package: str, module: str, libraries: Sequence[str] = ()) -> str | None:
    """The version of a release, or else `VERSION+DIGEST`, with a digest of the code that differs from the release.

    `libraries` are patterns, relative to the package, for compiled code that it may load from elsewhere.
    None if the package is not there.
    """
    try:
        installed: metadata.Distribution | None = metadata.distribution(package)
    except metadata.PackageNotFoundError:
        installed = None
    folder = folder_of(module)
    if folder is None:
        return installed.version if installed else None
    version = version_in(folder) or (installed.version if installed else "0")
    released, installed_at = _record(installed, module) if installed else ({}, 0)
    digests = {}
    for name, path in (*_own_files(folder), *_outside_files(folder, libraries)):
        status = path.stat()
        is_untouched = name in released and status.st_size == released[name].size and status.st_mtime_ns <= installed_at
        digests[name] = released[name].digest if is_untouched else _digest(path)
    is_from_an_index = installed and not installed.read_text("direct_url.json")
    stock = {name: file.digest for name, file in released.items()} if is_from_an_index else {}
    if installed and digests == stock:
        return installed.version
    label = hashlib.sha256(repr(sorted(digests.items() ^ stock.items())).encode()).hexdigest()[:_DIGITS]
    return f"{version}{'.' if '+' in version else '+'}{label}"


def version_in(folder: Path) -> str | None:
    return _stated(folder, "__version__")


def revision(module: str) -> str | None:
    folder = folder_of(module)
    return revision_of(folder) if folder else None


def revision_of(folder: Path) -> str | None:
    """The commit that a package was built from, or at which its checkout stands."""
    try:
        command = ["git", "-C", str(folder), "rev-parse", "HEAD", "HEAD:./__init__.py"]  # fails unless it is tracked
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()[0]
    except (OSError, subprocess.CalledProcessError):
        stated = _stated(folder, "__commit_id__") or _stated(folder, "git_version")
        return stated.removeprefix("g") if stated else None


def _stated(folder: Path, name: str) -> str | None:
    """From the file that the package's build wrote."""
    for path in (folder / "_version.py", folder / "version.py"):
        text = path.read_text(encoding="utf-8", errors="replace") if path.is_file() else ""
        if match := re.search(rf"""^{name} = (?:\w+ = )?['"]([\w.+]+)['"]""", text, re.MULTILINE):
            return match[1]
    return None


def _record(installed: metadata.Distribution, module: str) -> tuple[dict[str, _Released], int]:
    """The package's files as they were installed, and when that was. The installer writes its record last."""
    rows = (row for row in csv.reader((installed.read_text("RECORD") or "").splitlines()) if len(row) == 3)
    files, installed_at = {}, 0
    for name, digest, size in rows:
        if name.startswith(f"{module}/") and _CODE.search(name) and size:
            files[name.removeprefix(f"{module}/")] = _Released(digest.removeprefix("sha256="), int(size))
        elif name.endswith(".dist-info/RECORD"):
            installed_at = Path(str(installed.locate_file(name))).stat().st_mtime_ns
    return files, installed_at


def _own_files(folder: Path) -> Iterator[tuple[str, Path]]:
    for parent, folders, names in os.walk(folder, followlinks=True):
        folders[:] = [name for name in folders if name != "__pycache__"]
        for path in (Path(parent, name) for name in names if _CODE.search(name)):
            if path.is_file():
                yield path.relative_to(folder).as_posix(), path


def _outside_files(folder: Path, patterns: Sequence[str]) -> Iterator[tuple[str, Path]]:
    for pattern in patterns:
        place = folder / os.path.expandvars(pattern)
        if not place.parent.resolve().is_relative_to(folder.resolve()):
            yield from ((f"{pattern}:{path.name}", path) for path in place.parent.glob(place.name) if path.is_file())


def _digest(path: Path) -> str:
    """As a wheel's record spells it."""
    with path.open("rb") as file:
        return base64.urlsafe_b64encode(hashlib.file_digest(file, "sha256").digest()).decode().rstrip("=")
