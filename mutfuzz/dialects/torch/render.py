"""A graph as readable PyTorch source."""

import re
from typing import Any

import torch

from mutfuzz.dialects.torch import ops
from mutfuzz.dialects.torch.branches import COND
from mutfuzz.model.graph import PICK, Model, Node
from mutfuzz.model.literals import random_source, tensor_source
from mutfuzz.model.text import literal
from mutfuzz.model.writes import effects, state

_BRANCHES = ("if_true", "if_false")


class Source:
    """Names for a model's values, and the lines of its class."""

    def __init__(self, model: Model, *, any_values: bool = False) -> None:
        self.model, self.any_values = model, any_values
        self.tensor = random_source if any_values else tensor_source
        self.names: dict[str, str] = {}
        counts: dict[str, int] = {}
        stems = [(name, "x") for name in model.inputs] + [(name, "const") for name in model.constants]
        for node in model.nodes:
            ops.validate(node)
            stems.append((node.name, re.sub(r"\d", "", node.family) if node.is_layer else "y"))
        for name, stem in stems:
            counts[stem] = counts.get(stem, 0) + 1
            self.names[name] = stem if counts[stem] == 1 else f"{stem}{counts[stem]}"
        # A layer's name is its attribute; its result gets the next `y`, as every other result does.
        self.variables = {name: self.names[name] for name in model.inputs}
        self.variables |= {name: f"self.{self.names[name]}" for name in model.constants}
        self.variables |= {node.name: f"y{i}" for i, node in enumerate(model.nodes, 1)}

    def definition(self) -> list[str]:
        """`class Model`, without the values of the layers' weights."""
        setup = []
        for node in self.model.nodes:
            if node.is_layer:
                setup.append(f"self.{self.names[node.name]} = {node.op}({self._arguments((), _ordered(node))})")
        for name, tensor in self.model.constants.items():
            if tensor.is_floating_point() and name not in state(self.model):
                setup.append(f"self.{self.names[name]} = nn.Parameter({self.tensor(tensor)})")
            else:
                setup.append(f"self.register_buffer({self.names[name]!r}, {self.tensor(tensor)})")
        body = ["def __init__(self):", *indent(["super().__init__()", *setup]), ""] if setup else []
        return ["class Model(nn.Module):", *indent(body + self.forward())]

    def forward(self) -> list[str]:
        model = self.model
        used = {*model.outputs, *(name for node in model.nodes for name in node.operands)}
        updates = [node for node, target in effects(model).items() if target in model.constants]
        lines = []
        for node in model.nodes:
            lines += self._branches(node)
            line = f"{self.variables[node.name]} = {self.call(node)}" if node.name in used else self.call(node)
            lines += ["with torch.no_grad():", *indent([line])] if node in updates else [line]
        if model.nodes and model.outputs == (model.nodes[-1].name,) and model.nodes[-1] not in updates:
            lines[-1] = f"return {self.call(model.nodes[-1])}"
        else:
            lines.append("return " + ", ".join(self.variables[name] for name in model.outputs))
        parameters = ", ".join(["self", *(self.variables[name] for name in model.inputs)])
        return [f"def forward({parameters}):", *indent(lines)]

    def _branches(self, node: Node) -> list[str]:
        """The functions of a `torch.cond`."""
        lines = []
        for name, branch in zip(_BRANCHES, node.args[1:3], strict=True) if node.op == COND else ():
            inner = Source(Model(dict.fromkeys(branch.parameters, torch.empty(0)), branch.nodes, branch.outputs))
            header, *body = inner.forward()
            lines += [header.replace("forward(self, ", f"{name}(").replace("forward(self", f"{name}("), *body]
            lines[-1] += "," if len(branch.outputs) == 1 else ""
        return lines

    def call(self, node: Node) -> str:
        space, name = node.op.partition(".")[::2]
        if node.is_layer:
            return f"self.{self.names[node.name]}({self._arguments(node.args, {})})"
        if node.op == COND:
            condition, operands = (literal(node.args[i], self.variables) for i in (0, 3))
            return f"{COND}({condition}, {', '.join(_BRANCHES)}, {operands})"
        if node.op in (PICK, "operator.getitem"):
            return f"{self._operand(node.args[0])}[{self._subscript(node.args[1])}]"
        if space == "operator":
            if name in ops.PREFIX:
                return ops.PREFIX[name] + self._operand(node.args[0])
            return f"{self._operand(node.args[0])} {ops.INFIX[name]} {self._operand(node.args[1])}"
        if space == "Tensor":
            return f"{self._operand(node.args[0])}.{name}({self._arguments(node.args[1:], node.kwargs)})"
        if space == "builtins":
            return f"{name}({self._arguments(node.args, node.kwargs)})"
        prefix = "torch.ops." if space in ("aten", "torchvision") else ""
        return f"{prefix}{node.op}({self._arguments(node.args, node.kwargs)})"

    def _operand(self, value: Any) -> str:
        text = literal(value, self.variables)
        return f"({text})" if text.startswith("-") else text

    def _arguments(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> str:
        named = [f"{key}={literal(value, self.variables)}" for key, value in kwargs.items()]
        return ", ".join([*(literal(value, self.variables) for value in args), *named])

    def _subscript(self, index: Any) -> str:
        def item(part: Any) -> str:
            if not isinstance(part, slice):
                return literal(part, self.variables)
            bounds = (part.start, part.stop, part.step)[: 2 if part.step is None else 3]
            return ":".join("" if bound is None else literal(bound, self.variables) for bound in bounds)

        if isinstance(index, tuple) and index:
            return ", ".join(map(item, index)) + ("," if len(index) == 1 and isinstance(index[0], tuple) else "")
        return item(index)


def _ordered(node: Node) -> dict[str, Any]:
    return {key: node.kwargs[key] for key in (*ops.defaults(node.op), *node.kwargs) if key in node.kwargs}


def indent(lines: list[str]) -> list[str]:
    return [f"    {line}" if line else "" for line in lines]
