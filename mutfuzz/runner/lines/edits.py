"""Small edits to a function, each of which undoes a common kind of mistake."""

import ast
import contextlib
import inspect
import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from enum import IntEnum
from types import FrameType
from typing import Any

from mutfuzz.runner.lines.definitions import Definition

_OTHER_COMPARISONS: dict[type, tuple[type, ...]] = {
    ast.Lt: (ast.Gt, ast.LtE),
    ast.Gt: (ast.Lt, ast.GtE),
    ast.LtE: (ast.GtE, ast.Lt),
    ast.GtE: (ast.LtE, ast.Gt),
    ast.Eq: (ast.NotEq,),
    ast.NotEq: (ast.Eq,),
    ast.Is: (ast.IsNot,),
    ast.IsNot: (ast.Is,),
    ast.In: (ast.NotIn,),
    ast.NotIn: (ast.In,),
}
_OTHER_OPERATORS: dict[type, type] = {ast.Add: ast.Sub, ast.Sub: ast.Add, ast.And: ast.Or, ast.Or: ast.And}
_OTHER_OPERATORS |= {ast.Mult: ast.Div, ast.Div: ast.Mult, ast.FloorDiv: ast.Mod, ast.Mod: ast.FloorDiv}
_LONGEST_QUOTE = 60


class Grounds(IntEnum):
    """How much the function's own text speaks for an edit."""

    GUESS = -1
    NONE = 0
    SUGGESTED = 1  # it puts arguments into the order of their names, or passes on a value that is never used


@dataclass(frozen=True)
class Edit:
    line: int
    node: ast.AST
    field: str
    value: Any  # what that field of the node becomes
    text: str = ""  # what it does, if quoting the node would not say
    grounds: Grounds = Grounds.NONE

    @contextlib.contextmanager
    def applied(self) -> Iterator[None]:
        old = getattr(self.node, self.field)
        setattr(self.node, self.field, self.value)
        try:
            yield
        finally:
            setattr(self.node, self.field, old)

    def described(self) -> str:
        if self.text:
            return self.text
        before = _quoted(self.node)
        with self.applied():
            return f"with {_quoted(self.node)} for {before}"


def _quoted(node: ast.AST) -> str:
    text = ast.unparse(node)
    return f"`{text if len(text) <= _LONGEST_QUOTE else text[:_LONGEST_QUOTE] + '...'}`"


def edits_of(definition: Definition, frames: Mapping[int, FrameType]) -> Iterator[Edit]:
    """Those in the statements that have run. `frames` has a frame for each line of the file that has."""
    unread = _unread_variables(definition.tree)
    for statement in ast.walk(definition.tree):
        if not isinstance(statement, ast.stmt) or statement is definition.tree or _is_beyond_doubt(statement):
            continue
        nodes = list(_own_expressions(statement))
        frame = next((frames[node.lineno] for node in nodes if node.lineno in frames), None)
        for node in nodes if frame else ():
            yield from _of_operators(node)
            if isinstance(node, ast.Call):
                scope = frames.get(node.lineno, frame)
                assert scope
                yield from _of_arguments(node, scope, unread)
                yield from _missing_arguments(node, scope, unread)


def _is_beyond_doubt(statement: ast.stmt) -> bool:
    """A `raise` only words an error, and a `while True` that is edited only skips the loop."""
    is_endless = isinstance(statement, ast.While) and isinstance(statement.test, ast.Constant)
    return is_endless or isinstance(statement, ast.Raise)


def _own_expressions(node: ast.AST) -> Iterator[ast.expr]:
    """Without those of the statements inside it."""
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.expr):
            yield child
        if not isinstance(child, ast.stmt | ast.arguments | ast.JoinedStr):
            yield from _own_expressions(child)


def _unread_variables(function: ast.FunctionDef) -> set[str]:
    """A value that is worked out or passed in, and never used, has often been forgotten somewhere."""
    names = [node for node in ast.walk(function) if isinstance(node, ast.Name)]
    parameters = {node.arg for node in ast.walk(function) if isinstance(node, ast.arg)}
    read = {node.id for node in names if isinstance(node.ctx, ast.Load)}
    return ({node.id for node in names} | parameters) - read - {"self", "cls", "_"}


def _of_operators(node: ast.expr) -> Iterator[Edit]:
    match node:
        case ast.Compare(ops=[operator]):
            yield from (Edit(node.lineno, node, "ops", [other()]) for other in _OTHER_COMPARISONS[type(operator)])
        case ast.BinOp(op=operator) | ast.BoolOp(op=operator) if type(operator) in _OTHER_OPERATORS:
            yield Edit(node.lineno, node, "op", _OTHER_OPERATORS[type(operator)](), grounds=Grounds.GUESS)
        case ast.Constant(value=bool(value)):
            yield Edit(node.lineno, node, "value", not value)
        case ast.Constant(value=int(value) | float(value)):
            yield Edit(node.lineno, node, "value", round(value - 1, 15))
            yield Edit(node.lineno, node, "value", value + 1, grounds=Grounds.GUESS)


def _of_arguments(call: ast.Call, frame: FrameType, unread: set[str]) -> Iterator[Edit]:
    for i, (first, second) in enumerate(itertools.pairwise(call.args)):
        text = f"with {_quoted(first)} and {_quoted(second)} swapped"
        swapped = [*call.args[:i], second, first, *call.args[i + 2 :]]
        yield Edit(first.lineno, call, "args", swapped, text, _grounds_for_a_swap(call, i, frame))
    for keyword in (keyword for keyword in call.keywords if keyword.arg):
        rest = [other for other in call.keywords if other is not keyword]
        yield Edit(keyword.lineno, call, "keywords", rest, f"without {_quoted(keyword)}", grounds=Grounds.GUESS)
        for source in _values_for(str(keyword.arg), frame, unread):
            if source != ast.unparse(keyword.value):
                yield Edit(keyword.lineno, keyword, "value", _expression(source, keyword))


def _grounds_for_a_swap(call: ast.Call, position: int, frame: FrameType) -> Grounds:
    """Arguments are mostly named like the callee's parameters, or else passed on in the order in which they came."""
    first, second = (ast.unparse(argument).rpartition(".")[2] for argument in call.args[position : position + 2])
    parameters, skipped = _callee(call, frame)
    names = [parameter.name for parameter in parameters][position - skipped :][:2] if position >= skipped else []
    if first in names or second in names:
        return Grounds.SUGGESTED if names[0] == second or names[1:] == [first] else Grounds.GUESS
    variables = frame.f_code.co_varnames
    if first in variables and second in variables:
        are_parameters = max(variables.index(first), variables.index(second)) < frame.f_code.co_argcount
        if variables.index(first) < variables.index(second):
            return Grounds.GUESS if are_parameters else Grounds.NONE
        return Grounds.SUGGESTED if are_parameters else Grounds.NONE
    return Grounds.NONE


def _missing_arguments(call: ast.Call, frame: FrameType, unread: set[str]) -> Iterator[Edit]:
    for parameter in _left_out(call, frame):
        suggested = _values_for(parameter.name, frame, unread)
        for source in dict.fromkeys([*suggested, *_guesses(parameter, frame)]):
            keyword = ast.copy_location(ast.keyword(parameter.name, _expression(source, call)), call)
            text = f"with `{parameter.name}={source}` passed to {_quoted(call.func)}"
            grounds = Grounds.SUGGESTED if source in unread else Grounds.NONE if source in suggested else Grounds.GUESS
            yield Edit(call.lineno, call, "keywords", [*call.keywords, keyword], text, grounds)


def _callee(call: ast.Call, frame: FrameType) -> tuple[list[inspect.Parameter], int]:
    """Its parameters, and how many arguments come before the first. `call_te(f, x)` is taken for a call of `f`."""
    parameters = _parameters(call.func, frame)
    if call.args and any(each.kind == each.VAR_POSITIONAL for each in parameters):
        return _parameters(call.args[0], frame), 1
    return parameters, 0


def _left_out(call: ast.Call, frame: FrameType) -> list[inspect.Parameter]:
    """The parameters that the call leaves at their defaults."""
    parameters, skipped = _callee(call, frame)
    given = len(call.args) - skipped
    named = {keyword.arg for keyword in call.keywords}
    return [each for each in parameters[given:] if each.name not in named and each.kind == each.POSITIONAL_OR_KEYWORD]


def _parameters(callee: ast.expr, frame: FrameType) -> list[inspect.Parameter]:
    """None are known unless the callee is a dotted name, which can be looked up without running anything."""
    first, *attributes = ast.unparse(callee).split(".")
    try:
        value = frame.f_locals[first] if first in frame.f_locals else frame.f_globals[first]
        for attribute in attributes:
            value = getattr(value, attribute)
        return list(inspect.signature(value).parameters.values())
    except (KeyError, AttributeError, TypeError, ValueError):
        return []


def _values_for(parameter: str, frame: FrameType, unread: set[str]) -> list[str]:
    """Expressions for what the function has at hand under that name or a like one, or has forgotten to use."""
    variables = frame.f_locals
    alike = [name for name in variables if len(name) > 2 and (name in parameter or parameter in name)]
    holders = {name: value for name, value in variables.items() if name in ("attrs", "attr")}
    holders |= {f"{name}.attrs": value.attrs for name, value in variables.items() if name == "call"}
    stored = [f"{name}.{parameter}" for name, holder in holders.items() if hasattr(holder, parameter)]
    stored += [
        f"{name}[{parameter!r}]" for name, holder in holders.items() if type(holder) is dict and parameter in holder
    ]
    return list(dict.fromkeys([*alike, *stored, *sorted(unread & variables.keys())]))


def _guesses(parameter: inspect.Parameter, frame: FrameType) -> list[str]:
    if isinstance(parameter.default, bool):
        return [str(not parameter.default)]
    is_an_axis = parameter.name in ("axis", "axes", "dim")
    variables = [name for name, value in frame.f_locals.items() if type(value) in (int, list, tuple)]
    if "dtype" in parameter.name:
        return ["'int64'", "'float32'", *(name for name in frame.f_locals if "type" in name)]
    return ["0", "1", "-1", *variables] if is_an_axis else []


def _expression(source: str, place: ast.AST) -> ast.expr:
    expression = ast.parse(source, mode="eval").body
    for node in ast.walk(expression):
        ast.copy_location(node, place)
    return expression
