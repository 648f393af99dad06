"""Watching another package's Python functions run."""

import ast
import contextlib
import inspect
import linecache
import re
import sys
import textwrap
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field
from types import FrameType
from typing import Any

from mutfuzz.support.errors import MutfuzzError


@dataclass(eq=False)
class Invocation:
    file: str
    line: int  # at which the function starts
    name: str
    arguments: dict[str, Any]
    caller: str = ""
    caller_line: int = 0
    context: dict[str, Any] = field(default_factory=dict)  # the caller's variables at the time
    result: Any = None
    inner: list["Invocation"] = field(default_factory=list)

    def walk(self) -> Iterator["Invocation"]:
        yield self
        for call in self.inner:
            yield from call.walk()

    @property
    def tail(self) -> "Invocation | None":
        """The call whose result this one has returned as it is, in a statement such as `return other(x)`."""
        last = self.inner[-1] if self.inner else None
        if last is None or last.caller != self.name:
            return None
        statement = linecache.getline(self.file, last.caller_line).strip()
        return last if re.match(rf"return ([\w.()]+\.)?{re.escape(last.name)}\(", statement) else None

    def delegates_to(self, name: str) -> bool:
        """Whether all that the function does is to return the result of one call, of a function with this name."""
        block = inspect.getblock(linecache.getlines(self.file)[self.line - 1 :])
        with contextlib.suppress(SyntaxError, IndexError):  # a lambda is no statement of its own
            function = ast.parse(textwrap.dedent("".join(block))).body[0]
            if isinstance(function, ast.FunctionDef):
                first = function.body[1 if ast.get_docstring(function) else 0]
                if isinstance(first, ast.Return) and isinstance(first.value, ast.Call):
                    return ast.unparse(first.value.func).rpartition(".")[2] == name
        return False


@contextlib.contextmanager
def invocations(files: str) -> Iterator[Invocation]:
    """The tree of calls into the files whose paths match a pattern, under a root that stands for no call."""
    running = [Invocation("", 0, "", {})]
    is_watched: dict[str, bool] = {}

    def on_return(frame: FrameType, event: str, value: Any) -> Any:
        if event == "return":
            running.pop().result = value
        return on_return

    def on_call(frame: FrameType, event: str, _: Any) -> Any:
        code = frame.f_code
        if code.co_filename not in is_watched:
            is_watched[code.co_filename] = bool(re.search(files, code.co_filename))
        if not is_watched[code.co_filename]:
            return None
        call = Invocation(code.co_filename, code.co_firstlineno, code.co_name, dict(frame.f_locals))
        if frame.f_back:
            call.caller, call.caller_line = frame.f_back.f_code.co_name, frame.f_back.f_lineno
            call.context = dict(frame.f_back.f_locals)
        running[-1].inner.append(call)
        running.append(call)
        frame.f_trace_lines = False
        return on_return

    previous = sys.gettrace()
    sys.settrace(on_call)
    try:
        yield running[0]
    finally:
        sys.settrace(previous)


def _functions_around(file: str, line: int) -> list[ast.FunctionDef]:
    nodes = ast.walk(ast.parse("".join(linecache.getlines(file))))
    functions = (node for node in nodes if isinstance(node, ast.FunctionDef))
    return [function for function in functions if function.lineno <= line <= (function.end_lineno or line)]


def parameters_around(file: str, line: int) -> set[str]:
    """The names of the parameters of the functions that enclose a line."""
    return {parameter.arg for function in _functions_around(file, line) for parameter in function.args.args}


def only_passes_on(file: str, line: int) -> bool:
    """Whether all that the function around a line does is to hand its own parameters to another, in their order."""
    for function in _functions_around(file, line):
        match function.body[1:] if ast.get_docstring(function) else function.body:
            case [ast.Return(value=ast.Call(args=arguments, keywords=[]))]:
                return list(map(ast.unparse, arguments)) == [parameter.arg for parameter in function.args.args]
    return False


def parsed(source: bytes, label: str) -> ast.Module:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(source)
    except (SyntaxError, ValueError) as error:
        raise MutfuzzError(f"{label}: it is not valid Python: {error}") from None


def span(node: ast.stmt | ast.expr) -> range:
    """Its lines, with those of its decorators."""
    first = min(part.lineno for part in (node, *getattr(node, "decorator_list", ())))
    return range(first, (node.end_lineno or node.lineno) + 1)


def names_defined(statement: ast.stmt) -> set[str]:
    """By a statement of a module or a class."""
    if isinstance(statement, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
        return {statement.name}
    if isinstance(statement, ast.Import | ast.ImportFrom):
        return {(alias.asname or alias.name).partition(".")[0] for alias in statement.names}
    return {node.id for node in ast.walk(statement) if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
