"""How the build under test differs from a base build."""

from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel

Way = tuple[str, bool]  # a route, and whether its graph is decomposed


@dataclass(frozen=True)
class Changed:
    """A function that differs, or the statements of a module or class that are outside of its functions."""

    file: str  # relative to the package; a C++ file, to the repository
    function: str
    path: Path | None = None  # none if its lines cannot be watched, or the file is gone
    lines: tuple[int, ...] = ()  # that differ
    statements: tuple[range, ...] = ()  # around those, as far as running them can be seen
    watched: tuple[range, ...] = ()  # a test reaches it by running one of these: its own lines, or those that read it
    is_a_function: bool = False  # in Python, so that a test which does not run it is not affected
    text: str = ""  # of a C++ file


@dataclass(frozen=True)
class Lead:
    """A kind of test that may reach a place in the compiler, going by the compiler's source."""

    chance: float  # compared with other leads
    spelling: str = ""  # of an operator, as in `Node.op`
    way: Way | None = None
    passes: tuple[str, ...] = ()
    target: str = ""


@dataclass(frozen=True)
class Bearing:
    """What the compiler's source says about reaching a change."""

    leads: tuple[Lead, ...] = ()
    signs: frozenset[str] = frozenset()  # the features of a test that reaches it, where its lines cannot be watched
    shapes_the_module: bool = False  # it is done before machine code is generated


class ChangedFunction(BaseModel):
    """What a campaign has learnt about one `Changed`."""

    file: str
    function: str
    tests: int | None = 0  # that reached it; none if that cannot be seen
    findings: list[str] = []
    unreached: list[int] = []  # changed lines that no test has run


class Rewrites(BaseModel):
    """What a user's own pass did in this run."""

    name: str
    tests: int = 0
    rewrote: int = 0  # graphs
    wrong: int = 0  # of those, the ones that fail and do not without it
    crashed: int = 0  # the graphs on which it raised or died itself
