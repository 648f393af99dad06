"""Adding ONNX nodes to a draft, each in the form that the model's opset asks for."""

from dataclasses import replace
from typing import Any

import onnx.defs
import torch
from torch import Tensor

from mutfuzz.dialects.onnx import fit
from mutfuzz.dialects.onnx.graph import apply, check_fully, stored
from mutfuzz.dialects.onnx.witnesses import MOST_ELEMENTS, Agreed
from mutfuzz.model.graph import Node, Ref
from mutfuzz.model.values import tensors_in
from mutfuzz.mutate.draft import Draft


class Writer(Draft):
    """Both of ONNX's implementations run each node, and have to agree about it."""

    needs_agreement = True

    @property
    def opset(self) -> int:
        return self.model.opsets[""]

    def relabel(self, opset: int) -> None:
        """The same nodes under another opset, where they may mean something else. `finish` runs them again."""
        self.model = replace(self.model, opsets=self.model.opsets | {"": opset})
        self.changed.update(self.model.inputs, self.model.constants)

    def write(self, operator: str, *operands: str | None, **named: Any) -> str:
        """A `named` argument is an attribute or an input, as this version has it. Numbers become int64 constants."""
        if not onnx.defs.has(operator, self.opset):
            raise ValueError(f"opset {self.opset} has no {operator}")
        formals = [formal.name for formal in onnx.defs.get_schema(operator, self.opset).inputs]
        args, kwargs = [Ref(name) if name else None for name in operands], {}
        for key, value in named.items():
            if key in formals:
                args += [None] * (formals.index(key) + 1 - len(args))
                is_value = isinstance(value, Ref)
                args[formals.index(key)] = value if is_value else self.constant(torch.tensor(value).long(), key)
            else:
                kwargs[key] = stored(key, value)
        return self.add(Node(operator.lower(), f"onnx.{operator}", tuple(args), kwargs))

    def scalar(self, value: float, like: str) -> str:
        return self.constant(torch.tensor(value).to(self.values[like].dtype)).name

    def signals(self) -> list[str]:
        """Scales, indices and the like are inputs too, but only their own values will do."""
        firsts = {node.operands[0] for node in self.model.operators if node.operands and node.label != "Range"}
        return [name for name, x in self.model.inputs.items() if name in firsts and x.is_floating_point()]

    def _run(self, node: Node, is_new: bool) -> tuple[Node, Any]:
        is_edited = is_new or node.name in self.changed
        node, weights = fit.fit(node, self.values, self.model.constants)
        if not is_edited:
            weights |= fit.statistics(node, self.values, self.model.constants)
        refitted = {i: self.constant(tensor, node.args[i].name) for i, tensor in weights.items()}
        node = replace(node, args=tuple(refitted.get(i, arg) for i, arg in enumerate(node.args)))
        result = apply(node, self.values, Agreed(tuple(self.model.opsets.items()), is_edited, self.needs_agreement))
        if any(tensor.numel() > MOST_ELEMENTS for tensor in tensors_in(result)):
            raise ValueError("too large")
        if node.label != "Constant" and not all(map(_has_numbers, tensors_in(result))):
            raise ValueError("a result is NaN")
        return node, result

    def _check(self) -> None:
        check_fully(self.model, self.values)


def _has_numbers(tensor: Tensor) -> bool:
    return not tensor.is_floating_point() or not bool(tensor.isnan().any())
