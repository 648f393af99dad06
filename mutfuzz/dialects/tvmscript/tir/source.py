"""A kernel as TVMScript."""

import math
from collections.abc import Iterable, Iterator

from mutfuzz.dialects.tvmscript.tir import tree
from mutfuzz.dialects.tvmscript.tir.tree import Body, Buffer, Expr, Kernel, Settings

# Each with how tightly it binds.
_INFIX = {
    "Or": ("or", 1),
    "And": ("and", 2),
    "Add": ("+", 5),
    "Sub": ("-", 5),
    "EQ": ("==", 4),
    "NE": ("!=", 4),
    "LT": ("<", 4),
    "LE": ("<=", 4),
    "GT": (">", 4),
    "GE": (">=", 4),
    "Mul": ("*", 6),
    "Div": ("/", 6),
    "FloorDiv": ("//", 6),
    "FloorMod": ("%", 6),
}
_CALLED = {
    "Min": "min",
    "Max": "max",
    "Mod": "truncmod",
    "LShift": "shift_left",
    "RShift": "shift_right",
    **{f"Bitwise{name}": f"bitwise_{name.lower()}" for name in ("And", "Or", "Xor", "Not")},
}


def indented(lines: Iterable[str]) -> list[str]:
    return [f"    {line}" if line else "" for line in lines]


def literal(value: object) -> str:
    if isinstance(value, tuple | list):
        return f"[{', '.join(map(literal, value))}]"
    if isinstance(value, str) and value.isascii() and value.isprintable() and not set(value) & set('"\\'):
        return f'"{value}"'
    return f'float("{value}")' if isinstance(value, float) and not math.isfinite(value) else repr(value)


def expression(node: Expr, around: int = 0) -> str:
    """`around` is how tightly the operator outside it binds."""
    match node:
        case tree.Const("int32", value):
            return str(value)
        case tree.Const("bool", value):
            return f"T.bool({bool(value)})"
        case tree.Const(dtype, value):
            return f"T.{dtype}({literal(value if math.isfinite(value) else str(value))})"
        case tree.Var(_, name):
            return name
        case tree.Load(_, buffer, indices):
            return f"{buffer}[{_listed(indices) or '()'}]"
        case tree.Let(_, var, value, body):
            return expression(tree.rewritten(body, lambda part: value if part == var else part), around)
    return _operation(node, around)


def _operation(node: tree.Op, around: int) -> str:
    name, operands = node.operation, node.operands
    if name in ("Cast", "reinterpret"):
        return f'T.{name}("{node.dtype}", {_listed(operands)})'
    is_folded = all(isinstance(operand, tree.Const) for operand in operands)  # Python or the parser would compute it
    if name not in _INFIX or is_folded or (name == "Div" and "int" in node.dtype):
        return f"T.{_CALLED.get(name, name)}({_listed(operands)})"
    sign, tightness = _INFIX[name]
    left = expression(operands[0], tightness + (name in tree.COMPARISONS))
    text = f"{left} {sign} {expression(operands[1], tightness + 1)}"
    return f"({text})" if tightness < around else text


def _listed(nodes: Iterable[Expr]) -> str:
    return ", ".join(map(expression, nodes))


def _shape(shape: tuple[Expr, ...]) -> str:
    return f"({_listed(shape)}{',' if len(shape) == 1 else ''})"


def _mapping(settings: Settings) -> str:
    return f"{{{', '.join(f'{literal(key)}: {literal(value)}' for key, value in settings)}}}"


def _allocation(buffer: Buffer, function: str = "sblock_alloc_buffer") -> str:
    scope = "" if buffer.scope == "global" else f", scope={literal(buffer.scope)}"
    return f'{buffer.name} = T.{function}({_shape(buffer.shape)}, "{buffer.dtype}"{scope})'


def _is_zero(node: Expr) -> bool:
    return isinstance(node, tree.Const) and not node.value


def _bounds(start: Expr, extent: Expr) -> str:
    if _is_zero(start):
        return expression(extent)
    if isinstance(start, tree.Const) and isinstance(extent, tree.Const):
        return _listed((start, tree.Const(start.dtype, start.value + extent.value)))
    return _listed((start, tree.Op(start.dtype, "Add", (start, extent))))


def _body(statements: Body, loops: dict[Expr, Expr]) -> Iterator[str]:
    """`loops` has the extent of each loop around them that starts at 0."""
    for statement in statements:
        match statement:
            case tree.Store(buffer, indices, value):
                yield f"{buffer}[{_listed(indices) or '()'}] = {expression(value)}"
            case tree.Bind(var, value):
                yield f"{var.name}: T.let[T.{var.dtype}] = {expression(value)}"
            case tree.Allocate(buffer):
                yield _allocation(buffer, "alloc_buffer")
            case tree.If(condition, then, otherwise):
                yield from (f"if {expression(condition)}:", *indented(_body(then, loops)))
                yield from ("else:", *indented(_body(otherwise, loops))) if otherwise else ()
            case tree.For():
                yield from _loops(statement, loops)
            case tree.Block():
                yield from (f"with T.sblock({literal(statement.name)}):", *indented(_block(statement, loops)))
    if not statements:
        yield "T.evaluate(0)"


def _is_plain(loop: object) -> bool:
    is_serial = isinstance(loop, tree.For) and loop.kind == "serial" and not loop.annotations and _is_zero(loop.start)
    return (
        is_serial and isinstance(loop, tree.For) and tree.parts(loop.extent, tree.Var) == tree.symbols_in(loop.extent)
    )


def _loops(loop: tree.For, outer: dict[Expr, Expr]) -> Iterator[str]:
    nest = [loop]
    while _is_plain(loop) and len(body := nest[-1].body) == 1 and isinstance(body[0], tree.For) and _is_plain(body[0]):
        nest.append(body[0])
    if len(nest) > 1:
        values = f"T.grid({_listed(each.extent for each in nest)})"
    else:
        options = [f"thread={literal(loop.thread)}"] if loop.thread else []
        options += [f"annotations={_mapping(loop.annotations)}"] if loop.annotations else []
        function = "range" if _is_plain(loop) else f"T.{loop.kind}"
        values = f"{function}({', '.join([_bounds(loop.start, loop.extent), *options])})"
    yield f"for {', '.join(each.var.name for each in nest)} in {values}:"
    yield from indented(_body(nest[-1].body, outer | {each.var: each.extent for each in nest if _is_zero(each.start)}))


def _block(block: tree.Block, loops: dict[Expr, Expr]) -> Iterator[str]:
    def is_its_loop(axis: tree.Axis) -> bool:
        return axis.kind in ("spatial", "reduce") and _is_zero(axis.start) and loops.get(axis.value) == axis.extent

    if block.axes and all(map(is_its_loop, block.axes)):
        kinds, values = "".join(a.kind[0].upper() for a in block.axes), _listed(a.value for a in block.axes)
        yield f'{", ".join(axis.var.name for axis in block.axes)} = T.axis.remap("{kinds}", [{values}])'
    else:
        for axis in block.axes:
            domain = _bounds(axis.start, axis.extent)
            domain = domain if _is_zero(axis.start) else f"({domain})"
            yield f"{axis.var.name} = T.axis.{axis.kind}({domain}, {expression(axis.value)})"
    if block.predicate:
        yield f"T.where({expression(block.predicate)})"
    if block.annotations:
        yield f"T.sblock_attr({_mapping(block.annotations)})"
    yield from map(_allocation, block.buffers)
    if block.init:
        yield from ("with T.init():", *indented(_body(block.init, {})))
    yield from _body(block.body, {})


def function(kernel: Kernel, name: str, *, is_private: bool = False) -> list[str]:
    parameters, matches = [], []
    for buffer in kernel.parameters:
        kind = f'{_shape(buffer.shape)}, "{buffer.dtype}"'
        if buffer.is_scalar:
            parameters.append(f"{buffer.name}: T.{buffer.dtype}")
        elif tree.symbols_in(buffer.shape):
            parameters.append(f"{buffer.name}_handle: T.handle")
            matches.append(f"{buffer.name} = T.match_buffer({buffer.name}_handle, {kind})")
        else:
            parameters.append(f"{buffer.name}: T.Buffer({kind})")
    names = [buffer.name for buffer in kernel.parameters]
    lines = [f"T.func_attr({_mapping(kernel.attributes)})"] if kernel.attributes else []
    lines += [f"{var.name} = T.{var.dtype}()" for var in tree.symbols_in(kernel) if var.name not in names]
    lines += [*matches, *map(_allocation, kernel.buffers), *_body(kernel.body, {})]
    decorator = f"@T.prim_func({'private=True, ' if is_private else ''}s_tir=True)"
    return [decorator, f"def {name}({', '.join(parameters)}):", *indented(lines)]
