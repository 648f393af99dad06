"""A schedule as plain data: a line of Python for each primitive, such as `sch.unroll(sch.get_loops("sum")[1])`.

A line names its blocks and loops itself, so any line can be left out. Stored lines come from anyone, and are run, so
each must be one call of a primitive on literals.
"""

import ast
import functools
import re
from collections.abc import Mapping
from typing import Any

Trace = list[str]

PRIMITIVES = (
    "add_unit_loop annotate annotate_buffer_access bind blockize cache_index cache_inplace cache_read cache_write "
    "compute_at compute_inline decompose_padding decompose_reduction fuse fuse_reduction_epilogue loop_partition merge "
    "pad_einsum parallel read_at reindex reindex_cache_read reindex_cache_write reorder reorder_block_iter_var "
    "reverse_compute_at reverse_compute_inline rfactor rolling_buffer set_scope split storage_align tensorize "
    "transform_block_layout transform_layout unannotate unroll unsafe_hide_buffer_access unsafe_set_dtype vectorize "
    "write_at"
).split()
_QUERY = re.compile(r"(get|sample)_[a-z_]+|enter_postproc")
_VARIABLE = re.compile(r"[blv]\d+")  # in a trace as TVM prints it
_PLAIN = (ast.Constant, ast.List, ast.Tuple, ast.keyword, ast.Subscript, ast.UnaryOp, ast.USub, ast.expr_context)
_ARITHMETIC = (ast.BinOp, ast.Add, ast.Sub, ast.Mult, ast.FloorDiv, ast.Mod, ast.BitXor, ast.arguments, ast.arg)
_LOOP = re.compile(r'(sch\.get_loops\("[^"]*"\))\[(\d+)\]')


@functools.lru_cache(maxsize=1024)
def checked(line: str) -> str:
    """Raises ValueError for a line that could do anything but schedule."""
    try:
        (statement,) = ast.parse(line).body
    except SyntaxError as error:
        raise ValueError(f"{line!r} is not Python") from error
    if not (isinstance(statement, ast.Expr | ast.Assign) and isinstance(statement.value, ast.Call)):
        raise ValueError(f"{line!r} is no call")
    if "\n" in line or not all(_is_harmless(part, frozenset()) for part in ast.iter_child_nodes(statement)):
        raise ValueError(f"{line!r} does more than call a schedule primitive")
    return line


def _is_harmless(node: ast.AST, indices: frozenset[str]) -> bool:
    """`indices` are the parameters of the lambdas around it."""
    inner = list(ast.iter_child_nodes(node))
    match node:
        case ast.Name(name):
            return name in indices or bool(_VARIABLE.fullmatch(name))
        case ast.Constant(str() as text):
            return "pragma_import" not in text  # it would bring code of its own
        case ast.Call(ast.Attribute(ast.Name("sch"), method)) if method in PRIMITIVES or _QUERY.fullmatch(method):
            inner.remove(node.func)
        case ast.Call(ast.Attribute(ast.Name("T"), "int32" | "int64" | "float32")):
            inner.remove(node.func)
        case ast.Lambda(parameters):
            indices |= {parameter.arg for parameter in parameters.args}
        case _ if not isinstance(node, _PLAIN + _ARITHMETIC):
            return False
    return all(_is_harmless(part, indices) for part in inner)


def primitive(line: str) -> str:
    return line.partition("(")[0].rpartition(".")[2]


def has_variables(line: str) -> bool:
    return bool(re.search(rf"(?<![\w\"]){_VARIABLE.pattern}\b", line))


def without(trace: Trace, positions: set[int]) -> Trace:
    """Later lines count a block's loops as they are without the splits and fusions that are left out."""
    rest: Trace = []
    for position in reversed(range(len(trace))):
        line = trace[position]
        rest = [_as_if_not(line, later) for later in rest] if position in positions else [line, *rest]
    return rest


def _as_if_not(dropped: str, line: str) -> str:
    loops, name = _LOOP.findall(dropped), primitive(dropped)
    if not loops or name not in ("split", "fuse"):
        return line
    factors = re.search(r"\[([^\[\]]*,[^\[\]]*)\]", dropped)
    more = factors[1].count(",") if name == "split" and factors else 1 - len(loops)
    block, first = loops[0][0], int(loops[0][1])

    def counted_anew(loop: re.Match[str]) -> str:
        is_behind = loop[1] == block and int(loop[2]) > first
        return f"{block}[{max(first, int(loop[2]) - more)}]" if is_behind else loop[0]

    return _LOOP.sub(counted_anew, line)


def renamed(line: str, names: Mapping[str, str]) -> str:
    """Primitives call a new block after an old one or a buffer, as in `A_global` or `sum_init`."""

    def new(quoted: re.Match[str]) -> str:
        stems = [old for old in names if quoted[1] == old or quoted[1].startswith(f"{old}_")]
        stem = max(stems, key=len, default="")
        return f'"{names[stem]}{quoted[1].removeprefix(stem)}"' if stems else quoted[0]

    return re.sub(r'"([^"\\]*)"', new, line)


def as_tvms_json(instructions: list[Any]) -> list[Any]:
    """For a trace of format 2, which is a list of TVM's instructions, each with its decision last."""
    decisions = [[position, step[4]] for position, step in enumerate(instructions) if step[4] is not None]
    return [[step[:4] for step in instructions], decisions]
