"""One model representation, as plain data. Mutation and reduction are both edits to it."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from torch import Tensor

PICK = "pick"  # takes one result of an operator that has several; not an operator itself

_AUGMENTED_ASSIGNMENTS = ("__iand__", "__ior__", "__ixor__", "__ilshift__", "__irshift__")

Values = dict[str, Any]  # by name: a tensor, or a tuple of them


@dataclass(frozen=True)
class Ref:
    """An argument that is an input, a constant or another node's result."""

    name: str


@dataclass(frozen=True)
class Symbol:
    """An argument such as `torch.float16`."""

    name: str

    def __repr__(self) -> str:
        return f"torch.{self.name}"


@dataclass(frozen=True, eq=False)
class Node:
    """One call. `op` reads `nn.Conv2d`, `F.relu`, `torch.cat`, `Tensor.view`, `operator.add`,
    `aten.elu.default` or `onnx.Conv`.

    `kwargs` are a layer's constructor arguments, a function's keyword arguments or an ONNX node's
    attributes. `state` is a layer's state dict.
    """

    name: str
    op: str
    args: tuple[Any, ...] = ()
    kwargs: dict[str, Any] = field(default_factory=dict)
    state: dict[str, Tensor] = field(default_factory=dict)
    stand_in: bool = False  # reduction put it where any operator would do

    @property
    def is_layer(self) -> bool:
        return self.op.startswith("nn.")

    @property
    def label(self) -> str:
        """The operator without its namespace or overload."""
        return self.op.split(".")[1] if "." in self.op else self.op

    @property
    def family(self) -> str:
        """One name for the layer, function, method, in-place and 1-d to 3-d forms of an operator."""
        return family(self.label)

    @property
    def in_place(self) -> bool:
        is_python_name = self.op.startswith("operator.") or self.label.endswith("__")  # `and_`, `__and__`
        is_assignment = self.label in _AUGMENTED_ASSIGNMENTS
        return bool(self.kwargs.get("inplace")) or is_assignment or (self.label.endswith("_") and not is_python_name)

    @property
    def operands(self) -> list[str]:
        return [leaf.name for leaf in leaves((self.args, self.kwargs)) if isinstance(leaf, Ref)]

    def rewired(self, names: dict[str, str]) -> Node:
        """This node, reading `names[old]` wherever it read `old`."""
        if not any(name in names for name in self.operands):
            return self
        args, kwargs = map_leaves(
            (self.args, self.kwargs), lambda v: Ref(names.get(v.name, v.name)) if isinstance(v, Ref) else v
        )
        return replace(self, args=args, kwargs=kwargs)


@dataclass(frozen=True)
class Branch:
    """An argument that is a function. It reads nothing but its parameters."""

    parameters: tuple[str, ...]
    nodes: tuple[Node, ...]
    outputs: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class Model:
    """Nodes in execution order, with the inputs that they are tested on."""

    inputs: dict[str, Tensor]
    nodes: tuple[Node, ...]
    outputs: tuple[str, ...]
    constants: dict[str, Tensor] = field(default_factory=dict)
    opsets: dict[str, int] = field(default_factory=dict)  # by domain; only an ONNX model has any
    symbols: dict[str, dict[int, str]] = field(default_factory=dict)  # the axes of values that a file left symbolic
    dialect: str = "torch"  # the name of the language that its operators are in

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle would give each input a memory of its own."""
        from mutfuzz.model.memory import layouts

        return _unpickled, (vars(self), layouts(list(self.inputs.values())))

    @property
    def operators(self) -> list[Node]:
        return [node for node in self.nodes if node.op != PICK]

    @property
    def names(self) -> list[str]:
        return [*self.inputs, *self.constants, *(node.name for node in self.nodes)]

    def tensors(self) -> list[Tensor]:
        weights = (tensor for node in self.nodes for tensor in node.state.values())
        return [*self.inputs.values(), *self.constants.values(), *weights]

    def fresh_name(self, stem: str) -> str:
        taken = set(self.names)
        return next(n for i in range(len(taken) + 1) if (n := f"{stem}_{i}" if i else stem) not in taken)


def _unpickled(fields: dict[str, Any], places: Any) -> Model:
    from mutfuzz.model.memory import laid_out

    model = Model(**fields)
    if not any(places):
        return model
    return replace(model, inputs=dict(zip(model.inputs, laid_out(list(model.inputs.values()), places), strict=True)))


_SYNONYMS = {
    "upsample": "interpolate",
    "upsamplingnearest": "interpolate",
    "upsamplingbilinear": "interpolate",
    "truediv": "div",
    "concat": "cat",
    "mm": "matmul",
    "bmm": "matmul",
    "clip": "clamp",
    "mod": "remainder",
    "floordiv": "floordivide",
    "syncbatchnorm": "batchnorm",
}


def family(label: str) -> str:
    name = re.sub(r"[123]d|_|withindices", "", label.lower().replace("_with_indices", ""))
    return _SYNONYMS.get(name, name)


def leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, slice):
        value = (value.start, value.stop, value.step)
    if isinstance(value, tuple | list):
        for item in value:
            yield from leaves(item)
    else:
        yield value


def map_leaves(value: Any, change: Callable[[Any], Any]) -> Any:
    """Rebuild nested arguments from plain containers, with `change` applied to every leaf."""
    if isinstance(value, dict):
        return {key: map_leaves(item, change) for key, item in value.items()}
    if isinstance(value, slice):
        return slice(*map_leaves((value.start, value.stop, value.step), change))
    if isinstance(value, tuple | list):
        items = [map_leaves(item, change) for item in value]
        return items if isinstance(value, list) else tuple(items)
    return change(value)
