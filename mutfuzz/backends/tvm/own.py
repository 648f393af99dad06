"""A user's own pass or schedule: loading it, and learning what a pass looks for."""

import contextlib
import functools
import inspect
import itertools
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import tvm
from tvm import relax
from tvm.relax import dpl

from mutfuzz.inputs.usercode import function_of, running
from mutfuzz.model import own_pass
from mutfuzz.model.config import Config
from mutfuzz.model.matches import LIST, WEIGHT, Matches, Tree
from mutfuzz.support.errors import MutfuzzError, Rejected, rejecting
from mutfuzz.support.log import dropping

_MOST_ALTERNATIVES = 16  # of one pattern
_defined = functools.cache(function_of)


def path_of(name: str, config: Config, flag: str = "--pass") -> Path:
    if path := own_pass.file_of(name, config.pass_files):
        return path
    file = own_pass.split(name)[0]
    raise MutfuzzError(f"this needs code from {file}, which is run only if you name it: add {flag} FOLDER/{name}")


def schedule(name: str, config: Config) -> Any:
    """A user's function that takes a `Schedule`."""
    return _defined(path_of(name, config, "--schedule"), own_pass.split(name)[1], "function")


def load(name: str, config: Config) -> Any:
    """The name may be that of a pass, or of a class or a function that gives one."""
    path, inner = path_of(name, config), own_pass.split(name)[1]
    found = _defined(path, inner, "pass")
    if not isinstance(found, tvm.transform.Pass):
        with running(path, f"{inner}() gives no pass"):
            found = found()
    if not isinstance(found, tvm.transform.Pass):
        advice = "decorate it with `relax.transform.function_pass` or `tvm.transform.module_pass`"
        raise MutfuzzError(f"{path}: {inner} is not a pass; {advice}")
    return found


def matches(name: str, config: Config) -> Matches:
    """Also for one of TVM's passes. Those that are written in C++ tell nothing."""
    _defined.cache_clear()  # a pattern may be built when the file is loaded
    with _watching_patterns() as calls:
        apply = load(name, config) if own_pass.is_own(name) else getattr(relax.transform, name)()
        with dropping("the pass does not take a trivial module", Rejected), rejecting():
            apply(_trivial_module())
    leaves = dict[Any, int]()
    trees = dict.fromkeys(tree for call in calls for tree in _alternatives(call, leaves) if isinstance(tree, Tree))
    parts = {part for tree in trees for part in list(tree.walk())[1:]}
    path = path_of(name, config) if own_pass.is_own(name) else Path(inspect.getfile(type(apply)))
    named = re.findall(rb"""["'](relax\.[a-z][\w.]*)["']""", path.read_bytes())
    return Matches(tuple(tree for tree in trees if tree not in parts), tuple(dict.fromkeys(map(bytes.decode, named))))


@contextlib.contextmanager
def _watching_patterns() -> Iterator[list[Any]]:
    calls, construct = [], dpl.CallPattern.__init__

    def watched(pattern: Any, *args: Any, **kwargs: Any) -> None:
        construct(pattern, *args, **kwargs)
        calls.append(pattern)

    with mock.patch.object(dpl.CallPattern, "__init__", watched):
        yield calls


def _trivial_module() -> Any:
    builder, x = relax.BlockBuilder(), relax.Var("x", relax.TensorType((2, 2), "float32"))
    with builder.function("main", [x]):
        with builder.dataflow():
            result = builder.emit_output(relax.op.add(x, x))
        builder.emit_func_output(result)
    return builder.get()


def _alternatives(pattern: Any, leaves: dict[Any, int]) -> list[Tree | int]:
    """Conditions on types and attributes are left out. Mutation finds the arguments with which the pass fires."""
    if isinstance(pattern, dpl.OrPattern):
        return [*_alternatives(pattern.left, leaves), *_alternatives(pattern.right, leaves)]
    if isinstance(pattern, dpl.AndPattern):
        sides = (_alternatives(side, leaves) for side in (pattern.left, pattern.right))
        return max(sides, key=lambda side: isinstance(side[0], Tree))
    if isinstance(pattern, dpl.TupleGetItemPattern):
        return _alternatives(pattern.tuple, leaves)
    if isinstance(pattern, dpl.ConstantPattern):
        return [WEIGHT]
    if hasattr(pattern, "pattern"):
        return _alternatives(pattern.pattern, leaves)
    operators, operands = [], []
    if isinstance(pattern, dpl.TuplePattern | dpl.UnorderedTuplePattern):
        operators, operands = [LIST], pattern.fields
    elif isinstance(pattern, dpl.CallPattern):
        operators, operands = _operators(pattern.op), pattern.args
    combinations = itertools.product(*(_alternatives(operand, leaves) for operand in operands))
    some = list(itertools.islice(combinations, _MOST_ALTERNATIVES))
    trees: list[Tree | int] = [Tree(operator, combination) for operator in operators for combination in some]
    return trees or [leaves.setdefault(pattern, len(leaves))]


def _operators(callee: Any) -> list[str]:
    if isinstance(callee, dpl.OrPattern):
        return [*_operators(callee.left), *_operators(callee.right)]
    if hasattr(callee, "pattern"):
        return _operators(callee.pattern)
    is_an_operator = isinstance(callee, dpl.ExprPattern) and isinstance(callee.expr, tvm.ir.Op)
    return [str(callee.expr.name)] if is_an_operator else []
