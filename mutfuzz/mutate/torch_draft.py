"""A PyTorch model being edited: operators from the catalog, and layers that are fitted to what reaches them."""

import random
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from mutfuzz.dialects.torch import ops
from mutfuzz.dialects.torch.catalog import FAMILIES, SPECS
from mutfuzz.dialects.torch.catalog.spec import At, Operand, Spec, draw
from mutfuzz.dialects.torch.execute import apply, evaluate, has_racing_writes, writes_to_inputs
from mutfuzz.dialects.torch.fit import calibrate, fit
from mutfuzz.model.graph import PICK, Model, Node, Ref, Symbol, Values, map_leaves
from mutfuzz.model.values import snapshot, tensors_in
from mutfuzz.model.writes import effects
from mutfuzz.mutate.draft import Draft

_MOST_ELEMENTS = 1 << 21
_MOST_RESULTS = 8
_OPTIONAL_SHARE = 0.4


class TorchDraft(Draft):
    def __init__(self, model: Model, values: Values, rng: random.Random) -> None:
        super().__init__(model, values, rng)
        self.may_write = bool(effects(model))  # to its inputs and buffers, which few compilers keep

    def _run(self, node: Node, is_new: bool) -> tuple[Node, Any]:
        if node.is_layer:
            x = self.values[node.operands[0]]
            node = fit(node, x, force=is_new or (node.name in self.changed and node.name in self.expected))
            node = calibrate(node, x) if is_new or "running_mean" in node.state else node
        result = apply(node, {name: snapshot(self.values[name]) for name in node.operands})
        if not all(0 < tensor.numel() <= _MOST_ELEMENTS for tensor in tensors_in(result)):
            raise ValueError("empty or too large")
        return node, result

    def _check(self) -> None:
        has_effects = writes_to_inputs(self.model)
        if has_effects and not self.may_write:
            raise ValueError("writes to its input")
        values = evaluate(self.model) if has_effects else self.values
        if not all(_is_alive(values[name]) for name in self.model.outputs):
            raise ValueError("no live output")
        if has_racing_writes(self.model):
            raise ValueError("the order of writes decides")

    def bring(self, family: str, source: str, *, as_it_is: bool = False) -> tuple[Node, str]:
        """Of the spellings, more often one that takes the value's rank."""
        specs, rank = SPECS.get(family) or FAMILIES[family], self.values[source].dim()
        if as_it_is:
            spec = self.rng.choice([spec for spec in specs if spec.rank in (None, rank) and not spec.op.endswith("_")])
            return self.instantiate(replace(spec, takes=spec.takes.replace("any", "float")), source)
        shares = [3 if spec.rank in (None, rank) else 1 for spec in specs]
        return self.instantiate(self.rng.choices(specs, shares)[0], source)

    def instantiate(self, spec: Spec, source: str, optional_share: float = _OPTIONAL_SHARE) -> tuple[Node, str]:
        """Apply a catalog operator to `source`. Gives its node and the tensor that comes of it."""
        source = self._prepared(spec, source)
        at = At(self.rng, tuple(self.values[source].shape))
        optional = {key: domain for key, domain in spec.optional.items() if self.rng.random() < optional_share}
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


def _is_alive(output: Tensor) -> bool:
    flat = output.flatten()
    return bool(flat.double().isfinite().all()) and (len(flat) == 1 or bool((flat != flat[0]).any()))
