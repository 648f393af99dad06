"""Tensors as Python expressions that give back exactly the same values."""

import base64
import math
import zlib
from collections.abc import Iterable

import ml_dtypes
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from mutfuzz.model.graph import leaves

Array = NDArray[np.generic]

_SPELLED_OUT = 256  # the most values that are written as numbers
_LONGEST_PERIOD = 16


def dtype_name(tensor: Tensor) -> str:
    return str(tensor.dtype).removeprefix("torch.")


def to_array(tensor: Tensor) -> Array:
    tensor = tensor.detach().contiguous()
    if tensor.dtype == torch.bfloat16:
        return tensor.view(torch.int16).numpy().view(ml_dtypes.bfloat16)  # type: ignore[no-any-return]
    return tensor.numpy()


def is_packed(dtype: np.dtype[np.generic]) -> bool:
    """Types of eight bits and fewer, such as int4 and float8, that PyTorch cannot compute with."""
    return dtype.type.__module__ == "ml_dtypes" and dtype.name != "bfloat16"


def to_tensor(array: Array) -> Tensor:
    """A packed type is widened."""
    if array.dtype.name == "bfloat16":
        return torch.from_numpy(np.array(array).view(np.int16)).view(torch.bfloat16)
    if is_packed(array.dtype):
        array = array.astype(np.int8 if "int" in array.dtype.name else np.float32)
    return torch.from_numpy(np.array(array, array.dtype.name, order="C").view(array.dtype.name))  # not `ulonglong`


def conversion_source(array: str, values: Iterable[object]) -> str:
    """Source that makes a tensor of `array`, one of `values` as ONNX Runtime gives it: its uint64 is `ulonglong`."""
    if any(isinstance(leaf, Tensor) and leaf.dtype == torch.uint64 for leaf in leaves(list(values))):
        return f"torch.tensor({array}.view({array}.dtype.name))"
    return f"torch.tensor({array})"


def sawtooth(like: Tensor, period: int, step: float, start: float) -> Tensor:
    """Regular values that one short expression gives; `tensor_source` recognizes them."""
    return (torch.arange(like.numel()) % period * step + start).reshape(like.shape).to(like.dtype)


def tensor_source(tensor: Tensor) -> str:
    shape, flat = tuple(tensor.shape), tensor.detach().flatten()
    dtype = "" if tensor.dtype == torch.float32 else f", dtype={tensor.dtype}"
    reshape = "" if len(shape) == 1 else f".reshape({', '.join(map(str, shape)) or '()'})"
    if flat.numel() == 0:
        return f"torch.empty({shape}{dtype})"
    finite = bool(flat.double().isfinite().all())
    if finite and flat.numel() > 1 and bool((flat == flat[0]).all()):
        return f"torch.full({shape}, {_numbers(flat[:1])[0]}{dtype})"
    if formula := _sawtooth_source(tensor, "torch"):
        return f"{formula}{reshape}{f'.to({tensor.dtype})' if dtype else ''}"
    if flat.numel() <= _SPELLED_OUT:
        numbers = ", ".join(_numbers(flat))
        return f"torch.tensor([{numbers}]{dtype}){reshape}" if shape else f"torch.tensor({numbers}{dtype})"
    return f"torch.frombuffer({_packed(tensor)}, dtype={tensor.dtype}){reshape}"


def array_source(tensor: Tensor) -> str:
    """The same as a NumPy array."""
    shape, flat = tuple(tensor.shape), tensor.detach().flatten()
    dtype = "bool" if tensor.dtype == torch.bool else f"np.{dtype_name(tensor)}"
    reshape = f".reshape({', '.join(map(str, shape))})" if len(shape) > 1 else ""
    if flat.numel() == 0:
        return f"np.empty({shape}, {dtype})"
    if flat.numel() > 4 and bool((flat == flat[0]).all()):
        return f"np.full({shape}, {_numbers(flat[:1])[0]}, {dtype})"
    if (formula := _sawtooth_source(tensor, "np")) and _is_exact_in_any_type(flat[:_LONGEST_PERIOD]):
        return f"{formula}{reshape}.astype({dtype})"
    if flat.numel() <= _SPELLED_OUT:
        numbers = ", ".join(_numbers(flat))
        return f"np.array([{numbers}], {dtype}){reshape}" if shape else f"np.array({numbers}, {dtype})"
    return f"np.frombuffer({_packed(tensor)}, {dtype}){reshape}"


def _is_exact_in_any_type(values: Tensor) -> bool:
    return bool((values.double() * 2**10 % 1 == 0).all() and values.double().abs().max() < 2**10)


def _sawtooth_source(tensor: Tensor, library: str) -> str | None:
    flat = tensor.detach().flatten()
    head = flat[: 2 * _LONGEST_PERIOD]  # it rules out most formulas, however large the tensor is
    if flat.numel() <= 8 or not head.double().isfinite().all():
        return None
    start, step = float(flat[0]), float(flat[1]) - float(flat[0])
    for period in range(2, _LONGEST_PERIOD + 1):
        if all(torch.equal(sawtooth(part, period, step, start), part) for part in (head, flat)):
            offset = f" {'-' if start < 0 else '+'} {abs(start)}" if start else ""
            return f"({library}.arange({flat.numel()}) % {period} * {step}{offset})"
    return None


def _packed(tensor: Tensor) -> str:
    text = base64.b64encode(zlib.compress(to_array(tensor).tobytes())).decode()
    return f"bytearray(zlib.decompress(base64.b64decode({text!r})))"


def _numbers(flat: Tensor) -> list[str]:
    """For each value, the shortest text that reads back as it."""
    values = flat.tolist()
    if not flat.is_floating_point():
        return list(map(repr, values))
    texts = {i: f"float('{value}')" for i, value in enumerate(values) if not math.isfinite(value)}
    for digits in range(1, 18):
        if left := [i for i in range(len(values)) if i not in texts]:
            short = [float(f"{values[i]:.{digits}g}") for i in left]
            read = torch.tensor(short, dtype=flat.dtype).tolist()
            texts |= {i: repr(number) for i, number, back in zip(left, short, read, strict=True) if back == values[i]}
    return [texts[i] for i in range(len(values))]


def random_source(tensor: Tensor) -> str:
    """For a tensor whose values do not matter. Integers keep theirs, since they may be indices."""
    if not tensor.is_floating_point() or not tensor.numel():
        return tensor_source(tensor)
    dtype = "" if tensor.dtype == torch.float32 else f", dtype={tensor.dtype}"
    return f"torch.rand({', '.join(map(str, tensor.shape)) or '()'}{dtype})"
