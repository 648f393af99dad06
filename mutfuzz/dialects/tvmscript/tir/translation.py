"""A kernel's loops as Python, which runs them some ten times faster than a walk over the tree would.

A buffer `A` becomes `b_A`, and a variable `n` becomes `v_n`. `loops` supplies all other names.
"""

from collections.abc import Iterator

from mutfuzz.dialects.tvmscript.tir import tree
from mutfuzz.dialects.tvmscript.tir.tree import Body, Buffer, Expr

_INFIX = {
    "Add": "+",
    "Sub": "-",
    "Mul": "*",
    "FloorDiv": "//",
    "FloorMod": "%",
    "LShift": "<<",
    "RShift": ">>",
    "BitwiseAnd": "&",
    "BitwiseOr": "|",
    "BitwiseXor": "^",
    "And": "and",
    "Or": "or",
    "EQ": "==",
    "NE": "!=",
    "LT": "<",
    "LE": "<=",
    "GT": ">",
    "GE": ">=",
}
_FORMS = {name: f"({{0}} {sign} {{1}})" for name, sign in _INFIX.items()} | {
    "Div": "truncating_divide({0}, {1})",
    "Mod": "truncating_remainder({0}, {1})",
    "Min": "min({1}, {0})",  # with a NaN, TVM's gives the second operand and Python's the first
    "Max": "max({1}, {0})",
    "Not": "(not {0})",
    "BitwiseNot": "(~{0})",
    "Select": "({1} if {0} else {2})",
    "if_then_else": "({1} if {0} else {2})",
    "Ramp": "({0} + {1} * lane)",
    "Broadcast": "{0}",
    "Cast": "{0}",
}
_FLOAT_FORMS = _FORMS | {
    "Div": "divide({0}, {1})",
    "FloorDiv": "floor_divide({0}, {1})",
    "FloorMod": "({0} - {1} * floor_divide({0}, {1}))",
    "Mod": "({0} - {1} * int(divide({0}, {1})))",
}
_NEVER_ROUND = ("Min", "Max", "Select", "if_then_else", "Broadcast", "Ramp", "Not", "And", "Or", *tree.COMPARISONS)
_MAY_OVERFLOW = ("Add", "Sub", "Mul")
_IN_ANY_ORDER = ("parallel", "vectorized")


def _lanes(dtype: str) -> int:
    return int(dtype.partition("x")[2] or 1)


def _element(dtype: str) -> str:
    return dtype.partition("x")[0]


class Translator:
    """`helpers` collects, by name, the calls of `numbers` that make what the text uses."""

    def __init__(self, *, backwards: bool = False) -> None:
        self.helpers: dict[str, str] = {}
        self._backwards = backwards  # the loops that promise independent iterations run from their ends

    def _helper(self, name: str, definition: str) -> str:
        self.helpers[name] = f"numbers.{definition}"
        return name

    def expression(self, node: Expr, is_index: bool = False) -> str:
        match node:
            case tree.Const(dtype, value) if "float" in dtype:
                number = repr(value) if abs(value) < float("inf") else f"float('{value}')"
                return number if value % 1 == 0 and abs(value) <= 256 else self._fitted(number, dtype, "Cast")
            case tree.Const(_, value):
                return f"({int(value)})"
            case tree.Var(dtype, name):
                return f"v_{name}[lane]" if _lanes(dtype) > 1 else f"v_{name}"
            case tree.Load(_, buffer, indices):
                return f"b_{buffer}[{self._index(indices)}]"
            case tree.Let(_, var, value, body):
                return f"(lambda v_{var.name}: {self.expression(body)})({self._value(value)})"
        return self._operation(node, is_index)

    def _value(self, node: Expr) -> str:
        """A vector is a list."""
        text, lanes = self.expression(node), _lanes(node.dtype)
        return f"[{text} for lane in range({lanes})]" if lanes > 1 else text

    def _index(self, indices: tuple[Expr, ...]) -> str:
        return f"({''.join(f'{self.expression(index, is_index=True)}, ' for index in indices)})"

    def _operation(self, node: tree.Op, is_index: bool) -> str:
        name, dtype, source = node.operation, _element(node.dtype), _element(node.operands[0].dtype)
        operands = [self.expression(operand, is_index) for operand in node.operands]
        if name in tree.FUNCTIONS:
            return f"{self._helper(f'{name}_{dtype}', f'function({name!r}, {dtype!r})')}({', '.join(operands)})"
        if name == "reinterpret":
            return f"reinterpret({operands[0]}, {source!r}, {dtype!r})"
        if name in ("Ramp", "Broadcast") and _lanes(node.operands[0].dtype) > 1:
            raise NotImplementedError("a vector of vectors")
        form = (_FLOAT_FORMS if "float" in source else _FORMS)[
            "Not" if (name, dtype) == ("BitwiseNot", "bool") else name
        ]
        text = form.format(*operands)
        if name in _NEVER_ROUND or (is_index and "int" in source and name != "Cast"):
            return text
        return self._fitted(text, dtype, name, is_from_a_float="float" in source)

    def _fitted(self, text: str, dtype: str, operation: str, is_from_a_float: bool = False) -> str:
        if dtype == "bool":
            return f"bool({text})"
        if "float" in dtype:
            return f"{self._helper(f'to_{dtype}', f'rounder({dtype!r})')}({text})"
        may_wrap = not is_from_a_float and (operation not in _MAY_OVERFLOW or dtype.startswith("u"))
        helper = self._helper(f"{'wrap' if may_wrap else 'to'}_{dtype}", f"integer({dtype!r}, may_wrap={may_wrap})")
        return f"{helper}({text})"

    def allocation(self, buffer: Buffer) -> str:
        arguments = f"{buffer.name!r}, {buffer.dtype!r}, {self._index(buffer.shape)}, {buffer.scope!r}"
        return f"b_{buffer.name} = allocate({arguments})"

    def body(self, statements: Body) -> Iterator[str]:
        for statement in statements:
            yield from self._statement(statement)

    def _nested(self, header: str, lines: Iterator[str]) -> Iterator[str]:
        yield header
        yield from (f" {line}" for line in list(lines) or ["pass"])

    def _statement(self, node: object) -> Iterator[str]:
        match node:
            case tree.Store(buffer, indices, value) if _lanes(value.dtype) > 1:
                yield f"vector = {self._value(value)}"
                yield f"for lane in range(len(vector)): b_{buffer}[{self._index(indices)}] = vector[lane]"
            case tree.Store(buffer, indices, value):
                yield f"b_{buffer}[{self._index(indices)}] = {self.expression(value)}"
            case tree.Bind(var, value):
                yield f"v_{var.name} = {self._value(value)}"
            case tree.Allocate(buffer):
                yield self.allocation(buffer)
            case tree.View(buffer, base, offset):
                yield f"b_{buffer.name} = Reshaped(b_{base}, {self._index(buffer.shape)}, {self.expression(offset)})"
            case tree.If(condition, then, otherwise):
                yield from self._nested(f"if {self.expression(condition)}:", self.body(then))
                yield from self._nested("else:", self.body(otherwise))
            case tree.For():
                yield from self._loops(node)
            case tree.Block(predicate=None):
                yield from self._block(node)
            case tree.Block(predicate=condition) if condition:
                yield from self._nested(f"if {self.expression(condition, is_index=True)}:", self._block(node))

    def _range(self, loop: tree.For) -> str:
        start, extent = self.expression(loop.start, is_index=True), self.expression(loop.extent, is_index=True)
        values = f"range({start}, {start} + {extent})"
        return f"{values}[::-1]" if self._backwards and loop.kind in _IN_ANY_ORDER else values

    def _loops(self, loop: tree.For) -> Iterator[str]:
        """Loops with fixed bounds become one, since Python nests at most twenty."""
        if loop.thread:
            header = f"for v_{loop.var.name} in threads({loop.thread!r}, {self._range(loop)}):"
            yield from self._nested(header, self.body(loop.body))
            return
        nest = [loop]
        while len(nest[-1].body) == 1 and isinstance(inner := nest[-1].body[0], tree.For):
            if inner.thread or not (isinstance(inner.start, tree.Const) and isinstance(inner.extent, tree.Const)):
                break
            nest.append(inner)
        names = "".join(f"v_{each.var.name}, " for each in nest)
        yield from self._nested(f"for {names}in grid({', '.join(map(self._range, nest))}):", self.body(nest[-1].body))

    def _block(self, block: tree.Block) -> Iterator[str]:
        yield from (f"v_{axis.var.name} = {self.expression(axis.value, is_index=True)}" for axis in block.axes)
        yield from map(self.allocation, block.buffers)
        if block.init:
            firsts = [f"v_{a.var.name} == {self.expression(a.start)}" for a in block.axes if a.kind == "reduce"]
            yield from self._nested(f"if {' and '.join(firsts) or True}:", self.body(block.init))
        yield from self.body(block.body)
