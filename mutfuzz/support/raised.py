"""An exception as plain data. The replay driver loads this file into other Pythons, so it needs only the stdlib."""

import linecache
import traceback
from typing import Any, NamedTuple


class Frame(NamedTuple):
    file: str
    function: str
    line: int = 0
    code: str = ""


class Raised(NamedTuple):
    kind: str
    text: str
    frames: tuple[Frame, ...] = ()  # outermost first

    @classmethod
    def of(cls, error: BaseException) -> "Raised":
        frames = []
        for frame, line in traceback.walk_tb(error.__traceback__):
            code = frame.f_code  # one that was rebuilt after crossing C++ has no qualified name
            function = code.co_name if code.co_qualname == "<module>" else code.co_qualname
            text = linecache.getline(code.co_filename, line).strip() if code.co_filename.endswith(".py") else ""
            frames.append(Frame(code.co_filename, function, line, text))
        return cls(type(error).__name__, str(error), tuple(frames))

    @classmethod
    def from_json(cls, document: list[Any]) -> "Raised":
        kind, text, frames = document
        return cls(kind, text, tuple(Frame(*frame) for frame in frames))

    @classmethod
    def from_message(cls, message: str) -> "Raised":
        kind, _, text = message.partition(":")
        return cls(kind.rpartition(".")[2], text.strip())
