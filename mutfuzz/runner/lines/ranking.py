"""Ranking the lines that a failing test runs, by how they differ from those of its neighbours."""

import ast
import linecache
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from mutfuzz.runner.lines.definitions import Definition, definition_at
from mutfuzz.runner.lines.tracing import Line, Trace

# What speaks against a line, with its weight. The weightiest is given as the reason.
RAISES = ("the error is raised here", 4.0)
LEADS_TO_THE_ERROR = ("its call leads to the error", 2.5)
ONLY_FAILING = ("only failing tests run it", 2.0)
PARTS_WAYS = ("failing and succeeding tests part ways here", 1.75)
READS_THE_TRIGGER = ("it reads an argument that the failure needs", 1.6)
NAMES_THE_TRIGGER = ("it names an argument that the failure needs", 1.5)
ENDS_THE_FUNCTION = ("it makes the result of the function at fault", 1.0)
IN_THE_FUNCTION = ("it is in the function at fault", 3.0)
UNDER_THE_FUNCTION = ("the function at fault leads to it", 2.0)
_GENERAL = (IN_THE_FUNCTION, UNDER_THE_FUNCTION)


@dataclass(frozen=True)
class Suspicion:
    line: Line
    grounds: tuple[tuple[str, float], ...]

    @property
    def weight(self) -> float:
        return sum(weight for _, weight in self.grounds)

    @property
    def reason(self) -> str:
        telling = max(self.grounds, key=lambda ground: (ground not in _GENERAL, ground[1]), default=None)
        return telling[0] if telling else "the failing test runs it"


@dataclass(frozen=True)
class Clues:
    raised_at: Line | None
    calls: Collection[Line]  # the last ones before an error
    functions: Collection[Definition]  # that blame has named
    arguments: Collection[str]  # that the failure needs


def ranked(own: Trace, failing: Sequence[Trace], succeeding: Sequence[Trace], clues: Clues) -> list[Suspicion]:
    """The likeliest first. Of equals that is the later one, which is nearer to the failure."""
    lines = [line for line in reversed(own.lines) if _is_in_a_body(line)]
    jumps = {jump for jump in own.jumps if all(jump in trace.jumps for trace in failing)}
    jumps -= {jump for trace in succeeding for jump in trace.jumps}
    forks = {start for start, _ in jumps if any(start in trace.lines for trace in succeeding)}
    ends = {_last_statement(own, function) for function in clues.functions}

    def grounds(line: Line) -> tuple[tuple[str, float], ...]:
        callers = (definition_at((frame.f_code.co_filename, frame.f_lineno)) for frame in own.stack(line))
        text, is_inside = linecache.getline(*line), definition_at(line) in clues.functions
        is_in_all_failing = all(line in trace.lines for trace in failing)
        holds = {
            RAISES: line == clues.raised_at,
            LEADS_TO_THE_ERROR: line in clues.calls,
            ONLY_FAILING: succeeding and is_in_all_failing and not any(line in trace.lines for trace in succeeding),
            PARTS_WAYS: line in forks,
            READS_THE_TRIGGER: text.partition(" = ")[0].strip() in clues.arguments,
            NAMES_THE_TRIGGER: not set(re.findall(r"\w+", text)).isdisjoint(clues.arguments),
            ENDS_THE_FUNCTION: line in ends,
            IN_THE_FUNCTION: is_inside,
            UNDER_THE_FUNCTION: not is_inside and any(caller in clues.functions for caller in callers),
        }
        return tuple(ground for ground, is_true in holds.items() if is_true)

    return sorted((Suspicion(line, grounds(line)) for line in lines), key=lambda suspicion: -suspicion.weight)


def _is_in_a_body(line: Line) -> bool:
    return definition_at(line) is not None and not linecache.getline(*line).lstrip().startswith(("def ", "@", ")"))


def _last_statement(trace: Trace, function: Definition) -> Line | None:
    """The last that has run and calls anything."""
    simple = (node for node in ast.walk(function.tree) if isinstance(node, ast.Return | ast.Assign))
    calling = (node.lineno for node in simple if any(isinstance(inner, ast.Call) for inner in ast.walk(node)))
    return max(((function.file, n) for n in calling if (function.file, n) in trace.lines), default=None)
