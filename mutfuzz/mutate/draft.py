"""A model being edited: adding operators from the catalog, and repairing what they break."""

import math
import random
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from mutfuzz.dialects.torch import ops
from mutfuzz.dialects.torch.catalog.spec import At, Operand, Spec, draw
from mutfuzz.dialects.torch.execute import apply, writes_to_inputs
from mutfuzz.dialects.torch.fit import calibrate, fit
from mutfuzz.model.edit import prune
from mutfuzz.model.graph import PICK, Model, Node, Ref, Symbol, Values, map_leaves
from mutfuzz.model.literals import dtype_name
from mutfuzz.model.values import picks_from_a_tensor, snapshot, tensors_in

_MOST_ELEMENTS = 1 << 21
_MOST_RESULTS = 8
_OPTIONAL_SHARE = 0.4


class Draft:
    """New nodes are run as they are added, so that an invalid draw fails at once and costs nothing more.

    `values` are those of the model before the edit. `finish` makes the rest of the model fit again.
    """

    def __init__(self, model: Model, values: Values, rng: random.Random) -> None:
        self.model, self.values, self.rng = model, dict(values), rng
        self.position = len(model.nodes)  # where the next new node goes
        self.changed: set[str] = set()
        self.expected: Values = dict(values)  # what the readers of each value were made for

    def after(self, name: str) -> None:
        self.position = next((i + 1 for i, node in enumerate(self.model.nodes) if node.name == name), 0)

    def add(self, node: Node) -> str:
        node = replace(node, name=self.model.fresh_name(node.name))
        if node.is_layer:
            x = self.values[node.operands[0]]
            node = calibrate(fit(node, x, force=True), x)
        result = apply(node, {name: snapshot(self.values[name]) for name in node.operands})
        if not all(0 < tensor.numel() <= _MOST_ELEMENTS for tensor in tensors_in(result)):
            raise ValueError("empty or too large")
        nodes = self.model.nodes
        self.model = replace(self.model, nodes=(*nodes[: self.position], node, *nodes[self.position :]))
        self.position += 1
        self.values[node.name] = result
        self.changed.add(node.name)
        return node.name

    def call(self, op: str, source: str, *args: Any, **kwargs: Any) -> str:
        return self.add(Node(op.split(".")[-1], op, (Ref(source), *args), kwargs))

    def constant(self, tensor: Tensor) -> Ref:
        name = self.model.fresh_name("constant")
        self.model = replace(self.model, constants={**self.model.constants, name: tensor})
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

    def earlier(self) -> list[str]:
        """The tensors that a new node can read."""
        names = [*self.model.inputs, *(node.name for node in self.model.nodes[: self.position])]
        return [name for name in names if isinstance(self.values[name], Tensor)]

    def instantiate(self, spec: Spec, source: str) -> tuple[Node, str]:
        """Apply a catalog operator to `source`. Gives its node and the tensor that comes of it."""
        source = self._prepared(spec, source)
        at = At(self.rng, tuple(self.values[source].shape))
        optional = {key: domain for key, domain in spec.optional.items() if self.rng.random() < _OPTIONAL_SHARE}
        for key, domain in {**spec.required, **optional}.items():
            at.chosen[key] = draw(domain, at)
        args, kwargs = self.realize((tuple(draw(domain, at) for domain in spec.args), at.chosen), source)
        name = self.add(Node(spec.op.split(".")[1].lower(), spec.op, args, ops.without_defaults(spec.op, kwargs)))
        node = self.model.nodes[self.position - 1]
        first, *others = self._results(name, spec.results)
        for other in others:
            if self.rng.random() < 0.4 and self.values[other].shape == self.values[first].shape:
                first = self.call(self.rng.choice(["operator.add", "operator.mul"]), first, Ref(other))
            elif self.rng.random() < 0.7:
                self.expose(other)
        if spec.creates:
            first = self.call(self.rng.choice(["operator.add", "operator.mul"]), source, Ref(first))
        return node, first

    def _results(self, name: str, defined: tuple[int, ...] | None) -> list[str]:
        value = self.values[name]
        if isinstance(value, Tensor):
            return [name]
        indices = [i for i in defined or range(min(len(value), _MOST_RESULTS)) if value[i] is not None]
        picks = [self.add(Node(f"{name}[{i}]", PICK, (Ref(name), i))) for i in indices]
        return [result for pick in picks for result in self._results(pick, None)]

    def realize(self, drawn: Any, source: str) -> Any:
        """Replace the tensor placeholders among drawn arguments."""
        return map_leaves(drawn, lambda leaf: self._operand(leaf, source) if isinstance(leaf, Operand) else leaf)

    def _operand(self, operand: Operand, source: str) -> Ref:
        x = self.values[source]
        if operand.kind == "x":
            return Ref(source)
        if operand.kind == "other":
            siblings = [name for name in self.earlier() if name != source and self.values[name].shape == x.shape]
            if siblings and self.rng.random() < 0.6:
                return Ref(self.rng.choice(siblings))
            operand = Operand("weight", tuple(x.shape))
        if operand.kind == "mask":
            return self.constant(torch.rand(operand.shape) < 0.7)
        if operand.kind == "index":
            return self.constant(torch.randint(operand.low, operand.bound, operand.shape))
        if operand.kind == "position":  # a distinct one for each element of a channel
            return self.constant(torch.arange(x[0, 0].numel()).reshape(x.shape[2:]).expand(x.shape).clone())
        numbers = torch.rand(operand.shape) + 0.5 if operand.kind == "positive" else torch.randn(operand.shape)
        if operand.kind == "ascending":
            numbers = numbers.sort().values
        if self.rng.random() < 0.1:
            return self.constant(numbers)  # mixed types, unless x is float32
        return self.constant((numbers if x.is_floating_point() else numbers * 2 + numbers.sign()).to(x.dtype))

    def _prepared(self, spec: Spec, source: str) -> str:
        """Bring a value to the rank, type and range that the operator takes."""
        while spec.rank and self.values[source].dim() != spec.rank:
            rank = self.values[source].dim()
            if rank > spec.rank:
                source = self.call("torch.flatten", source, spec.rank - 1)
            else:
                source = self.call("Tensor.unsqueeze", source, min(rank, 2))
        takes = spec.takes
        if takes == "any":
            takes = self.rng.choices(["any", "signed", "bool"], [0.82, 0.14, 0.04])[0]
        if takes != "any" and not self.values[source].is_floating_point():
            source = self.call("Tensor.float", source)
        steps: dict[str, list[tuple[Any, ...]]] = {
            "positive": [("torch.abs",), ("operator.add", self.rng.choice([0.1, 1.0]))],
            "unit": [("torch.tanh",)],
            "bool": [("operator.gt", 0.2)],
            "int": [("torch.sigmoid",), ("operator.mul", 7.5), ("Tensor.to", Symbol("int64"))],
            "signed": [("operator.mul", 4.3), ("Tensor.to", Symbol(self.rng.choice(["int32", "int64"])))],
        }
        for op, *args in steps.get(takes, []):
            source = self.call(op, source, *args)
        return source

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
        outputs = [self.values[name] for name in self.model.outputs]
        if not self.model.inputs or not self.model.nodes or not all(map(_is_alive, outputs)):
            raise ValueError("no live output")
        if picks_from_a_tensor(self.model, self.values):
            raise ValueError("the number of results changed")
        if writes_to_inputs(self.model):
            raise ValueError("writes to its input")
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
        if node.is_layer:
            x = self.values[node.operands[0]]
            node = fit(node, x, force=node.name in self.changed and node.name in self.expected)
            node = calibrate(node, x) if "running_mean" in node.state else node
        result = apply(node, {name: snapshot(self.values[name]) for name in node.operands})
        if isinstance(result, Tensor) != isinstance(self.values[node.name], Tensor):
            raise ValueError("the number of results changed")
        if not all(0 < tensor.numel() <= _MOST_ELEMENTS for tensor in tensors_in(result)):
            raise ValueError("empty or too large")
        self.values[node.name] = result
        return node


def _is_alive(output: Tensor) -> bool:
    flat = output.flatten()
    return bool(flat.double().isfinite().all()) and (len(flat) == 1 or bool((flat != flat[0]).any()))
