"""The slips that a line of Python allows, and a copy of TVM that has some of them."""

import ast
import itertools
import re
import shutil
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from mutfuzz.support.builds import folder_of

TVM = folder_of("tvm")
# The parts of TVM in which slips are planted, each with a pattern for its files.
AREAS = {
    "torch importers": r"relax/frontend/torch/",
    "onnx importer": r"relax/frontend/onnx/",
    "legalizers": r"relax/transform/legalize_ops/|relax/backend/dispatch_",
    "topi": r"topi/",
    "passes": r"relax/transform/(?!transform\.py|legalize_ops/)",
    "dlight": r"s_tir/dlight/",
}
_FLIPPED = {"<": ">", ">": "<", "<=": ">=", ">=": "<=", "==": "!=", "!=": "==", "is": "is not", "is not": "is"}
_BULKY = ("lib", "3rdparty")  # folders without Python, which a copy only links to


@dataclass(frozen=True)
class Slip:
    file: str  # relative to TVM's package
    line: int
    function: str  # the outermost one around that line, with its class
    kind: str
    start: int  # the columns to replace
    end: int
    text: str  # what goes there

    @property
    def name(self) -> str:
        """It holds none of TVM's text."""
        return f"{self.file}:{self.line}:{self.start} {self.kind}"


def area_of(file: str) -> str | None:
    return next((area for area, pattern in AREAS.items() if re.match(pattern, file)), None)


def slips_in(source: str, file: str) -> Iterator[Slip]:
    """Every slip that can be made within one line of a function's body."""
    lines = source.splitlines()
    for name, function in _functions(ast.parse(source)):
        for node in itertools.chain.from_iterable(map(ast.walk, function.body)):
            for kind, line, start, end, text in _edits(node, lines):
                if lines[line - 1].isascii():  # columns count bytes
                    yield Slip(file, line, name, kind, start, end, text)


def _functions(module: ast.Module) -> Iterator[tuple[str, ast.FunctionDef]]:
    for node in module.body:
        if isinstance(node, ast.FunctionDef):
            yield node.name, node
        elif isinstance(node, ast.ClassDef):
            methods = (member for member in node.body if isinstance(member, ast.FunctionDef))
            yield from ((f"{node.name}.{method.name}", method) for method in methods)


def _edits(node: ast.AST, lines: list[str]) -> Iterator[tuple[str, int, int, int, str]]:
    """Each edit's kind, line, columns and new text."""

    def text_of(part: ast.expr) -> str:
        return lines[part.lineno - 1][part.col_offset : part.end_col_offset]

    if isinstance(node, ast.Compare) and len(node.ops) == 1 and node.lineno == node.end_lineno:
        start, end = node.left.end_col_offset, node.comparators[0].col_offset
        if flipped := _FLIPPED.get(lines[node.lineno - 1][start:end].strip()):
            yield "flipped comparison", node.lineno, start, end, f" {flipped} "
    if isinstance(node, ast.Constant) and type(node.value) in (int, float):
        yield "shifted constant", node.lineno, node.col_offset, node.end_col_offset, repr(node.value + 1)
    if not isinstance(node, ast.Call):
        return
    for keyword in node.keywords:
        if keyword.arg and keyword.lineno == keyword.end_lineno:
            rest = lines[keyword.lineno - 1][keyword.end_col_offset :]
            if ending := re.match(r",|(?=\))", rest):
                yield "dropped argument", keyword.lineno, keyword.col_offset, keyword.end_col_offset + ending.end(), ""
    for first, second in itertools.pairwise(node.args):
        is_plain = all(isinstance(part, ast.Name | ast.Attribute | ast.Subscript) for part in (first, second))
        is_adjacent = lines[first.lineno - 1][first.end_col_offset : second.col_offset] == ", "
        is_type_test = isinstance(node.func, ast.Name) and node.func.id == "isinstance"
        if is_plain and first.lineno == second.end_lineno and is_adjacent and not is_type_test:
            swapped = f"{text_of(second)}, {text_of(first)}"
            yield "swapped arguments", first.lineno, first.col_offset, second.end_col_offset, swapped


def applied(source: str, slip: Slip) -> str:
    lines = source.splitlines(keepends=True)
    old = lines[slip.line - 1]
    lines[slip.line - 1] = old[: slip.start] + slip.text + old[slip.end :]
    return "".join(lines)


def plant(slips: Iterable[Slip], folder: Path) -> None:
    """Write a copy of TVM with these slips, which Python imports while `folder` leads its path."""
    copy = folder / "tvm"
    shutil.copytree(TVM, copy, ignore=lambda parent, _: _BULKY if Path(parent) == TVM else ())
    for name in _BULKY:
        (copy / name).symlink_to(TVM / name)
    for slip in slips:
        path = copy / slip.file
        path.write_text(applied(path.read_text(), slip))
