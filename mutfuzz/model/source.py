"""A place in another project's source code."""

import linecache
import re
import sys
from pathlib import Path

from mutfuzz.model.record import Record

_DEFINITION = re.compile(r"\s*(def|class) (\w+)")


class Source(Record):
    """A place in the compiler's source, or in PyTorch's for an exporter's defect."""

    file: str  # relative to the package; a C++ file, to the repository
    line: int | None  # unknown for a C++ function that raised nothing, unless its source is at hand
    function: str

    def __str__(self) -> str:
        return f"{self.file}{f':{self.line}' if self.line else ''}, in {self.function}"


class SuspectLine(Source):
    """A line that may hold the mistake."""

    code: str
    reason: str  # why it is suspected

    @property
    def source(self) -> Source:
        return Source(file=self.file, line=self.line, function=self.function)


class Location(Record):
    source: Source
    code: str = ""  # that line
    builder: Source | None = None  # the function that decides what is built, if that is another one

    @property
    def routine(self) -> str:
        """The function by which a mistake here is known, whichever caller or spelling has led to it."""
        source = self.builder or self.source
        return f"{source.file}:{source.function}"


def python_location(file: str, line: int, package: Path) -> Location:
    """A line of a package, or the definition that its decorators start there."""
    lines = linecache.getlines(file)
    if lines[line - 1].lstrip().startswith("@"):
        line = next(n for n in range(line, len(lines) + 1) if _DEFINITION.match(lines[n - 1]))
    relative = Path(file).relative_to(package).as_posix()
    return Location(
        source=Source(file=relative, line=line, function=_function(lines, line)), code=lines[line - 1].strip()
    )


def _function(lines: list[str], line: int) -> str:
    """The outermost function around a line, with its class unless its name alone says which it is.

    It is read from the text, since a frame that has crossed C++ knows neither.
    """
    around: list[tuple[str, str]] = []
    depth = sys.maxsize
    for text in reversed(lines[:line]):
        indent = len(text) - len(text.lstrip())
        if text.strip() and indent < depth and not text.lstrip().startswith((")", "#")):
            depth = indent
            if match := _DEFINITION.match(text):
                around.insert(0, (match[1], match[2]))
    classes = [name for kind, name in around[:1] if kind == "class"]
    function = next((name for kind, name in around if kind == "def"), None)
    if function is None:
        return classes[0] if classes else "<module>"
    is_common = not function.startswith("_") or function.startswith("_impl")
    is_common = is_common or sum(f"def {function}(" in text for text in lines) > 1
    return ".".join([*classes, function]) if is_common else function
