"""ONNX as a dialect."""

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from pathlib import Path

import onnx
import onnx.version_converter
import torch

from mutfuzz.dialects.axes import Axes
from mutfuzz.dialects.base import Dialect, Prologue, SimplerCall, Subject
from mutfuzz.dialects.onnx import contents, file, fit, graph, render, subgraphs, witnesses
from mutfuzz.dialects.onnx.containers import with_tensor_inputs
from mutfuzz.dialects.onnx.kernels import LATE_OPERATOR, LATE_OPSET
from mutfuzz.dialects.onnx.subject import OnnxSubject
from mutfuzz.dialects.torch.catalog import ELEMENTWISE
from mutfuzz.model.edit import Change, Rename, plain_names
from mutfuzz.model.graph import PICK, Model, Node, Ref, Values
from mutfuzz.model.literals import conversion_source
from mutfuzz.model.plain import check_plain
from mutfuzz.model.text import describe
from mutfuzz.model.values import as_tensors, returns_containers
from mutfuzz.support.errors import MutfuzzError, rejecting

_PLAIN_NAME = re.compile(r"[a-zA-Z]\w{0,31}", re.ASCII)


class Onnx(Dialect):
    name = "onnx"
    elementwise = ELEMENTWISE | {"equal", "greater", "greaterorequal", "less", "lessorequal"}
    shows_names = True

    def validate(self, node: Node) -> None:
        if node.op != PICK and not node.op.startswith("onnx."):
            raise ValueError(f"{node.op!r} is not an operator of this kind of model")
        check_plain(node, [node.op.removeprefix("onnx.")])

    def evaluate(self, model: Model) -> Values:
        return graph.evaluate(model)

    def subject(self, model: Model) -> Subject:
        return OnnxSubject(graph.to_onnx(model), tuple(model.inputs.values()))

    def adopt(self, net: object, inputs: object, label: str) -> Subject | None:
        if not isinstance(net, onnx.ModelProto):
            return None
        names = [value.name for value in graph.graph_inputs(net)]
        if not isinstance(inputs, Mapping):
            items = inputs if isinstance(inputs, tuple | list) else (inputs,)
            if items and len(items) != len(names):
                raise MutfuzzError(f"{label} gives {len(items)} inputs, but the model takes {len(names)}")
            inputs = dict(zip(names, items, strict=False))
        if inputs and (missing := [name for name in names if name not in inputs]):
            raise MutfuzzError(f"{label} gives no array for the input {missing[0]!r}")
        net, feed, notes = with_tensor_inputs(net, inputs, label)
        tensors = as_tensors([feed[value.name] for value in graph.graph_inputs(net) if value.name in feed])
        return None if tensors is None else OnnxSubject(net, tensors, notes)

    def read(self, path: Path) -> Subject | None:
        return file.read(path) if path.suffix == ".onnx" else None

    def original_lines(self, model: Model, axes: Axes) -> list[str]:
        return [
            f"proto.graph.input[{i}].type.tensor_type.shape.dim[{axis}].dim_param = {name!r}"
            for i, free in enumerate(axes)
            for axis, name in free.items()
        ]

    def refit(self, model: Model, changed: Collection[str] = ()) -> Model:
        return fit.refit(model) if any(node.label in fit.FITTED for node in model.nodes) else model

    def is_disputed(self, model: Model) -> bool:
        return witnesses.is_disputed(model)

    def is_size(self, tensor: object) -> bool:
        return isinstance(tensor, torch.Tensor) and tensor.dtype == torch.int64

    def stand_ins(self, name: str, sources: list[Ref], in_place: bool) -> Iterator[Node]:
        yield from (Node(name, "onnx.Neg", (source,), stand_in=True) for source in sources)
        yield Node(name, "onnx.Add", (sources[0], sources[-1]), stand_in=True)

    def simpler_calls(self, node: Node) -> Iterator[SimplerCall]:
        if len(node.args) > 1:
            yield SimplerCall(replace(node, args=node.args[:-1]), "without its last input", f"input {len(node.args)}")

    def argument_names(self, node: Node) -> list[str]:
        if not onnx.defs.has(node.label):
            return []
        inputs = onnx.defs.get_schema(node.label).inputs
        return [each.name for each in inputs if each.option != onnx.defs.OpSchema.FormalParameterOption.Variadic]

    @rejecting()
    def at_opset(self, model: Model, opset: int) -> Model:
        proto = onnx.version_converter.convert_version(graph.to_onnx(model), opset)
        return replace(graph.from_onnx(proto, list(model.inputs.values())), symbols=model.symbols)

    def nested(self, node: Node) -> list[str]:
        return sorted(set().union(*map(subgraphs.families_in, subgraphs.subgraphs(node).values())))

    def unwrapped(self, model: Model, values: Values) -> Iterator[Model]:
        return subgraphs.unwrapped(model, values)

    def renamed(self, model: Model, value: Rename, symbol: Rename) -> Model:
        return contents.renamed(model, value, symbol)

    def with_values(self, model: Model, change: Change) -> Model:
        return contents.with_values(model, change)

    def plainly_named(self, model: Model) -> Model:
        shown = (*model.inputs, *model.constants, *(n.name for n in model.nodes if "_outputs" not in n.kwargs))
        return model if all(map(_PLAIN_NAME.fullmatch, shown)) else self.renamed(model, *plain_names(model))

    def listing(self, model: Model) -> list[str]:
        return [describe(node) for node in model.operators]

    def prologue(self, model: Model, *, second_source: bool = False, any_values: bool = False) -> Prologue:
        """Leaves the graph in `proto`."""
        subject = OnnxSubject(graph.to_onnx(model), tuple(model.inputs.values()))
        subject.run(subject.inputs)
        runtime = "onnxruntime.InferenceSession(proto.SerializeToString())"
        if second_source or subject.needs_evaluator or subject.kernel.avoids_saturation:
            is_too_old = model.opsets.get("", LATE_OPSET) < LATE_OPSET
            is_converted = is_too_old and any(node.label == LATE_OPERATOR for node in model.nodes)
            converted = f"onnx.version_converter.convert_version(proto, {LATE_OPSET})"
            runtime = f"ReferenceEvaluator({converted if is_converted else 'proto'})"
        run = f"{runtime}.run(None, feed)"
        values = self.evaluate(model)
        results = [values[name] for name in model.outputs]
        expected = f"[{conversion_source('y', results)} for y in {run}]{'[0]' if len(results) == 1 else ''}"
        if returns_containers(model, values):
            flat = "y if isinstance(y, list) else [] if y is None else [y]"
            expected = f"[{conversion_source('t', results)} for y in {run} for t in ({flat})]"
        lines = [
            *render.source(model, any_values=any_values),
            f"expected = {expected}",
            "print('expected:', expected, flush=True)",
        ]
        arrays = [f"feed[{name!r}]" for name in model.inputs]
        return Prologue([lines], [f"torch.tensor({array})" for array in arrays], arrays)


DIALECT = Onnx()
