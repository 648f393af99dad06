"""Writing files in folders that users also write to."""

import contextlib
import hashlib
import os
import secrets
from pathlib import Path

from mutfuzz.support.errors import MutfuzzError


def write_file(path: Path, data: bytes) -> None:
    """Replace a file whole or not at all."""
    draft = path.with_name(f".{path.name}.{secrets.token_hex(8)}")
    try:
        with draft.open("xb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    except OSError as error:
        with contextlib.suppress(OSError):
            draft.unlink()
        raise MutfuzzError(f"{path}: cannot write: {error.strerror}") from None


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]


def ignore_in_git(folder: Path, *patterns: str) -> None:
    """Add what is missing to the folder's `.gitignore`, and keep what is there."""
    path = folder / ".gitignore"
    present = path.read_bytes().splitlines() if path.exists() else []
    if missing := [line for line in map(str.encode, patterns) if line not in present]:
        write_file(path, b"\n".join([*present, *missing, b""]))
