"""An ONNX model under test."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import onnx
import onnx.inliner
import torch
from torch import Tensor

from mutfuzz.dialects.axes import Axes
from mutfuzz.dialects.base import Declared, Exact, Subject
from mutfuzz.dialects.noise import Noise
from mutfuzz.dialects.onnx.graph import declared_symbols, evaluate, feed, from_onnx, graph_inputs, opsets_of
from mutfuzz.dialects.onnx.kernels import require_valid
from mutfuzz.dialects.onnx.runs import Filled, Float64, Jitter, Plain, Specified
from mutfuzz.dialects.onnx.walk import Kernel, walk
from mutfuzz.dialects.undefined import Filler
from mutfuzz.model.calls import Callee
from mutfuzz.model.graph import Model, leaves
from mutfuzz.model.literals import to_tensor
from mutfuzz.model.values import first_nan
from mutfuzz.support.errors import Rejected, rejecting
from mutfuzz.support.log import dropping


def with_symbols(proto: onnx.ModelProto, inputs: Sequence[Tensor], axes: Axes) -> onnx.ModelProto:
    proto = copy.deepcopy(proto)
    for value, x, free in zip(graph_inputs(proto), inputs, axes, strict=True):
        shape = [free.get(axis, size) for axis, size in enumerate(x.shape)]
        value.CopyFrom(onnx.helper.make_tensor_value_info(value.name, value.type.tensor_type.elem_type, shape))
    return proto


@dataclass(eq=False)
class OnnxSubject(Subject):
    """Run node by node: by ONNX Runtime, or by the reference evaluator where that lacks a kernel or disagrees."""

    has_two_runtimes = True
    net: onnx.ModelProto
    kernel: Plain = field(default_factory=lambda: Plain(()))

    def __post_init__(self) -> None:
        self.kernel.opsets = tuple(opsets_of(self.net).items())

    @cached_property
    def _graph(self) -> onnx.GraphProto:
        require_valid(self.net)
        return (onnx.inliner.inline_local_functions(self.net) if self.net.functions else self.net).graph

    @property
    def reference(self) -> str:
        return "ONNX's reference evaluator" if self.needs_evaluator else "ONNX Runtime"

    @property
    def needs_evaluator(self) -> bool:
        """As far as its runs have shown."""
        return bool(self.kernel.overruled) or self.kernel.lacks_kernels

    def on(self, inputs: Sequence[Tensor]) -> Self:
        other = super().on(inputs)
        with dropping("the model is invalid", Rejected):
            other._graph = self._graph
        return other

    def original(self, axes: Axes | None) -> onnx.ModelProto:
        return with_symbols(self.net, self.inputs, axes) if axes else self.net

    def second_source(self) -> Self:
        other = replace(self, kernel=Specified((), lacks_kernels=True))
        vars(other).update({name: value for name, value in vars(self).items() if name in ("graph", "_graph")})
        return other

    def _capture(self) -> Model:
        return from_onnx(self.net, self.inputs)

    @rejecting()
    def _outputs(self, inputs: Sequence[Tensor], kernel: Kernel) -> list[Tensor]:
        def run(arguments: Sequence[Tensor]) -> list[Tensor]:
            scope = walk(self._graph, feed(self.net, arguments), kernel)
            results = leaves([scope[value.name] for value in self._graph.output])
            return [to_tensor(array) for array in results if array is not None]

        return self.observer(Callee(run), inputs)

    def run(self, inputs: Sequence[Tensor]) -> list[Tensor]:
        return self._outputs(inputs, self.kernel)

    @rejecting()
    def values(self) -> dict[str, Tensor]:
        """Every tensor, by its name in the file."""
        scope = walk(self._graph, feed(self.net, self.inputs), self.kernel)
        return {name: to_tensor(array) for name, array in scope.items() if isinstance(array, np.ndarray)}

    def exact(self, outputs: list[Tensor]) -> Exact:
        wide = Float64(self.kernel)
        with dropping("no float64 run", Rejected):
            results = self._outputs(self.inputs, wide)
            if [y.shape for y in results] == [y.shape for y in outputs]:
                has_ties = any(node.op_type == "NonMaxSuppression" for node in self._graph.node)
                return Exact(results, wide.largest, wide.epsilon, wide.quantized, has_ties)
        return Exact(outputs, epsilon=wide.epsilon, quantized=wide.quantized)

    def jittered(self, noise: Noise) -> list[Tensor]:
        return self._outputs(self.inputs, Jitter(self.kernel, noise))

    def filled(self, filler: Filler) -> list[Tensor]:
        return self._outputs(self.inputs, Filled(self.kernel, filler))

    def dissent(self) -> tuple[Subject, str] | None:
        if not (self.kernel.overruled or isinstance(self.kernel, Specified)):
            return None
        operators = ", ".join(sorted(set(self.kernel.overruled.values()))) or "this graph's own operators"
        where = f"ONNX Runtime and ONNX's reference evaluator disagree about {operators}"
        return OnnxSubject(self.net, self.inputs, observer=self.observer, kernel=Plain((), arbitrates=False)), where

    def faulty_layer(self) -> tuple[str, object] | None:
        with dropping("no layer can be named", Rejected):
            if node := first_nan(self.graph, evaluate(self.graph)):
                return f"{node.name} ({node.label})", node.kwargs.get("epsilon")
        return None

    def prepare(self, label: str) -> None:
        self.symbols = declared_symbols(self.net)

    @property
    def usual_options(self) -> Mapping[str, tuple[Any, ...]]:
        """An importer would meet its symbolic axes unasked."""
        return {} if self.symbols is None else {"dynamic": (False, True)}

    @property
    def routes(self) -> tuple[str, ...]:
        return ("onnx",)

    @property
    def declared(self) -> Declared:
        def declaration(kind: Any) -> tuple[tuple[int | None, ...], torch.dtype]:
            shape = tuple(
                dim.dim_value if dim.HasField("dim_value") and dim.dim_value >= 0 else None for dim in kind.shape.dim
            )
            return shape, to_tensor(np.zeros(0, onnx.helper.tensor_dtype_to_np_dtype(kind.elem_type))).dtype

        return [declaration(value.type.tensor_type) for value in graph_inputs(self.net)]

    @property
    def has_fixed_shapes(self) -> bool:
        return True

    @property
    def input_names(self) -> list[str]:
        return [value.name for value in graph_inputs(self.net)]
