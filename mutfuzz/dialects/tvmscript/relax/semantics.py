"""What Relax's operators mean, by their documentation, in PyTorch. Each takes its attributes, then its arguments.

An operator or a case that is missing here raises NotImplementedError, and leaves the blame to other evidence.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

Meaning = Callable[..., Any]


class OutOfBounds(Exception):
    """An index for which the operator's result is undefined."""


def _require(condition: bool, what: str) -> None:
    if not condition:
        raise NotImplementedError(what)


def _plain(function: Callable[..., Any]) -> Meaning:
    return lambda _, *arguments: function(*arguments)


def _axes(axis: Any, x: Tensor) -> list[int]:
    return list(range(x.dim())) if axis is None else [int(a) % max(x.dim(), 1) for a in axis]


def _reduction(function: Callable[..., Tensor], **options: Any) -> Meaning:
    return lambda a, x: function(x, dim=axes, keepdim=a.keepdims, **options) if (axes := _axes(a.axis, x)) else x


def _product(x: Tensor, dim: list[int], keepdim: bool) -> Tensor:
    return functools.reduce(lambda y, axis: y.prod(axis, keepdim), sorted(dim, reverse=True), x)


def _scan(function: Callable[..., Tensor]) -> Meaning:
    def scan(a: Any, x: Tensor) -> Tensor:
        _require(not a.exclusive, "an exclusive scan")
        return function(x.flatten(), 0) if a.axis is None else function(x, int(a.axis))

    return scan


def _divide(_: Any, x: Tensor, y: Tensor) -> Tensor:
    return torch.div(x, y, rounding_mode=None if x.is_floating_point() else "trunc")


def _checked(indices: Tensor, size: int, lowest: int = 0) -> Tensor:
    if bool(((indices < lowest) | (indices >= size)).any()):
        raise OutOfBounds
    return indices.long() % size


def _take(a: Any, x: Tensor, indices: Any) -> Tensor:
    x, axis = (x.flatten(), 0) if a.axis is None else (x, int(a.axis) % x.dim())
    indices, size = torch.as_tensor(indices), x.shape[axis]
    indices = {"wrap": indices % size, "clip": indices.clamp(0, size - 1)}.get(a.mode, indices)
    return x[(slice(None),) * axis + (_checked(indices, size),)]


def _slice(_: Any, x: Tensor, axes: Any, begin: Any, end: Any, strides: Any = None) -> Tensor:
    for axis, start, stop, step in zip(axes, begin, end, [1] * len(axes) if strides is None else strides, strict=True):
        positions = range(x.shape[axis])[int(start) : int(stop) : int(step)]
        x = x.index_select(axis, torch.tensor(positions, dtype=torch.int64))
    return x


def _split(a: Any, x: Tensor) -> tuple[Tensor, ...]:
    cuts = a.indices_or_sections
    if hasattr(cuts, "__len__"):
        return x.tensor_split([int(cut) for cut in cuts], a.axis)
    return tuple(x.split(math.ceil(x.shape[a.axis] / int(cuts)), a.axis))


def _scatter(a: Any, x: Tensor, indices: Tensor, updates: Tensor) -> Tensor:
    indices = _checked(indices, x.shape[a.axis], -x.shape[a.axis])
    if a.reduction == "update":
        return x.scatter(a.axis, indices, updates)
    names = {"add": "sum", "mul": "prod", "max": "amax", "min": "amin"}
    return x.scatter_reduce(a.axis, indices, updates, names.get(a.reduction, a.reduction))


def _positions(indices: Tensor, shape: tuple[int, ...]) -> tuple[Tensor, ...]:
    """The last axis of `indices` holds one index into each of the leading axes of `shape`."""
    return tuple(_checked(part, size, -size) for part, size in zip(indices.unbind(-1), shape, strict=False))


def _gather_nd(a: Any, x: Tensor, indices: Tensor) -> Tensor:
    _require(not a.batch_dims, "batch axes")
    return x[_positions(indices, x.shape)]


def _scatter_nd(a: Any, x: Tensor, indices: Tensor, updates: Tensor) -> Tensor:
    _require(a.reduction in ("update", "add"), "this reduction")
    return x.index_put(_positions(indices, x.shape), updates, a.reduction == "add")


def _one_hot(a: Any, indices: Tensor, on: float, off: float) -> Tensor:
    return torch.where(indices[..., None] == torch.arange(a.depth), on, off).movedim(-1, a.axis)


def _eye(rows: int, columns: int, diagonal: int) -> Tensor:
    return torch.from_numpy(np.eye(rows, columns, diagonal))


def _sides(padding: Any) -> list[int]:
    """From all beginnings and then all ends, to the order of `F.pad`."""
    count = len(padding) // 2
    return [int(padding[axis + side]) for axis in reversed(range(count)) for side in (0, count)]


def _pad(a: Any, x: Tensor) -> Tensor:
    pairs = np.array([int(n) for n in a.pad_width]).reshape(-1, 2)
    if a.pad_mode == "constant":
        return F.pad(x, pairs[::-1].flatten().tolist(), value=a.pad_value)
    mode: Any = {"replicate": "edge", "circular": "wrap"}.get(a.pad_mode, a.pad_mode)
    return torch.from_numpy(np.pad(x.numpy(), pairs, mode))


def _convolution(a: Any, x: Tensor, weight: Tensor) -> Tensor:
    _require(a.data_layout.startswith("NC") and a.kernel_layout.startswith("OI"), "this layout")
    convolve = getattr(F, f"conv{x.dim() - 2}d")
    return convolve(F.pad(x, _sides(a.padding)), weight, None, list(a.strides), 0, list(a.dilation), a.groups)  # type: ignore[no-any-return]


def _transposed_convolution(a: Any, x: Tensor, weight: Tensor) -> Tensor:
    _require(a.data_layout.startswith("NC") and a.kernel_layout.startswith("IO"), "this layout")
    convolve = getattr(F, f"conv_transpose{x.dim() - 2}d")
    whole = convolve(x, weight, None, list(a.strides), 0, list(a.output_padding), a.groups, list(a.dilation))
    return F.pad(whole, [-side for side in _sides(a.padding)])


def _window(a: Any, x: Tensor) -> tuple[list[int], list[int], list[int]]:
    sides = [int(side) for side in a.padding]
    half = sides[: len(sides) // 2]
    _require(a.layout.startswith("NC") and sides == half * 2, "this layout or uneven padding")
    return list(a.pool_size), list(a.strides), half


def _max_pool(a: Any, x: Tensor) -> Any:
    return getattr(F, f"max_pool{x.dim() - 2}d")(x, *_window(a, x), list(a.dilation), ceil_mode=a.ceil_mode)


def _average_pool(a: Any, x: Tensor) -> Any:
    _require(set(a.dilation) == {1}, "dilation")
    return getattr(F, f"avg_pool{x.dim() - 2}d")(x, *_window(a, x), a.ceil_mode, a.count_include_pad)


def _adaptive_pool(a: Any, x: Tensor) -> Any:
    return getattr(F, f"adaptive_avg_pool{x.dim() - 2}d")(x, list(a.output_size))


def _along(vector: Tensor, x: Tensor, axes: list[int]) -> Tensor:
    """A vector of weights, shaped to broadcast along these axes of `x`."""
    return vector.reshape([size if axis in _axes(axes, x) else 1 for axis, size in enumerate(x.shape)])


def _standard(x: Tensor, axes: list[int], epsilon: float) -> Tensor:
    return (x - x.mean(axes, keepdim=True)) / (x.var(axes, correction=0, keepdim=True) + epsilon).sqrt()


def _affine(a: Any, x: Tensor, gamma: Tensor, beta: Tensor, axes: list[int]) -> Tensor:
    x = x * _along(gamma, x, axes) if a.scale else x
    return x + _along(beta, x, axes) if a.center else x


def _batch_norm(a: Any, x: Tensor, gamma: Tensor, beta: Tensor, mean: Tensor, variance: Tensor) -> tuple[Tensor, ...]:
    if a.training:
        y = _standard(x, [axis for axis in range(x.dim()) if axis != a.axis % x.dim()], a.epsilon)
    else:
        y = (x - _along(mean, x, [a.axis])) / (_along(variance, x, [a.axis]) + a.epsilon).sqrt()
    return _affine(a, y, gamma, beta, [a.axis]), mean, variance


def _group_norm(a: Any, x: Tensor, gamma: Tensor, beta: Tensor) -> Tensor:
    _require(a.channel_axis == 1 and _axes(a.axes, x) == list(range(2, x.dim())), "these axes")
    return _affine(a, _standard(x.reshape(len(x), a.num_groups, -1), [2], a.epsilon).reshape(x.shape), gamma, beta, [1])


def _attention(a: Any, query: Tensor, key: Tensor, value: Tensor, bias: Tensor | None = None) -> Tensor:
    _require(a.causal_mask in (None, "TopLeft") and a.window_size is None, "this mask")
    heads_first = (tensor.transpose(1, 2) for tensor in (query, key, value))
    bias = None if bias is None else bias.to(query.dtype)
    scale = None if a.scale is None else float(a.scale)
    attend: Meaning = F.scaled_dot_product_attention
    return attend(*heads_first, bias, is_causal=bool(a.causal_mask), scale=scale).transpose(1, 2)  # type: ignore[no-any-return]


def _resize(a: Any, x: Tensor, size: tuple[int, ...]) -> Tensor:
    """Relax takes its modes from ONNX, so that is what runs them."""
    from onnx import helper
    from onnx.reference import ReferenceEvaluator

    _require(a.layout.startswith("NC") and a.coordinate_transformation_mode != "tf_crop_and_resize", "this resize")
    rounding = a.rounding_method or ("round" if a.coordinate_transformation_mode == "align_corners" else "floor")
    node = helper.make_node(
        "Resize",
        ["x", "", "", "size"],
        ["y"],
        mode=a.method.removesuffix("_neighbor"),
        coordinate_transformation_mode=a.coordinate_transformation_mode,
        nearest_mode="round_prefer_ceil" if rounding == "round" else rounding,
        cubic_coeff_a=a.cubic_alpha,
        exclude_outside=a.cubic_exclude,
    )
    results: Any = ReferenceEvaluator(node).run(None, {"x": x.numpy(), "size": np.array([*x.shape[:2], *size])})
    return torch.from_numpy(results[0])


def _top(a: Any, x: Tensor) -> Any:
    values, indices = x.topk(a.k, a.axis, a.largest)
    return {"values": values, "indices": indices}.get(a.ret_type, (values, indices))


def _median(a: Any, x: Tensor) -> Any:
    if a.axis:
        return tuple(x.median(int(a.axis[0]), a.keepdims))
    return x.median().reshape([1] * x.dim() if a.keepdims else [])


def _filled(shape: Any, value: Any) -> Tensor:
    return torch.as_tensor(value, dtype=torch.float64).expand(getattr(shape, "shape", shape))


_RENAMED = {"negative": "neg", "power": "pow", "equal": "eq", "mod": "fmod", "floor_mod": "remainder"}
_RENAMED |= {"left_shift": "bitwise_left_shift", "right_shift": "bitwise_right_shift", "log_add_exp": "logaddexp"}
_SAME_IN_TORCH = (
    "abs acos acosh add asin asinh atan atan2 atanh bitwise_and bitwise_not bitwise_or bitwise_xor ceil clip cos cosh "
    "erf exp floor floor_divide greater greater_equal isfinite isinf isnan less less_equal log logical_and logical_not "
    "logical_or logical_xor maximum minimum multiply not_equal round rsqrt sigmoid sign sin sinh sqrt square subtract "
    "tan tanh trunc where"
).split()
ELEMENTWISE: dict[str, Meaning] = {
    **{name: _plain(getattr(torch, name)) for name in _SAME_IN_TORCH},
    **{name: _plain(getattr(torch, theirs)) for name, theirs in _RENAMED.items()},
    **{f"nn.{name}": _plain(getattr(F, name)) for name in ("relu", "gelu", "selu", "silu")},
    "divide": _divide,
    "nn.gelu_tanh": lambda _, x: F.gelu(x, approximate="tanh"),
    "nn.leakyrelu": lambda a, x: F.leaky_relu(x, a.alpha),
    "nn.softplus": lambda a, x: F.softplus(x, a.beta, a.threshold),
}
MEANINGS: dict[str, Meaning] = {
    **ELEMENTWISE,
    **{name: _plain(getattr(torch, name)) for name in ("broadcast_to", "flatten", "matmul", "outer", "reshape")},
    **{name: _plain(getattr(torch, name)) for name in ("ones", "ones_like", "zeros", "zeros_like", "tril", "triu")},
    **{f"nn.conv{n}d": _convolution for n in (1, 2, 3)},
    **{f"nn.conv{n}d_transpose": _transposed_convolution for n in (1, 2, 3)},
    **{f"nn.max_pool{n}d": _max_pool for n in (1, 2, 3)},
    **{f"nn.avg_pool{n}d": _average_pool for n in (1, 2, 3)},
    **{f"nn.adaptive_avg_pool{n}d": _adaptive_pool for n in (1, 2, 3)},
    "arange": _plain(torch.arange),
    "argmax": lambda a, x: x.argmax(a.axis, a.keepdims),
    "argmin": lambda a, x: x.argmin(a.axis, a.keepdims),
    "argsort": lambda a, x: x.argsort(dim=a.axis, descending=a.descending, stable=True),
    "astype": lambda _, x: x,  # every result is cast to the type that it is declared with
    "bucketize": lambda a, x, bounds: torch.bucketize(x, bounds, right=a.right),
    "concat": lambda a, parts: torch.cat(parts, a.axis or 0),
    "cumprod": _scan(torch.cumprod),
    "cumsum": _scan(torch.cumsum),
    "dynamic_strided_slice": lambda a, x, *bounds: _slice(a, x, range(x.dim()), *bounds),
    "einsum": lambda a, operands: torch.einsum(a.subscripts, *operands),
    "expand_dims": lambda a, x: torch.from_numpy(np.expand_dims(x.numpy(), tuple(a.axis))),
    "eye": _plain(_eye),
    "eye_like": lambda _, x, diagonal: _eye(x.shape[0], x.shape[1], diagonal),
    "flip": lambda a, x: x.flip(int(a.axis)),
    "full": _plain(_filled),
    "full_like": _plain(_filled),
    "gather_elements": lambda a, x, indices: x.gather(a.axis, _checked(indices, x.shape[a.axis])),
    "gather_nd": _gather_nd,
    "image.grid_sample": lambda a, x, grid: F.grid_sample(
        x, grid.movedim(1, -1), a.method, a.padding_mode, a.align_corners
    ),
    "image.resize2d": _resize,
    "image.resize3d": _resize,
    "index_put": lambda a, x, indices, values: x.index_put(tuple(indices), values, a.accumulate),
    "index_tensor": lambda _, x, indices: x[tuple(indices)],
    "max": _reduction(torch.amax),
    "mean": _reduction(torch.mean),
    "median": _median,
    "meshgrid": lambda a, vectors: torch.meshgrid(*(v.flatten() for v in vectors), indexing=a.indexing or "ij"),
    "min": _reduction(torch.amin),
    "nn.attention": _attention,
    "nn.attention_bias": _attention,
    "nn.batch_norm": _batch_norm,
    "nn.group_norm": _group_norm,
    "nn.instance_norm": lambda a, x, g, b: _affine(a, _standard(x, list(a.axes), a.epsilon), g, b, [a.channel_axis]),
    "nn.layer_norm": lambda a, x, g, b: _affine(a, _standard(x, list(a.axes), a.epsilon), g, b, list(a.axes)),
    "nn.log_softmax": lambda a, x: x.log_softmax(a.axis),
    "nn.pad": _pad,
    "nn.pixel_shuffle": lambda a, x: F.pixel_shuffle(x, a.upscale_factor),
    "nn.prelu": lambda a, x, slope: x.where(x > 0, x * (slope if slope.numel() == 1 else _along(slope, x, [a.axis]))),
    "nn.rms_norm": lambda a, x, weight: x / (x.square().mean(list(a.axes), keepdim=True) + a.epsilon).sqrt() * weight,
    "nn.softmax": lambda a, x: x.softmax(a.axis),
    "one_hot": _one_hot,
    "permute_dims": lambda a, x: x.permute(list(range(x.dim()))[::-1] if a.axes is None else list(a.axes)),
    "prod": _reduction(_product),
    "repeat": lambda a, x: x.repeat_interleave(a.repeats, a.axis),
    "scatter_elements": _scatter,
    "scatter_nd": _scatter_nd,
    "shape_of": lambda _, x: tuple(x.shape),
    "shape_to_tensor": _plain(torch.tensor),
    "slice_scatter": lambda a, x, part, *bounds: x.slice_scatter(part, a.axis, *bounds),
    "sort": lambda a, x: x.sort(a.axis, a.descending).values,
    "split": _split,
    "squeeze": lambda a, x: x.squeeze(_axes(a.axis, x)),
    "stack": lambda a, parts: torch.stack(parts, a.axis or 0),
    "std": _reduction(torch.std, correction=0),
    "strided_slice": _slice,
    "sum": _reduction(torch.sum),
    "take": _take,
    "tensor_to_shape": lambda _, x: tuple(x.tolist()),
    "tile": lambda a, x: x.tile(list(a.repeats)),
    "topk": _top,
    "variance": _reduction(torch.var, correction=0),
}
