"""What a model should compute, and how much of that is rounding."""

import contextlib
import copy
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import onnx
import torch
from onnx import TensorProto, helper
from torch import Tensor, nn

from mutfuzz.dialects.onnx.graph import feed, session
from mutfuzz.dialects.torch.execute import snapshot, tensors_in
from mutfuzz.dialects.torch.modes import JITTER_ULPS, Float64, Jitter
from mutfuzz.errors import brief
from mutfuzz.model.graph import leaves
from mutfuzz.model.literals import to_tensor

_TRIALS = (0, 0, 0, 0, 1, -1)  # the direction of each jittered run


class InvalidModelError(Exception):
    """The reference rejects the model, or does not repeat its own output."""


@dataclass(frozen=True)
class Exact:
    outputs: list[Tensor]
    undefined: bool = False
    largest: float = 0.0  # of all intermediate values
    epsilon: float = 0.0
    quantized: bool = False


class Reference:
    """PyTorch on the CPU, or ONNX Runtime for an ONNX model. All but the plain run is done on demand."""

    def __init__(self, net: nn.Module | onnx.ModelProto, inputs: Sequence[Tensor], runtime: Any = None) -> None:
        self.net, self.inputs = net, tuple(inputs)
        self._jittered: dict[float, list[list[Tensor]]] = {}
        try:
            self.runtime: Any = runtime or (session(net) if isinstance(net, onnx.ModelProto) else None)
            self.outputs, again = self.run(inputs), self.run(inputs)
        except Exception as error:
            raise InvalidModelError(f"{self.name} rejects the model: {brief(error)}") from error
        if not self.outputs:
            raise InvalidModelError("the model returns no tensor")
        if any(tensor.is_complex() or tensor.is_quantized for tensor in self.outputs):
            raise InvalidModelError("complex and quantized outputs cannot be compared")
        if not all(_same(a, b, 0) for a, b in zip(self.outputs, again, strict=True)):
            raise InvalidModelError(f"{self.name} does not repeat its own output; is a dropout still active?")

    @property
    def name(self) -> str:
        return "ONNX Runtime" if isinstance(self.net, onnx.ModelProto) else "PyTorch"

    @torch.no_grad()
    def run(self, inputs: Sequence[Tensor], runtime: Any = None) -> list[Tensor]:
        if isinstance(self.net, onnx.ModelProto):
            return [to_tensor(a) for a in leaves((runtime or self.runtime).run(None, feed(self.net, inputs)))]
        return [tensor.detach().clone() for tensor in tensors_in(self.net(*snapshot(tuple(inputs))))]

    def _fits(self, outputs: list[Tensor]) -> bool:
        return [t.shape for t in outputs] == [t.shape for t in self.outputs]

    @cached_property
    def exact(self) -> Exact:
        """The run in float64. ONNX Runtime lacks the kernels for that, so there it is the plain run."""
        epsilon = max((torch.finfo(x.dtype).eps for x in self.inputs if x.is_floating_point()), default=0.0)
        if isinstance(self.net, nn.Module):
            wide = [x.double() if x.is_floating_point() else x for x in self.inputs]
            with contextlib.suppress(Exception):  # a model may insist on its own dtype
                weights = [torch.finfo(w.dtype).eps for w in self.net.parameters() if w.is_floating_point()]
                net = copy.deepcopy(self.net).double()  # some operators compare dtypes before the mode sees them
                with torch.no_grad(), Float64() as mode:
                    outputs = tensors_in(net(*snapshot(wide)))
                if self._fits(outputs):
                    return Exact(
                        outputs, mode.undefined, mode.largest, max(epsilon, mode.epsilon, *weights), mode.quantized
                    )
        undefined = any(bool(tensor.double().isnan().any()) for tensor in self.outputs)
        nodes = self.net.graph.node if isinstance(self.net, onnx.ModelProto) else ()
        return Exact(self.outputs, undefined, epsilon=epsilon, quantized=any("Quantize" in n.op_type for n in nodes))

    def jittered(self, epsilon: float) -> list[list[Tensor]]:
        """The outputs of runs that round differently, with ULPs no finer than `epsilon`."""
        if epsilon not in self._jittered:
            runs = [self.outputs]
            shaky = _with_jitter(self.net, epsilon) if isinstance(self.net, onnx.ModelProto) else None
            for seed, direction in enumerate(_TRIALS):
                mode = contextlib.nullcontext() if shaky else Jitter(seed, direction, epsilon)
                with contextlib.suppress(Exception), mode:  # a nudge may push an index out of range
                    runs.append(self.run(self.inputs, shaky))
            self._jittered[epsilon] = [run for run in runs if self._fits(run)]
        return self._jittered[epsilon]

    @cached_property
    def ignores_input(self) -> bool:
        generator = torch.Generator().manual_seed(1)

        def other(x: Tensor, gain: float) -> Tensor:
            if not x.is_floating_point():
                return ~x if x.dtype == torch.bool else x.flatten().roll(1).reshape(x.shape) // int(abs(gain))
            spread = float(x.double().abs().nan_to_num(0, 0, 0).mean()) or 1.0
            return (torch.randn(x.shape, generator=generator) * spread * gain + x * (gain > 0)).to(x.dtype)

        for gain in (1.0, -4.0):
            try:
                outputs = self.run([other(x, gain) for x in self.inputs])
            except Exception:
                return False
            if not all(_same(a, b, JITTER_ULPS) for a, b in zip(self.outputs, outputs, strict=False)):
                return False
        return True


def _same(a: Tensor, b: Tensor, ulps: float) -> bool:
    if a.shape != b.shape or not (a.is_floating_point() and a.numel()):
        return torch.equal(a, b)
    slack = (
        ulps * torch.finfo(torch.promote_types(a.dtype, torch.float32)).eps * float(a.abs().nan_to_num(0, 0, 0).max())
    )
    return torch.allclose(a.double(), b.double(), rtol=0, atol=slack, equal_nan=True)


def _with_jitter(proto: onnx.ModelProto, epsilon: float) -> Any:
    """A session in which every floating-point value that depends on the input is scaled by nearly 1."""
    proto = onnx.shape_inference.infer_shapes(proto)
    graph = proto.graph
    kinds: dict[str, Any] = {
        v.name: v.type.tensor_type.elem_type for v in (*graph.input, *graph.value_info, *graph.output)
    }
    spreads = {TensorProto.FLOAT: 2.0**-23 * JITTER_ULPS, TensorProto.DOUBLE: 2.0**-23, TensorProto.FLOAT16: 2.0**-10}
    varying = {value.name for value in graph.input} - {tensor.name for tensor in graph.initializer}
    nodes: list[onnx.NodeProto] = []
    for node in graph.node:
        is_shape = node.op_type in ("Shape", "Size")
        if varying.isdisjoint(node.input) or is_shape:
            nodes.append(node)
            continue
        varying.update(node.output)
        for i, name in enumerate(node.input):
            if name in varying and kinds.get(name) in spreads:
                spread, new = max(spreads[kinds[name]], epsilon), f"{name}~{len(nodes)}"
                bounds: dict[str, Any] = {"low": 1 - spread, "high": 1 + spread, "seed": float(len(nodes) + 1)}
                nodes += [
                    helper.make_node("RandomUniformLike", [name], [f"{new}r"], dtype=TensorProto.FLOAT, **bounds),
                    helper.make_node("Cast", [f"{new}r"], [f"{new}c"], to=kinds[name]),
                    helper.make_node("Mul", [name, f"{new}c"], [new]),
                ]
                node.input[i] = new
        nodes.append(node)
    copies = [onnx.NodeProto.FromString(node.SerializeToString()) for node in nodes]
    del graph.node[:]
    graph.node.extend(copies)
    return session(proto)
