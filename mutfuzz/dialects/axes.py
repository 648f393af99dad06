"""The input axes that `--dynamic` makes symbolic."""

import copy
from collections.abc import Sequence

import onnx
import torch
from torch import Tensor, nn

from mutfuzz.dialects.onnx.graph import feed, graph_inputs, session
from mutfuzz.dialects.torch.execute import snapshot, tensors_in
from mutfuzz.model.graph import leaves

Axes = list[dict[int, str]]  # for each input, its symbols by axis


def with_symbols(proto: onnx.ModelProto, inputs: Sequence[Tensor], axes: Axes) -> onnx.ModelProto:
    proto = copy.deepcopy(proto)
    for value, x, free in zip(graph_inputs(proto), inputs, axes, strict=True):
        shape = [free.get(axis, size) for axis, size in enumerate(x.shape)]
        value.CopyFrom(onnx.helper.make_tensor_value_info(value.name, value.type.tensor_type.elem_type, shape))
    return proto


@torch.no_grad()
def free_axes(net: nn.Module | onnx.ModelProto, inputs: Sequence[Tensor]) -> Axes:
    """The batch and spatial axes along which the model takes other sizes too, and keeps its outputs' ranks.

    A symbol for a size that the model pins would be a false claim, and no compiler's fault.
    """
    axes = [{a: f"axis{a}_{size}" for a, size in enumerate(x.shape) if a != 1} for x in inputs]
    sizes = {name: x.shape[a] for x, free in zip(inputs, axes, strict=True) for a, name in free.items()}
    runtime = session(with_symbols(net, inputs, axes)) if isinstance(net, onnx.ModelProto) else None

    def ranks(symbol: str | None = None, times: int = 1) -> list[int] | None:
        grown = [
            next((torch.cat([x] * times, a) for a, name in free.items() if name == symbol), x)
            for x, free in zip(snapshot(tuple(inputs)), axes, strict=True)
        ]
        try:
            if isinstance(net, nn.Module):
                return [y.ndim for y in tensors_in(net(*grown))]
            assert runtime
            return [y.ndim for y in leaves(runtime.run(None, feed(net, grown)))]
        except Exception:
            return None

    usual = ranks()
    # An axis of 1 broadcasts against a pinned 2, so it is tried at 3 as well.
    kept = {name for name, size in sizes.items() if all(ranks(name, n) == usual for n in (2, 3)[: 1 + (size == 1)])}
    return [{a: name for a, name in free.items() if name in kept} for free in axes]
