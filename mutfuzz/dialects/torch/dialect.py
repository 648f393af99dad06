"""PyTorch as a dialect: layers, functions, methods and ATen operators."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import nn

from mutfuzz.dialects.base import Dialect, Prologue, SimplerCall, Subject
from mutfuzz.dialects.torch import branches, execute, fit, ops
from mutfuzz.dialects.torch.catalog import ELEMENTWISE
from mutfuzz.dialects.torch.positional import with_plain_inputs
from mutfuzz.dialects.torch.render import Source
from mutfuzz.dialects.torch.spellings import spellings
from mutfuzz.dialects.torch.subject import TorchSubject
from mutfuzz.model.graph import PICK, Model, Node, Ref, Values
from mutfuzz.model.literals import tensor_source
from mutfuzz.model.text import describe, literal
from mutfuzz.model.values import as_tensors, tensors_in
from mutfuzz.model.writes import state


class Torch(Dialect):
    name = "torch"
    elementwise = ELEMENTWISE
    shows_names = False

    def validate(self, node: Node) -> None:
        ops.validate(node)

    def evaluate(self, model: Model) -> Values:
        return execute.evaluate(model)

    def subject(self, model: Model) -> Subject:
        inputs = tuple(model.inputs.values())
        return TorchSubject(execute.build(model), inputs, keeps_state=bool(state(model)), is_a_graph=True)

    def adopt(self, net: object, inputs: object, label: str) -> Subject | None:
        if isinstance(net, torch.export.ExportedProgram):
            return _from_program(net)
        if not isinstance(net, nn.Module):
            return None
        wants_gradients = any(x.requires_grad for x in tensors_in(inputs))
        if (tensors := as_tensors(inputs)) is not None:
            return TorchSubject(net, tensors, wants_gradients=wants_gradients)
        module, tensors, names = with_plain_inputs(net, *_as_call(inputs))
        return TorchSubject(module, tensors, names=names, wants_gradients=wants_gradients) if tensors else None

    def refit(self, model: Model, changed: Collection[str] = ()) -> Model:
        return fit.refit(model, changed)

    def writes_to_inputs(self, model: Model) -> bool:
        return execute.writes_to_inputs(model)

    def is_disputed(self, model: Model) -> bool:
        return execute.has_racing_writes(model)

    def parameters(self, node: Node) -> list[str]:
        return list(ops.defaults(node.op)) if node.op.startswith("aten.") else []

    def argument_names(self, node: Node) -> list[str]:
        return [] if node.is_layer else ops.argument_names(node)

    def stand_ins(self, name: str, sources: list[Ref], in_place: bool) -> Iterator[Node]:
        for source in sources:
            if in_place:
                yield Node(name, "nn.ReLU", (source,), {"inplace": True}, stand_in=True)
            yield Node(name, "torch.neg", (source,), stand_in=True)
        yield Node(name, "operator.add", (sources[0], sources[-1]), stand_in=True)

    def simpler_calls(self, node: Node) -> Iterator[SimplerCall]:
        if node.op != "operator.getitem":
            return
        items = node.args[1] if isinstance(node.args[1], tuple) else (node.args[1],)
        for i, item in enumerate(items):
            simpler: list[tuple[Any, ...]] = [(), (slice(None),)]
            if isinstance(item, slice):
                start, stop, step = item.start, item.stop, item.step
                simpler += [(slice(None, stop, step),), (slice(start, None, step),), (slice(start, stop),)]
            for new in simpler:
                if new != (item,) and (index := (*items[:i], *new, *items[i + 1 :])):
                    text, part = f"without the index {literal(item)}", f"{type(item).__name__} index"
                    yield SimplerCall(replace(node, args=(node.args[0], index)), text, part)

    def spellings(self, node: Node) -> Iterator[Node]:
        return spellings(node)

    def nested(self, node: Node) -> list[str]:
        return sorted({inner.family for inner in branches.nodes_within(node) if inner.op != PICK})

    def unwrapped(self, model: Model, values: Values) -> Iterator[Model]:
        return branches.unwrapped(model, values)

    def listing(self, model: Model) -> list[str]:
        source = Source(model)

        def call(node: Node) -> str:
            text = source.call(node)
            return text.replace(f"self.{source.names[node.name]}", describe(node), 1) if node.is_layer else text

        return [f"{source.variables[node.name]} = {call(node)}" for node in model.nodes]

    def prologue(self, model: Model, *, second_source: bool = False, any_values: bool = False) -> Prologue:
        """Leaves the module in `model`."""
        source = Source(model, any_values=any_values)
        lines = [
            "torch.set_grad_enabled(False)",
            *(["torch.manual_seed(0)"] if any_values else ()),
            *construction(source),
        ]
        names = [source.names[name] for name in model.inputs]
        lines += [f"{name} = {source.tensor(x)}" for name, x in zip(names, model.inputs.values(), strict=True)]
        may_write = any(node.in_place for node in model.nodes)
        tensors = [f"{name}.clone()" for name in names] if may_write else names
        expected = f"{'copy.deepcopy(model)' if state(model) else 'model'}({', '.join(tensors)})"
        if _returns_a_view_of_weights(model):  # the compiler shares their memory, and wrong code writes to it
            expected = f"[y.clone() for y in {expected}]" if len(model.outputs) > 1 else f"{expected}.clone()"
        lines += [f"expected = {expected}", "print('expected:', expected, flush=True)"]
        return Prologue([[*source.definition(), ""], lines], tensors, [f"{name}.numpy()" for name in names])


DIALECT = Torch()


def construction(source: Source) -> list[str]:
    """Lines that leave an instance of the class in `model`."""
    lines = ["model = Model().eval()"]
    for node in () if source.any_values else source.model.nodes:
        for key, tensor in _changed_state(node).items():
            lines.append(f"model.{source.names[node.name]}.{key}.data = {tensor_source(tensor)}")
    return lines


def _returns_a_view_of_weights(model: Model) -> bool:
    def memory(tensors: Iterable[torch.Tensor]) -> set[int]:
        return {tensor.untyped_storage().data_ptr() for tensor in tensors}

    values = execute.evaluate(model) if model.constants else {}
    return bool(values and memory(model.constants.values()) & memory(tensors_in([values[y] for y in model.outputs])))


def _as_call(inputs: Any) -> tuple[Sequence[Any], Mapping[str, Any]]:
    """Keywords, a sequence of arguments, or a pair of both."""
    if isinstance(inputs, Mapping):
        return (), inputs
    if not isinstance(inputs, tuple | list):
        return (inputs,), {}
    is_both = len(inputs) == 2 and isinstance(inputs[0], tuple | list) and isinstance(inputs[1], Mapping)
    return (inputs[0], inputs[1]) if is_both else (inputs, {})


def _from_program(program: torch.export.ExportedProgram) -> TorchSubject:
    args, kwargs = program.example_inputs or ((), {})
    module: nn.Module
    module, tensors, names = program.module(), as_tensors(args), tuple[str, ...]()
    if kwargs or tensors is None:
        module, tensors, names = with_plain_inputs(module, args, kwargs)
    subject = TorchSubject(module, tensors, names=names, is_exported=True)
    given = set(program.graph_signature.user_inputs)
    examples = [node.meta["val"] for node in program.graph.nodes if node.op == "placeholder" and node.name in given]
    symbols = [
        {axis: re.sub(r"\W", "_", str(size)) for axis, size in enumerate(x.shape) if not isinstance(size, int)}
        for x in examples
        if isinstance(x, torch.Tensor)
    ]
    subject.symbols = symbols if any(symbols) and len(symbols) == len(tensors) else None
    return subject


def _changed_state(node: Node) -> dict[str, torch.Tensor]:
    """The weights that a layer's constructor would not give it."""
    initial = execute.construct(node).state_dict() if node.state else {}

    def is_initial(fresh: torch.Tensor, tensor: torch.Tensor) -> bool:
        may_be_random = fresh.numel() == 1 and node.family not in ("batchnorm", "prelu")
        is_uniform = len(fresh.unique()) == 1 and not may_be_random
        return is_uniform and fresh.dtype == tensor.dtype and torch.equal(fresh, tensor)

    return {k: v for k, v in node.state.items() if k != "num_batches_tracked" and not is_initial(initial[k], v)}
