"""A model being edited: adding operators from the catalog, and repairing what they break."""

import math
import random
from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Any

from torch import Tensor

from mutfuzz.model.edit import prune
from mutfuzz.model.graph import Model, Node, Ref, Symbol, Values
from mutfuzz.model.literals import dtype_name
from mutfuzz.model.values import picks_from_a_tensor, tensors_in

# What a draw raises that does not fit its place: an axis or an operand that is not there, or a runtime's refusal.
MISFITS = (ValueError, LookupError, StopIteration, AttributeError, TypeError, RuntimeError, ZeroDivisionError)
_MOST_PARTS = 300  # that one operator returns; exporters and importers take minutes over a split into thousands


class Draft(ABC):
    """New nodes are run as they are added, so that an invalid draw fails at once and costs nothing more.

    `values` are those of the model before the edit. `finish` makes the rest of the model fit again.
    Mutations that serve every dialect write their plain calls as PyTorch does, and each draft spells them its own way.
    """

    def __init__(self, model: Model, values: Values, rng: random.Random) -> None:
        self.model, self.values, self.rng = model, dict(values), rng
        self.position = len(model.nodes)  # where the next new node goes
        self.changed: set[str] = set()
        self.expected: Values = dict(values)  # what the readers of each value were made for

    def after(self, name: str) -> None:
        self.position = next((i + 1 for i, node in enumerate(self.model.nodes) if node.name == name), 0)

    def add(self, node: Node) -> str:
        node, result = self._run(replace(node, name=self.model.fresh_name(node.name)), is_new=True)
        if len(tensors_in(result)) > _MOST_PARTS:
            raise ValueError("too many results")
        nodes = self.model.nodes
        self.model = replace(self.model, nodes=(*nodes[: self.position], node, *nodes[self.position :]))
        self.position += 1
        self.values[node.name] = result
        self.changed.add(node.name)
        return node.name

    def call(self, op: str, source: str, *args: Any, **kwargs: Any) -> str:
        return self.add(Node(op.split(".")[-1], op, (Ref(source), *args), kwargs))

    def constant(self, tensor: Tensor, stem: str = "constant") -> Ref:
        name = self.model.fresh_name(stem)
        self.model = replace(self.model, constants={**self.model.constants, name: tensor})
        self.values[name] = tensor
        return Ref(name)

    def input(self, tensor: Tensor, stem: str = "input") -> Ref:
        name = self.model.fresh_name(stem)
        self.model = replace(self.model, inputs={**self.model.inputs, name: tensor})
        self.values[name] = tensor
        return Ref(name)

    def redirect(self, old: str, new: str) -> None:
        """What comes after the new nodes reads `new` instead of `old`."""
        nodes = self.model.nodes
        later = (node.rewired({old: new}) for node in nodes[self.position :])
        outputs = tuple(new if name == old else name for name in self.model.outputs)
        self.model = replace(self.model, nodes=(*nodes[: self.position], *later), outputs=outputs)
        self.expected[new] = self.expected[old]
        self.changed.add(new)

    def expose(self, name: str) -> None:
        self.model = replace(self.model, outputs=(*self.model.outputs, name))

    def signals(self) -> list[str]:
        """The inputs that may take other sizes and values."""
        return list(self.model.inputs)

    def earlier(self) -> list[str]:
        """The tensors that a new node can read."""
        names = [*self.model.inputs, *(node.name for node in self.model.nodes[: self.position])]
        return [name for name in names if isinstance(self.values[name], Tensor)]

    @abstractmethod
    def bring(self, family: str, source: str, *, as_it_is: bool = False) -> tuple[Node, str]:
        """Apply an operator of the catalog to `source`. Gives its node and the tensor that comes of it.

        `family` may also be one spelling, as in `Node.op`. Unless the operator has to take the value `as_it_is`, that
        is brought to its rank, type and range.
        """

    @abstractmethod
    def _run(self, node: Node, is_new: bool) -> tuple[Node, Any]:
        """The node, fitted to its operands, and its result."""

    @abstractmethod
    def _check(self) -> None:
        """Raise unless the finished model is valid, and worth a test."""

    def conform(self, name: str, like: Tensor) -> str:
        """Crop, tile and cast a value until it has the shape and type of `like`."""
        if self.values[name].dtype != like.dtype:
            name = self.call("Tensor.to", name, Symbol(dtype_name(like)))
        if self.values[name].dim() != like.dim() and self.values[name].numel() != like.numel():
            name = self._stretched(self.call("Tensor.reshape", name, (-1,)), (like.numel(),))
        if self.values[name].dim() != like.dim():
            return self.call("Tensor.reshape", name, tuple(like.shape))
        return self._stretched(name, tuple(like.shape))

    def _stretched(self, name: str, shape: tuple[int, ...]) -> str:
        repeats = tuple(math.ceil(want / have) for want, have in zip(shape, self.values[name].shape, strict=True))
        if any(count > 1 for count in repeats):
            name = self.call("Tensor.repeat", name, repeats)
        if self.values[name].shape != shape:
            name = self.call("operator.getitem", name, tuple(slice(size) for size in shape))
        return name

    def finish(self) -> Model:
        """Refit and recalibrate what lies after the edit. Raises if no valid, live model comes of it."""
        self.model = prune(self.model)
        self.values |= {**self.model.inputs, **self.model.constants}
        self.position = 0
        while self.position < len(self.model.nodes):
            node = self.model.nodes[self.position]
            if node.name in self.changed or not self.changed.isdisjoint(node.operands):
                self._redo(node)
            self.position += 1
        if not self.model.inputs or not self.model.nodes:
            raise ValueError("nothing is left")
        if picks_from_a_tensor(self.model, self.values):
            raise ValueError("the number of results changed")
        self._check()
        return self.model

    def _redo(self, node: Node) -> None:
        try:
            node = self._rerun(node)
        except ValueError:
            if node.name in self.changed:
                raise
            stale = [name for name in node.operands if name in self.changed]
            node = self._rerun(node.rewired({name: self.conform(name, self.expected[name]) for name in stale}))
        nodes = self.model.nodes
        self.model = replace(self.model, nodes=(*nodes[: self.position], node, *nodes[self.position + 1 :]))
        self.changed.add(node.name)

    def _rerun(self, node: Node) -> Node:
        node, result = self._run(node, is_new=False)
        if isinstance(result, Tensor) != isinstance(self.values[node.name], Tensor):
            raise ValueError("the number of results changed")
        if len(tensors_in(result)) > max(_MOST_PARTS, len(tensors_in(self.values[node.name]))):
            raise ValueError("too many results")
        self.values[node.name] = result
        return node
