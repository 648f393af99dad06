"""An ONNX model being edited: bringing in an operator of the catalog, with its operands and its results."""

from dataclasses import replace

import torch
from torch import Tensor

from mutfuzz.dialects.onnx import catalog
from mutfuzz.dialects.onnx.catalog.call import Call, Domain, Kind, Offer, Operand
from mutfuzz.dialects.onnx.catalog.kin import KIN
from mutfuzz.dialects.onnx.graph import stored
from mutfuzz.model.edit import downstream
from mutfuzz.model.graph import PICK, Node, Ref
from mutfuzz.model.literals import dtype_name, to_tensor
from mutfuzz.mutate.native import control, operands
from mutfuzz.mutate.native.operands import Form
from mutfuzz.mutate.native.spelling import spell
from mutfuzz.mutate.native.writer import Writer

# How a call's weights and parameters are given: mostly all alike, since importers ask whether all are known.
_FORMS = {Form.INITIALIZER: 5.0, Form.INPUT: 3.0, Form.CONSTANT_NODE: 0.7, Form.SHAPE_ARITHMETIC: 1.3}
_MIXED_SHARE = 0.2


class OnnxDraft(Writer):
    def add(self, node: Node) -> str:
        return super().add(node) if node.op == PICK or node.op.startswith("onnx.") else spell(self, node)

    def restart(self, opset: int) -> None:
        """With an empty model, whose opset is therefore free."""
        self.model = replace(self.model, inputs={}, constants={}, nodes=(), outputs=(), opsets={"": opset}, symbols={})
        self.position, self.values, self.expected = 0, {}, {}

    def offer(self, source: str) -> Offer:
        return Offer(tuple(self.values[source].shape), dtype_name(self.values[source]))

    def draw(self, operator: str, offer: Offer | None) -> Call:
        if not catalog.schemas_at(operator, self.opset):
            opsets = (opset for _, opsets in catalog.VERSIONS[operator] for opset in opsets)
            self.relabel(min(opsets, key=lambda opset: abs(opset - self.opset)))
        return catalog.draw(self.rng.choice(catalog.schemas_at(operator, self.opset)), self.rng, offer)

    def bring(self, family: str, source: str, *, as_it_is: bool = False) -> tuple[Node, str]:
        operator = family.removeprefix("onnx.")
        if operator not in catalog.VERSIONS:
            operator = self.rng.choice(KIN[family])
        if operator in catalog.CONTROL:
            node = control.build(self, operator, source)
            return node, self.results(node)
        call = self.draw(operator, self.offer(source))
        first = call.operands.get(0)
        if not (first and first.arrays and first.domain != Domain.EXACT) and not self._is_like(first, source):
            node = self.place(call)  # it cannot read the value, so its result is joined to that
            return node, self.joined(source, self.results(node))
        assert first
        if as_it_is and not self._is_like(first, source):
            raise ValueError("it does not take the value as it is")
        name = operands.within(self, self.conform(source, to_tensor(first.arrays[0])), first.domain)
        if first.kind != Kind.TENSOR:
            name = operands.wrapped(self, [name] * len(first.arrays), first.kind)
        node = self.place(call, name)
        return node, self.results(node)

    def _is_like(self, operand: Operand | None, source: str) -> bool:
        if not operand or not operand.arrays:
            return False
        return Offer(operand.arrays[0].shape, operand.arrays[0].dtype.name) == self.offer(source)

    def place(self, call: Call, first: str | None = None, form: Form | None = None) -> Node:
        """Add a drawn call. Unless it reads `first`, its first operand is an input, or has the `form` of all."""
        usual = form or self._some_form()
        names: list[str | None] = [None] * (max(call.operands, default=-1) + 1)
        for position, operand in sorted(call.operands.items()):
            if position == 0 and first:
                names[0] = first
            elif position == 0 and not form and (operand.domain != Domain.EXACT or self.rng.random() < 0.6):
                names[0] = operands.supply(self, operand, Form.INPUT)
            else:
                is_odd = not form and self.rng.random() < _MIXED_SHARE
                names[position] = self._twin(operand, names) or operands.supply(
                    self, operand, self._some_form() if is_odd else usual
                )
        schema = call.schema
        if len(names) < len(schema.inputs) and self.rng.random() < 0.1:  # an input is omitted by an empty name too
            names.append(None)
        extras = {"_domain": schema.domain, "_outputs": call.outputs if call.outputs > 1 else 0}
        kwargs = {key: stored(key, value) for key, value in call.attributes.items()}
        kwargs |= {key: value for key, value in extras.items() if value}
        if schema.domain:
            self.model = replace(self.model, opsets=self.model.opsets | {schema.domain: schema.since_version})
        self.add(Node(schema.name.lower(), f"onnx.{schema.name}", tuple(name and Ref(name) for name in names), kwargs))
        return self.model.nodes[self.position - 1]

    def _some_form(self) -> Form:
        return self.rng.choices(list(_FORMS), list(_FORMS.values()))[0]

    def _twin(self, operand: Operand, names: list[str | None]) -> str | None:
        """Now and then one value has two roles."""
        is_free = operand.domain == Domain.ANY and operand.kind == Kind.TENSOR and self.rng.random() < 0.1
        is_tensor = names[0] and isinstance(self.values[names[0]], Tensor)
        return names[0] if is_free and is_tensor and self._is_like(operand, str(names[0])) else None

    def results(self, node: Node) -> str:
        """The tensor that goes on. Most of a node's further results become outputs."""
        names = [node.name]
        if count := node.kwargs.get("_outputs"):
            names = [self.add(Node(f"{node.name}_{i}", PICK, (Ref(node.name), i))) for i in range(count)]
        for other in names[1:]:
            if self.rng.random() < 0.85:
                self.expose(other)
        return self._as_tensor(names[0], node.label == "Optional")

    def _as_tensor(self, name: str, is_optional: bool) -> str:
        value = self.values[name]
        if is_optional:
            is_asked = value is None or self.rng.random() < 0.3
            return self.write("OptionalHasElement" if is_asked else "OptionalGetElement", name)
        if isinstance(value, Tensor):
            return name
        if not value or self.rng.random() < 0.1:
            return self.write("SequenceLength", name)
        if len({x.shape for x in value}) == 1 and self.rng.random() < 0.6:
            return self.write("ConcatFromSequence", name, axis=0, new_axis=1)
        return self.write("SequenceAt", name, position=self.rng.randrange(len(value)))

    def joined(self, source: str, other: str) -> str:
        """A value that depends on both."""
        like = self.values[source]
        if not self.values[other].numel():
            self.expose(other)
            return source
        return self.write("Xor" if like.dtype == torch.bool else "Add", source, self.conform(other, like))

    def made_to_vary(self, name: str) -> str:
        """A model needs an input, so what is known at compile time is joined to one."""
        if name in downstream(self.model, self.model.inputs):
            return name
        like = self.values[name]
        x = self.input((torch.rand(like.shape) * 4).to(like.dtype), "x").name
        return self.write("Xor" if like.dtype == torch.bool else "Add", x, name)
