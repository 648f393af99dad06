"""A function of the compiler as a syntax tree, which can stand in for the running one."""

import ast
import contextlib
import functools
import gc
import linecache
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from types import CodeType, FrameType, FunctionType

from mutfuzz.runner.lines.tracing import Line

_POSTPONED_ANNOTATIONS = 0x1000000  # the flag of `from __future__ import annotations`


@dataclass(frozen=True, eq=False)
class Definition:
    """A function at the top of a module, or a method of a class there. It includes the functions inside it."""

    file: str
    tree: ast.FunctionDef
    owner: str | None  # its class

    @property
    def span(self) -> range:
        return range(self.tree.lineno, (self.tree.end_lineno or self.tree.lineno) + 1)

    def holds(self, code: CodeType) -> bool:
        first = min([self.tree.lineno, *(decorator.lineno for decorator in self.tree.decorator_list)])
        return code.co_filename == self.file and first <= code.co_firstlineno < self.span.stop

    def compiled(self, like: CodeType) -> list[CodeType]:
        """Its code and that of the functions inside it, as the tree is now. A method needs its class for `super`."""
        statement: ast.stmt = self.tree
        if self.owner:
            statement = ast.copy_location(ast.parse(f"class {self.owner}: pass").body[0], self.tree)
            statement.body = [self.tree]  # type: ignore[attr-defined]
        flags = like.co_flags & _POSTPONED_ANNOTATIONS
        return list(_nested(compile(ast.Module([statement], []), self.file, "exec", flags, dont_inherit=True)))


def _nested(code: CodeType) -> Iterator[CodeType]:
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield constant
            yield from _nested(constant)


@functools.lru_cache(maxsize=64)
def _definitions(file: str) -> dict[int, Definition]:
    """By each of their lines."""
    found = []
    for statement in ast.parse("".join(linecache.getlines(file))).body:
        owner = statement.name if isinstance(statement, ast.ClassDef) else None
        members = statement.body if isinstance(statement, ast.ClassDef) else [statement]
        found += [Definition(file, member, owner) for member in members if isinstance(member, ast.FunctionDef)]
    return {number: definition for definition in found for number in definition.span}


def definition_at(line: Line) -> Definition | None:
    return _definitions(line[0]).get(line[1])


def functions_of(frames: Iterable[FrameType]) -> set[FunctionType]:
    """The function objects that ran in frames which have ended. Closures that share their code are each among them."""
    return {
        referent
        for frame in frames
        for referent in gc.get_referents(frame)
        if isinstance(referent, FunctionType) and referent.__code__ is frame.f_code
    }


@contextlib.contextmanager
def in_effect(definition: Definition, functions: Iterable[FunctionType]) -> Iterator[None]:
    """Make those of `functions` that the definition holds run its tree as it is now."""
    originals = {function: function.__code__ for function in functions if definition.holds(function.__code__)}
    codes = definition.compiled(next(iter(originals.values()))) if originals else []
    by_place = {_place(code): code for code in reversed(codes)}
    try:
        for function, old in originals.items():
            if (new := by_place.get(_place(old))) and new.co_freevars == old.co_freevars:
                function.__code__ = new
        yield
    finally:
        for function, old in originals.items():
            function.__code__ = old


def _place(code: CodeType) -> tuple[str, int]:
    return code.co_qualname, code.co_firstlineno
