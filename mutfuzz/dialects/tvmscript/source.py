"""A model as TVMScript. The one text is both parsed for a test, and printed into a repro."""

from dataclasses import dataclass, replace
from typing import Any

from torch import Tensor

from mutfuzz.dialects.tvmscript.relax import calls, graph
from mutfuzz.dialects.tvmscript.relax.calls import Argument, Call, TensorType
from mutfuzz.dialects.tvmscript.tir import loops, source, stages, tree
from mutfuzz.dialects.tvmscript.tir.source import indented, literal
from mutfuzz.dialects.tvmscript.tir.tree import Kernel
from mutfuzz.model.graph import PICK, Model
from mutfuzz.model.literals import dtype_name, to_array

MODULE = "Module"


@dataclass(frozen=True)
class Script:
    lines: list[str]  # that define the class `Module`, whose function `main` is the model
    constants: dict[str, Tensor]  # that those lines read as NumPy arrays, by their names


def script_of(model: Model, *, is_symbolic: bool) -> Script:
    """Unless it `is_symbolic`, each size is the number that it is with the model's inputs."""
    if not stages.is_a_kernel(model):
        return _Printer(model, is_symbolic).script()
    kernel = stages.assembled(model).kernel
    if not is_symbolic:
        count = len(model.inputs)
        sizes = loops.symbols_of(kernel.parameters[:count], list(map(to_array, model.inputs.values())))
        kernel = with_sizes(kernel, {k: v for k, v in sizes.items() if k not in (p.name for p in kernel.parameters)})
    return Script(_module([source.function(kernel, "main")]), {})


def with_sizes(part: tree.T, sizes: dict[str, int]) -> tree.T:
    def fixed(node: Any) -> Any:
        if isinstance(node, tree.Var) and node.name in sizes:
            return tree.Const(node.dtype, sizes[node.name])
        is_known = isinstance(node, tree.Op) and all(isinstance(operand, tree.Const) for operand in node.operands)
        return tree.Const(node.dtype, loops.size_of(node, {})) if is_known and "int" in node.dtype else node

    return tree.rewritten(part, fixed) if sizes else part


def _module(functions: list[list[str]]) -> list[str]:
    body = [line for function in functions for line in ["", *function]][1:]
    return ["@I.ir_module", f"class {MODULE}:", *indented(body)]


def _size(size: tree.Expr) -> str:
    return str(size.value) if isinstance(size, tree.Const) else source.expression(size)


def _tuple(items: list[str]) -> str:
    return f"({', '.join(items)}{',' if len(items) == 1 else ''})"


def _tensor(kind: TensorType) -> str:
    return f'R.Tensor({_tuple(list(map(_size, kind.shape)))}, "{kind.dtype}")'


class _Printer:
    def __init__(self, model: Model, is_symbolic: bool) -> None:
        self.model, sizes = model, graph.symbols_of(model)
        self.symbols = {name: tree.identifier(name) for name in sizes} if is_symbolic else {}
        self.fixed = {} if is_symbolic else sizes
        taken = set(self.symbols.values())
        self.names = {name: tree.unique(tree.identifier(name), taken) for name in model.names}
        self.kernels: dict[Kernel, str] = {}
        self.constants: dict[str, Tensor] = {}

    def _operand(self, name: str) -> str:
        if name not in self.model.constants:
            return self.names[name]
        tensor = self.model.constants[name]
        if not tensor.dim():
            return f'R.const({literal(tensor.item())}, "{dtype_name(tensor)}")'
        self.constants[self.names[name]] = tensor
        return f'R.const({self.names[name]}, "{dtype_name(tensor)}")'

    def _argument(self, argument: Argument, operands: list[str]) -> str:
        match argument:
            case calls.Operand(position):
                return operands[position]
            case calls.Group(items):
                return _tuple([self._argument(item, operands) for item in items])
            case calls.Shape(sizes):
                return f"R.shape([{', '.join(map(_size, sizes))}])"
        return _size(argument.value) if argument.value.dtype == "int64" else f"R.prim_value({_typed(argument.value)})"

    def _call(self, call: Call, operands: list[str]) -> str:
        if call.operator == calls.ALIAS:
            return operands[0]
        kernel, call = call.kernel, with_sizes(replace(call, kernel=None), self.fixed)
        arguments = [self._argument(argument, operands) for argument in call.arguments]
        if kernel:
            if kernel not in self.kernels:
                self.kernels[kernel] = tree.unique(call.kernel_name, {"main", *self.kernels.values()})
            results = ", ".join(map(_tensor, call.results))
            arguments = [f"{MODULE}.{self.kernels[kernel]}", *arguments]
            arguments.append(f"out_ty={f'[{results}]' if call.gives_a_tuple else results}")
        keywords = [f"{key}={literal(value)}" for key, value in call.attributes]
        return f"R.{call.operator}({', '.join([*arguments, *keywords])})"

    def _parameter(self, name: str, x: Tensor) -> str:
        axes = self.model.symbols.get(name, {}) if self.symbols else {}
        sizes = [literal(self.symbols[axes[axis]]) if axis in axes else str(size) for axis, size in enumerate(x.shape)]
        return f'{self.names[name]}: R.Tensor({_tuple(sizes)}, "{dtype_name(x)}")'

    def script(self) -> Script:
        model, bindings = self.model, []
        for node in model.nodes:
            operands = list(map(self._operand, node.operands))
            value = (
                f"{operands[0]}[{int(node.args[1])}]" if node.op == PICK else self._call(calls.call_of(node), operands)
            )
            bindings.append(f"{self.names[node.name]} = {value}")
        computed = [self.names[node.name] for node in model.nodes if node.name in model.outputs]
        body = [f"{name} = T.int64()" for name in self.symbols.values() if any(name in line for line in bindings)]
        body += ["with R.dataflow():", *indented([*bindings, f"R.output({', '.join(computed)})"])]
        body.append(f"return {', '.join(map(self._operand, model.outputs))}")
        parameters = ", ".join(self._parameter(name, x) for name, x in model.inputs.items())
        functions = [source.function(kernel, name, is_private=True) for kernel, name in self.kernels.items()]
        return Script(
            _module([*functions, ["@R.function", f"def main({parameters}):", *indented(body)]]), self.constants
        )


def _typed(number: tree.Expr) -> str:
    is_untyped = isinstance(number, tree.Const) and number.dtype == "int32"
    return f"T.int32({source.expression(number)})" if is_untyped else source.expression(number)
