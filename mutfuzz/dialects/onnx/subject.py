"""An ONNX model under test."""

import copy
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np
import onnx
import torch
from torch import Tensor

from mutfuzz.dialects.axes import Axes, Runner
from mutfuzz.dialects.base import Declared, Exact, Subject
from mutfuzz.dialects.onnx.graph import evaluate, feed, from_onnx, graph_inputs, session
from mutfuzz.dialects.onnx.jitter import with_jitter
from mutfuzz.errors import Rejected, rejecting
from mutfuzz.log import dropping
from mutfuzz.model.graph import Model, leaves
from mutfuzz.model.literals import to_tensor
from mutfuzz.model.values import first_nan, has_nan

_JITTERED_RUNS = 6


def with_symbols(proto: onnx.ModelProto, inputs: Sequence[Tensor], axes: Axes) -> onnx.ModelProto:
    proto = copy.deepcopy(proto)
    for value, x, free in zip(graph_inputs(proto), inputs, axes, strict=True):
        shape = [free.get(axis, size) for axis, size in enumerate(x.shape)]
        value.CopyFrom(onnx.helper.make_tensor_value_info(value.name, value.type.tensor_type.elem_type, shape))
    return proto


class OnnxSubject(Subject):
    reference = "ONNX Runtime"
    net: onnx.ModelProto

    @cached_property
    def _session(self) -> Any:
        return session(self.net)

    def on(self, inputs: Sequence[Tensor]) -> Self:
        other = super().on(inputs)
        other._session = self._session
        return other

    def _capture(self) -> Model:
        return from_onnx(self.net, self.inputs)

    def _runner_for(self, axes: Axes) -> Runner:
        return OnnxSubject(with_symbols(self.net, self.inputs, axes), self.inputs).run

    @rejecting()
    def run(self, inputs: Sequence[Tensor], runtime: Any = None) -> list[Tensor]:
        return [to_tensor(a) for a in leaves((runtime or self._session).run(None, feed(self.net, inputs)))]

    def exact(self, outputs: list[Tensor]) -> Exact:
        """ONNX Runtime lacks the kernels for float64, so this is the plain run."""
        epsilon = max((torch.finfo(x.dtype).eps for x in self.inputs if x.is_floating_point()), default=0.0)
        quantized = any("Quantize" in node.op_type for node in self.net.graph.node)
        return Exact(outputs, has_nan(outputs), epsilon=epsilon, quantized=quantized)

    def jittered(self, epsilon: float) -> Iterator[list[Tensor]]:
        shaky = with_jitter(self.net, epsilon)
        for _ in range(_JITTERED_RUNS):
            with dropping("a nudge pushed an index out of range", Rejected):
                yield self.run(self.inputs, shaky)

    def faulty_layer(self) -> tuple[str, object] | None:
        with dropping("no layer can be named", Rejected):
            if node := first_nan(self.graph, evaluate(self.graph)):
                return f"{node.name} ({node.label})", node.kwargs.get("epsilon")
        return None

    def prepare(self, label: str) -> None:
        """An ONNX model has no modes."""

    @property
    def routes(self) -> tuple[str, ...]:
        return ("onnx",)

    @property
    def declared(self) -> Declared:
        def declaration(kind: Any) -> tuple[tuple[int | None, ...], torch.dtype]:
            shape = tuple(dim.dim_value if dim.dim_value > 0 else None for dim in kind.shape.dim)
            return shape, to_tensor(np.zeros(0, onnx.helper.tensor_dtype_to_np_dtype(kind.elem_type))).dtype

        return [declaration(value.type.tensor_type) for value in graph_inputs(self.net)]

    @property
    def has_fixed_shapes(self) -> bool:
        return True

    @property
    def input_names(self) -> list[str]:
        return [value.name for value in graph_inputs(self.net)]
