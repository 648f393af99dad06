"""From TVM's own objects to plain data. Raises NotImplementedError for what that cannot hold."""

import re
from typing import Any

from mutfuzz.dialects.tvmscript.tir import tree
from mutfuzz.dialects.tvmscript.tir.tree import Body, Buffer, Expr, Kernel, Settings, Var

_LOOP_KINDS: Any = ("serial", "parallel", "vectorized", "unroll", "thread_binding")
_AXIS_KINDS: Any = {0: "spatial", 2: "reduce", 3: "scan", 4: "opaque"}
_SYNONYMS = {"fmuladd": "fma", "roundeven": "nearbyint"}  # LLVM's names


def dtype_of(kind: Any) -> str:
    """With its lanes, if it is a vector."""
    name = str(getattr(kind, "dtype", kind))
    if not re.fullmatch(rf"({tree.DTYPES})(x\d+)?", name):
        raise NotImplementedError(f"the type {name}")
    return name


def _settings(mapping: Any) -> Settings:
    values = ((str(key), getattr(value, "value", value)) for key, value in (mapping.items() if mapping else ()))
    plain = ((key, str(value) if isinstance(value, str) else value) for key, value in values)
    return tuple(sorted((key, value) for key, value in plain if isinstance(value, int | float | str)))


class Reader:
    """It gives each variable a name of its own. Loop variables and block axes are numbered by their depth."""

    def __init__(self) -> None:
        self.taken: set[str] = set()
        self._names: dict[Any, str] = {}
        self._depths = {"i": 0, "v": 0, "t": 0}

    def name(self, var: Any) -> str:
        if var not in self._names:
            self._names[var] = tree.unique(tree.identifier(str(var.name)), self.taken)
        return self._names[var]

    def _define(self, var: Any, prefix: str) -> Var:
        self._names[var] = f"{prefix}{self._depths[prefix]}"
        self._depths[prefix] += 1
        return Var(dtype_of(var.ty), self._names[var])

    def expressions(self, nodes: Any) -> tuple[Expr, ...]:
        return tuple(map(self.expression, nodes))

    def expression(self, node: Any) -> Expr:
        kind, dtype = type(node).__name__, dtype_of(node.ty)
        if kind.endswith("Var"):
            return Var(dtype, self.name(node))
        if kind in tree.BINARY or kind in tree.COMPARISONS:
            return tree.Op(dtype, kind, self.expressions((node.a, node.b)))
        match kind:
            case "IntImm" | "FloatImm":
                return tree.Const(dtype, node.value)
            case "TensorLoad":
                return tree.Load(dtype, self.name(node.source), self.expressions(node.indices))
            case "Cast" | "Broadcast":
                return tree.Op(dtype, kind, (self.expression(node.value),))
            case "Not" | "BitwiseNot":
                return tree.Op(dtype, kind, (self.expression(node.a),))
            case "Select":
                return tree.Op(dtype, kind, self.expressions((node.condition, node.true_value, node.false_value)))
            case "Ramp":
                return tree.Op(dtype, kind, self.expressions((node.base, node.stride)))
            case "Let":
                value = self.expression(node.value)
                return tree.Let(dtype, self._define(node.var, "t"), value, self.expression(node.body))
            case "Call":
                return self._call(node, dtype)
        raise NotImplementedError(kind)

    def _call(self, node: Any, dtype: str) -> Expr:
        name, operands = str(getattr(node.op, "name", "a call of another kernel")).rpartition(".")[2], list(node.args)
        if name == "likely":
            return self.expression(operands[0])
        if name == "call_llvm_pure_intrin":
            from tvm.target.codegen import llvm_get_intrinsic_name

            name = str(llvm_get_intrinsic_name(operands.pop(0).value)).removeprefix("llvm.")
        elif name == "call_pure_extern":
            name = str(operands.pop(0).value)
            name = name if name in tree.FUNCTIONS else name.removesuffix("f")
        name = _SYNONYMS.get(name, name)
        if name not in (*tree.FUNCTIONS, "if_then_else", "reinterpret"):
            raise NotImplementedError(name)
        return tree.Op(dtype, name, self.expressions(operands))

    def buffer(self, var: Any) -> Buffer:
        kind = var.ty
        if not hasattr(kind, "shape"):
            return Buffer(self.name(var), dtype_of(kind), (), is_scalar=True)
        if "x" in dtype_of(kind):
            raise NotImplementedError("a buffer of vectors")
        return Buffer(self.name(var), dtype_of(kind), self.expressions(kind.shape), str(kind.storage_scope) or "global")

    def body(self, node: Any) -> Body:
        match type(node).__name__:
            case "NoneType":
                return ()
            case "SeqStmt":
                return tuple(statement for part in node.seq for statement in self.body(part))
            case "Evaluate" if type(node.value).__name__ == "IntImm":
                return ()
            case "AttrStmt" if str(node.attr_key).startswith("pragma_"):
                return self.body(node.body)
        return (self._statement(node),)

    def _statement(self, node: Any) -> Any:
        match type(node).__name__:
            case "BufferStore":
                return tree.Store(self.name(node.buffer), self.expressions(node.indices), self.expression(node.value))
            case "Bind":
                value = self.expression(node.value)
                return tree.Bind(self._define(node.var, "t"), value)
            case "AllocBuffer":
                return tree.Allocate(self.buffer(node.buffer))
            case "DeclBuffer":
                return self._view(node)
            case "IfThenElse":
                return tree.If(self.expression(node.condition), self.body(node.then_case), self.body(node.else_case))
            case "For":
                return self._loop(node)
            case "SBlockRealize":
                return self._block(node)
            case other:
                raise NotImplementedError(other)

    def _view(self, node: Any) -> tree.View:
        (base,) = getattr(node.data, "args", [None])
        if base is None or dtype_of(base.ty) != dtype_of(node.buffer.ty) or len(node.buffer.ty.strides):
            raise NotImplementedError("a view of a buffer with another type or with strides")
        return tree.View(self.buffer(node.buffer), self.name(base), self.expression(node.buffer.ty.elem_offset))

    def _loop(self, node: Any) -> tree.For:
        if node.step is not None and getattr(node.step, "value", None) != 1:
            raise NotImplementedError("a loop with a step")
        start, extent = self.expression(node.min), self.expression(node.extent)
        var, body = self._define(node.loop_var, "i"), self.body(node.body)
        self._depths["i"] -= 1
        thread = "" if node.thread_binding is None else str(node.thread_binding.thread_tag)
        return tree.For(var, start, extent, body, _LOOP_KINDS[node.kind], thread, _settings(node.annotations))

    def _block(self, node: Any) -> tree.Block:
        block = node.block
        if block.match_buffers:
            raise NotImplementedError("match_buffer in a block")
        predicate, values = self.expression(node.predicate), self.expressions(node.iter_values)
        axes = []
        for axis, value in zip(block.iter_vars, values, strict=True):
            start, extent = self.expression(axis.dom.min), self.expression(axis.dom.extent)
            axes.append(tree.Axis(self._define(axis.var, "v"), _AXIS_KINDS[axis.iter_type], start, extent, value))
        buffers, init, body = tuple(map(self.buffer, block.alloc_buffers)), self.body(block.init), self.body(block.body)
        self._depths["v"] -= len(axes)
        condition = None if predicate == tree.Const("bool", 1) else predicate
        return tree.Block(
            str(block.name_hint), tuple(axes), body, init, condition, buffers, _settings(block.annotations)
        )


def read(function: Any) -> Kernel:
    reader = Reader()
    if any(len(getattr(parameter.ty, "strides", ())) for parameter in function.params):
        raise NotImplementedError("a parameter with strides")
    parameters, body = tuple(map(reader.buffer, function.params)), reader.body(function.body)
    attributes = tuple(pair for pair in _settings(function.attrs) if pair[0] not in ("global_symbol", "s_tir"))
    match body:
        case (tree.Block(axes=(), init=(), predicate=None) as root,):
            return Kernel(parameters, root.body, root.buffers, attributes)
    return Kernel(parameters, body, (), attributes)
