"""Which functions differ between two builds. Comments, docstrings and formatting make no difference."""

import ast
import difflib
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from mutfuzz.campaign.focus.base import Base
from mutfuzz.model.change import Changed
from mutfuzz.support import pycode

MODULE = "<module>"
LIBRARY = Changed("the compiled libraries", "")
_GENERATED = ("_version.py",)
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_DEFINITION_IN_CPP = re.compile(r"(?:class|struct) (\w+)[^;]*$|(?!namespace\b)[A-Za-z][^(;=]*?(\w+)\(")

Units = dict[str, list[ast.stmt]]  # the statements of each function, and those outside of any by their class


def changes(base: Base, native_folders: Sequence[str]) -> list[Changed]:
    old, new = _sources(base.package), _sources(base.head)
    found: list[Changed] = []
    for file in sorted(old.keys() | new.keys()):
        before, after = (files[file].read_bytes() if file in files else b"" for files in (old, new))
        if before != after:
            found += in_python(file, before, after, new.get(file), str(old.get(file)))
    if base.has_same_libraries:
        return found
    return found + (list(_in_a_checkout(base, native_folders)) or [LIBRARY])


def _sources(package: Path) -> dict[str, Path]:
    walked = (Path(parent, name) for parent, _, names in os.walk(package, followlinks=True) for name in names)
    paths = (path for path in walked if path.suffix == ".py" and path.name not in _GENERATED and path.is_file())
    return {path.relative_to(package).as_posix(): path for path in paths}


def in_python(file: str, before: bytes, after: bytes, path: Path | None, old_label: str) -> Iterator[Changed]:
    old, new = _units(pycode.parsed(before, old_label)), _units(pycode.parsed(after, str(path)))
    edited = _edited_lines(before.splitlines(), after.splitlines())
    for name in new | old:
        if _dumps(old.get(name, [])) == _dumps(new.get(name, [])):
            continue
        if name not in new:
            yield Changed(file, name, watched=_readers(new, {name.rpartition(".")[2]}), path=path)
        elif isinstance(new[name][0], _FUNCTIONS):
            yield _in_a_function(Changed(file, name, path), new[name], edited)
        else:
            known = set(_dumps(old.get(name, [])))
            own = [statement for statement in new[name] if ast.dump(statement) not in known]
            lines = [line for statement in own for line in pycode.span(statement)]
            names = {name for statement in own for name in pycode.names_defined(statement)}
            differing = tuple(line for line in lines if line in edited) or tuple(lines)
            yield Changed(file, name, path, differing, watched=_readers(new, names))


def _units(module: ast.Module) -> Units:
    for node in ast.walk(module):
        if isinstance(node, (ast.Module, ast.ClassDef, *_FUNCTIONS)) and ast.get_docstring(node) is not None:
            del node.body[0]
    units: Units = {}
    for statement in module.body:
        owner, members = MODULE, [statement]
        if isinstance(statement, ast.ClassDef):
            owner, members = statement.name, [statement, *statement.body]
            statement.body, statement.end_lineno = [], statement.lineno  # what is left of it is its heading
        for member in members:
            prefix = "" if owner == MODULE else f"{owner}."
            units.setdefault(prefix + member.name if isinstance(member, _FUNCTIONS) else owner, []).append(member)
    return units


def _dumps(statements: list[ast.stmt]) -> list[str]:
    return list(map(ast.dump, statements))


def _edited_lines(before: Sequence[bytes | str], after: Sequence[bytes | str]) -> set[int]:
    """By their numbers afterwards. Where lines were only taken out, it is the one that follows."""
    edits = difflib.SequenceMatcher(None, before, after, autojunk=False).get_opcodes()
    return {line + 1 for kind, _, _, start, end in edits if kind != "equal" for line in range(start, end) or [start]}


def _in_a_function(changed: Changed, definitions: list[ast.stmt], edited: set[int]) -> Changed:
    """A changed line counts as run when its statement does. Python reports only some lines of a long one."""
    spans = tuple(map(pycode.span, definitions))
    inner = (node for definition in definitions for node in ast.walk(definition) if node not in definitions)
    statements = [_own_lines(node) for node in inner if isinstance(node, ast.stmt) and not _is_a_declaration(node)]
    around = {line: lines for lines in statements for line in lines if line in edited}
    lines = sorted(around) or [line for span in spans for line in span if line in edited] or [spans[0].start]
    changed_statements = tuple(dict.fromkeys(around[line] for line in sorted(around)))
    return Changed(changed.file, changed.function, changed.path, tuple(lines), changed_statements, spans, True)


def _own_lines(statement: ast.stmt) -> range:
    """Without those of the statements inside it."""
    span = pycode.span(statement)
    inner = [pycode.span(node).start for node in ast.walk(statement) if isinstance(node, ast.stmt)][1:]
    return range(span.start, max(min(inner, default=span.stop), span.start + 1))


def _is_a_declaration(statement: ast.stmt) -> bool:
    """One that leaves no instruction to run."""
    is_only_annotated = isinstance(statement, ast.AnnAssign) and statement.value is None
    is_only_text = isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)
    return is_only_annotated or is_only_text or isinstance(statement, ast.Global | ast.Nonlocal)


def _readers(units: Units, names: set[str]) -> tuple[range, ...]:
    """The lines of a file's functions that mention one of these names."""
    functions = (statement for unit in units.values() for statement in unit if isinstance(statement, _FUNCTIONS))
    nodes = (node for function in functions for node in ast.walk(function))
    reads = (node for node in nodes if isinstance(node, ast.Name | ast.Attribute))
    return tuple(pycode.span(node) for node in reads if (node.id if isinstance(node, ast.Name) else node.attr) in names)


def _in_a_checkout(base: Base, native_folders: Sequence[str]) -> Iterator[Changed]:
    """Each changed line goes by the last definition above it that starts at the margin."""
    if not (base.checkout and base.commit):
        return
    for file in base.checkout.changed(base.commit, native_folders):
        path = base.checkout.root / file
        text = os.fsdecode(path.read_bytes()) if path.is_file() else ""
        lines, by_function = text.splitlines(), dict[str, list[int]]()
        for line in sorted(_edited_lines(base.checkout.text_at(base.commit, file).splitlines(), lines)):
            definitions = filter(None, map(_DEFINITION_IN_CPP.match, reversed(lines[:line])))
            by_function.setdefault(next((found[1] or found[2] for found in definitions), ""), []).append(line)
        for function, numbers in by_function.items() or [("", [])]:
            yield Changed(file, function, lines=tuple(numbers), text=text)
