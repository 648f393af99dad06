"""Which pieces of TVM's Python mention which, down to the entries of its tables of converters.

This goes by names alone, and is only a guess at where to begin. Coverage has the last word.
"""

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from mutfuzz.support import pycode

Name = tuple[str, str]  # an area of TVM, and a name in it
OPERATOR = "operator"  # the area of Relax's operators, which go by the last part of their names

_AREAS = {
    "importers": r"relax/frontend/(torch/|common\.py)",
    "onnx": r"relax/frontend/onnx/",
    OPERATOR: r"relax/op/",
    "topi": r"topi/(?!testing/)",
    "transform": r"relax/(transform|backend)/",
}
_TABLE = re.compile(r"convert_map$")
_VERSION = re.compile(r"_impl_v\d")  # every ONNX converter has such methods, so they go by its class
_OPERATOR_MODULES = {"op", "_op", "R"}
_OPERATOR_NAME = re.compile(r"relax\.(?:\w+\.)*([a-z_]\w*)")


@dataclass(frozen=True, eq=False)
class Piece:
    """A function, a statement outside of any, or an entry of a table."""

    file: str
    lines: range
    defines: frozenset[Name]
    mentions: frozenset[Name] = field(repr=False)
    key: str = ""  # of an entry, such as `nn.Conv2d`, `relu`, `add.Tensor` or `Resize`
    operators: frozenset[str] = frozenset()  # that it legalizes or dispatches, by their whole names


def area_of(file: str) -> str | None:
    return next((area for area, pattern in _AREAS.items() if re.match(pattern, file)), None)


def operator_named(name: str) -> Name:
    return OPERATOR, name.rpartition(".")[2]


def pieces(file: str, tree: ast.Module) -> Iterator[Piece]:
    area = area_of(file) or file
    for statement in tree.body:
        if isinstance(statement, ast.ClassDef):
            header = [*statement.bases, *statement.decorator_list]
            lines = range(statement.lineno, statement.lineno + 1)
            yield Piece(file, lines, frozenset({(area, statement.name)}), _mentions(header, area))
            owners = set() if area == "importers" else {statement.name}  # there, one class holds every converter
            for member in statement.body:
                yield from _pieces_of(member, file, area, owners)
        elif not isinstance(statement, ast.Import | ast.ImportFrom):
            yield from _pieces_of(statement, file, area, set())


def _pieces_of(statement: ast.stmt, file: str, area: str, owners: set[str]) -> Iterator[Piece]:
    if isinstance(statement, ast.FunctionDef) and _TABLE.search(statement.name):
        for table in (node for node in ast.walk(statement) if isinstance(node, ast.Dict)):
            for key, value in zip(table.keys, table.values, strict=True):
                if key:
                    lines = range(key.lineno, pycode.span(value).stop)
                    yield Piece(file, lines, frozenset(), _mentions([value], area), ast.unparse(key).strip("'"))
        return
    texts = (node.value for node in ast.walk(statement) if isinstance(node, ast.Constant))
    named = {text for text in texts if isinstance(text, str) and _OPERATOR_NAME.fullmatch(text)}
    operators = frozenset(named if area == "transform" else ())
    names = {(area, name) for name in owners | pycode.names_defined(statement)} | set(map(operator_named, operators))
    yield Piece(file, pycode.span(statement), frozenset(names), _mentions([statement], area), operators=operators)


def _mentions(nodes: list[ast.expr] | list[ast.stmt], area: str) -> frozenset[Name]:
    found = set()
    for node in (inner for outer in nodes for inner in ast.walk(outer)):
        if isinstance(node, ast.Name):
            found.add((area, node.id))
        elif isinstance(node, ast.Attribute) and (owners := _dotted(node.value)) and not _VERSION.match(node.attr):
            if "topi" in owners:
                found.add(("topi", node.attr))
            elif area in ("importers", "onnx") and _OPERATOR_MODULES & owners:
                found.add((OPERATOR, node.attr))
            elif area == "topi" or owners <= {"self", "cls"} or not all(map(str.islower, owners)):
                found.add((area, node.attr))
    return frozenset(found)


def _dotted(node: ast.expr) -> set[str]:
    """The words of a dotted name; none for any other expression."""
    if isinstance(node, ast.Attribute):
        return (words := _dotted(node.value)) and words | {node.attr}
    return {node.id} if isinstance(node, ast.Name) else set()
