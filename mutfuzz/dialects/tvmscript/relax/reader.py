"""From a Relax module to a graph. Raises NotImplementedError for what that cannot hold."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from mutfuzz.dialects.tvmscript.relax import calls
from mutfuzz.dialects.tvmscript.relax.calls import Argument, Call, TensorType
from mutfuzz.dialects.tvmscript.tir import reader as kernels
from mutfuzz.dialects.tvmscript.tir import stages, tree
from mutfuzz.model.edit import prune
from mutfuzz.model.graph import PICK, Model, Node, Ref, leaves
from mutfuzz.model.literals import dtype_name, to_tensor


def tensor_type(kind: Any, reader: kernels.Reader) -> TensorType:
    if not hasattr(getattr(kind, "shape", None), "values") or not hasattr(kind, "dtype"):
        raise NotImplementedError(f"a value of the type {kind}")
    return TensorType(kernels.dtype_of(kind), reader.expressions(kind.shape.values))


def _attribute(value: Any) -> Any:
    if value is None or type(value) in (bool, int, float):
        return value
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, Sequence):
        items = tuple(map(_attribute, value))
        if not any(isinstance(item, tuple) for item in items):
            return items
    elif type(value).__name__ in ("IntImm", "FloatImm"):
        return value.value
    elif type(value).__name__ in ("dtype", "DataType", "PrimType"):
        return str(value)
    raise NotImplementedError(f"an attribute of the type {type(value).__name__}")


def _operator_of(call: Any) -> str:
    return str(getattr(call.op, "name", "a packed function")).removeprefix(calls.PREFIX)


class _Reader:
    """A value is a `Ref` for a tensor, a tuple of values, or a shape or number as it is passed to an operator."""

    def __init__(self, mod: Any) -> None:
        self.mod, self.sizes = mod, kernels.Reader()
        self.nodes: list[Node] = []
        self.constants: dict[str, Tensor] = {}
        self.types: dict[str, TensorType] = {}
        self.values: dict[Any, Any] = {}

    def new_name(self, text: str) -> str:
        return tree.unique(tree.identifier(text), self.sizes.taken)

    def value(self, expression: Any, name: str = "value") -> Any:
        match type(expression).__name__:
            case "Var" | "DataflowVar" | "GenericConst" | "Constant" if expression in self.values:
                return self.values[expression]
            case "GenericConst" | "Constant":
                return self._constant(expression)
            case "Tuple":
                return tuple(map(self.value, expression.fields))
            case "TupleGetItem":
                return self.value(expression.tuple_value)[expression.index]
            case "ShapeExpr":
                return calls.Shape(self.sizes.expressions(expression.values))
            case "SeqExpr":
                for binding in (binding for block in expression.blocks for binding in block.bindings):
                    self.values[binding.var] = self._bound(binding)
                return self.value(expression.body)
            case "Call" if _operator_of(expression) == "shape_of" and getattr(expression.ty, "values", None):
                return calls.Shape(self.sizes.expressions(expression.ty.values))
            case "Call" if _operator_of(expression) == "shape_to_tensor":
                return self._sizes_as_a_tensor(expression)
            case "Call" if not hasattr(expression.ty, "dtype") or hasattr(expression.ty, "shape"):
                return self._call(expression, name)
            case "If" | "Function" | "ExternFunc" as other:
                raise NotImplementedError(other)
        return calls.Number(self.sizes.expression(expression))

    def _constant(self, expression: Any) -> Ref:
        data = expression.value if hasattr(expression, "value") else expression.data
        if not hasattr(data, "numpy"):
            raise NotImplementedError(f"the constant {expression}")
        return self._stored(expression, to_tensor(data.numpy()))

    def _sizes_as_a_tensor(self, call: Any) -> Ref:
        sizes = self.value(call.args[0]).sizes
        if not all(isinstance(size, tree.Const) for size in sizes):
            raise NotImplementedError("a symbolic size as a value")
        return self._stored(call, torch.tensor([size.value for size in sizes], dtype=torch.int64))

    def _stored(self, expression: Any, tensor: Tensor) -> Ref:
        name = self.new_name(f"c{len(self.constants)}")
        self.constants[name], self.types[name] = tensor, tensor_type(expression.ty, self.sizes)
        self.values[expression] = Ref(name)
        return Ref(name)

    def _bound(self, binding: Any) -> Any:
        name, kind = str(binding.var.name), type(binding.value).__name__
        value = self.value(binding.value, name)
        if isinstance(value, Ref) and kind.endswith("Var") and type(binding).__name__ == "VarBinding":
            return self._alias(name, value)
        if kind == "Tuple" and type(binding.var).__name__ == "Var":  # passes may overwrite only what stays in a block
            stays = [type(field).__name__ == "DataflowVar" for field in binding.value.fields]
            pairs = zip(value, stays, strict=True)
            return tuple(self._alias(name, each) if stay and isinstance(each, Ref) else each for each, stay in pairs)
        return value

    def _alias(self, name: str, value: Ref) -> Any:
        types = (self.types[value.name],)
        return self._node(name, [value], Call(calls.ALIAS, (calls.Operand(0),), (), types, types))

    def _call(self, call: Any, name: str) -> Any:
        if type(call.op).__name__ == "GlobalVar":  # its body takes its place
            function = self.mod[call.op]
            self.values.update(zip(function.params, map(self.value, call.args), strict=True))
            return self.value(function.body)
        operator = _operator_of(call)
        if operator not in calls.OPERATORS:
            raise NotImplementedError(operator)
        operands: list[Ref] = []

        def argument(value: Any) -> Argument:
            if isinstance(value, Ref):
                operands.append(value)
                return calls.Operand(len(operands) - 1)
            return calls.Group(tuple(map(argument, value))) if isinstance(value, tuple) else value

        is_of_a_kernel, gives_a_tuple = operator in calls.KERNEL_CALLS, hasattr(call.ty, "fields")
        arguments = tuple(argument(self.value(each)) for each in list(call.args)[is_of_a_kernel:])
        fields = () if call.attrs is None else type(call.attrs).__tvm_ffi_type_info__.fields
        attributes = tuple((field.name, _attribute(getattr(call.attrs, field.name))) for field in fields)
        results = tuple(tensor_type(kind, self.sizes) for kind in (call.ty.fields if gives_a_tuple else [call.ty]))
        types = tuple(self.types[operand.name] for operand in operands)
        plain = Call(operator, arguments, attributes, types, results, gives_a_tuple)
        if is_of_a_kernel:
            kernel = stages.storable(kernels.read(self.mod[call.args[0]]))
            plain = replace(plain, kernel=kernel, kernel_name=tree.identifier(call.args[0].name_hint))
        return self._node(name, operands, plain)

    def _node(self, wish: str, operands: list[Ref], call: Call) -> Any:
        name = self.new_name(wish)
        self.nodes.append(calls.with_call(Node(name, "", tuple(operands)), call))
        if not call.gives_a_tuple:
            self.types[name] = call.results[0]
            return Ref(name)
        picks = [Node(self.new_name(f"{name}_{i}"), PICK, (Ref(name), i)) for i in range(len(call.results))]
        self.nodes += picks
        self.types |= {pick.name: kind for pick, kind in zip(picks, call.results, strict=True)}
        return tuple(Ref(pick.name) for pick in picks)


def read(mod: Any, inputs: Sequence[Tensor]) -> Model:
    """The graph of `main`, with every input, and with every output as often as it is returned."""
    reader, main, given = _Reader(mod), mod["main"], {}
    for parameter, x in zip(main.params, inputs, strict=True):
        name = reader.new_name(str(parameter.name))
        fixed = TensorType(dtype_name(x), tuple(tree.Const("int64", size) for size in x.shape))
        has_a_shape = getattr(parameter.ty, "shape", None) is not None
        reader.types[name] = tensor_type(parameter.ty, reader.sizes) if has_a_shape else fixed
        reader.values[parameter], given[name] = Ref(name), x
    outputs = list(leaves(reader.value(main.body)))
    if not all(isinstance(output, Ref) for output in outputs):
        raise NotImplementedError("a result that is no tensor")
    symbols = {
        name: {axis: size.name for axis, size in enumerate(kind.shape) if isinstance(size, tree.Var)}
        for name, kind in reader.types.items()
    }
    names, free = tuple(output.name for output in outputs), {name: axes for name, axes in symbols.items() if axes}
    model = Model(given, tuple(reader.nodes), names, reader.constants, symbols=free, dialect=stages.DIALECT)
    return replace(prune(model), inputs=given, outputs=names)
