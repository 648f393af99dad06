"""Two other ways to run a PyTorch model: in float64, and with its rounding made worse on purpose.

Both work below the model, on ATen calls, so they also serve TorchScript and exported programs.
"""

import math
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

from mutfuzz.model.graph import map_leaves
from mutfuzz.model.values import tensors_in

HALVES = (torch.float16, torch.bfloat16)
JITTER_ULPS = 8.0  # in float32 and float64; a half-precision type has no room for more than one

# Commonly computed through a term near 1, so their error is absolute even where the result is tiny.
_NEAR_ONE = frozenset(
    [
        "acos",
        "acosh",
        "asinh",
        "atanh",
        "celu",
        "elu",
        "erf",
        "erfc",
        "expm1",
        "gelu",
        "log1p",
        "log_sigmoid_forward",
        "_log_softmax",
        "mish",
        "sinh",
        "softplus",
        "tanh",
    ]
)
_UNORDERED_TIES = frozenset({"topk", "sort", "median", "kthvalue", "mode"})
_SUMS = ("sum", "mean", "avg_pool", "norm", "var", "std", "prod", "softmax")
_PRODUCTS = ("conv", "mm", "dot", "mv", "attention")
_UNINITIALIZED = ("empty", "new_empty")


def _is_float(value: Any) -> bool:
    return isinstance(value, Tensor) and value.is_floating_point()


class _Mode(TorchDispatchMode):
    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # nothing is compiled under these modes, and the guard is slow


class Float64(_Mode):
    """Runs every operator in float64, and notes what would make a comparison meaningless."""

    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.undefined = False  # a NaN, an overflow or an out-of-range cast came up on the way
        self.quantized = False
        self.largest = 0.0
        self.epsilon = 0.0  # of the coarsest type that the model asks for

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}

        def widen(leaf: Any) -> Any:
            dtype = leaf.dtype if isinstance(leaf, Tensor) else leaf
            if not (isinstance(dtype, torch.dtype) and dtype.is_floating_point):
                return leaf
            self.epsilon = max(self.epsilon, torch.finfo(dtype).eps)
            return leaf.double() if isinstance(leaf, Tensor) else torch.float64

        self.quantized |= "quantize" in func.__name__
        wide_args, wide_kwargs = map_leaves((args, kwargs), widen)
        if func._schema.is_mutable and args:
            wide_args = (args[0], *wide_args[1:])
        try:
            result = func(*wide_args, **wide_kwargs)
        except (RuntimeError, NotImplementedError):  # no float64 kernel
            args, kwargs = map_leaves((args, kwargs), lambda v: v.float() if _is_float(v) else v)
            result = func(*args, **kwargs)
        asked = kwargs.get("dtype")
        if func is torch.ops.aten._to_copy.default and asked and _is_float(args[0]) and args[0].numel():
            if asked in HALVES:
                result = result.to(asked).double()
            elif not asked.is_floating_point and asked != torch.bool:
                limits = torch.iinfo(asked)
                self.undefined |= not (limits.min - 1 < float(args[0].min()) and float(args[0].max()) < limits.max)
        if func.__name__.startswith(_UNINITIALIZED):
            result.zero_()  # circular padding, for one, copies parts of it that it overwrites later
        elif not func.is_view:
            for tensor in tensors_in(result)[:1]:
                if tensor.is_floating_point() and tensor.numel():
                    top = float(tensor.max())  # -inf is how attention is masked, and is well defined
                    self.undefined |= math.isnan(top) or top == math.inf
                    self.largest = max(self.largest, float(tensor.abs().nan_to_num(0, 0, 0).max()))
        return result


class Jitter(_Mode):
    """Moves every operator's arguments and results by a few ULPs, as another valid kernel might.

    With a `direction`, results all move that way: a value on the edge of a step function is sure to
    cross it in one of the two. `epsilon` stands in for a finer type's own.
    """

    def __init__(self, seed: int, direction: int = 0, epsilon: float = 0.0) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.generator = torch.Generator().manual_seed(seed)
        self.direction, self.epsilon = direction, epsilon

    def _uniform(self, like: Tensor) -> Tensor:
        return torch.rand(like.shape, generator=self.generator, dtype=torch.float64) * 2 - 1

    def _moved(self, tensor: Tensor, extra_ulps: float = 0.0, absolute: bool = False, always: bool = False) -> Tensor:
        if not (extra_ulps or always) and bool((tensor == tensor.round()).all()):
            return tensor  # whole numbers are exact in any implementation
        epsilon = max(torch.finfo(tensor.dtype).eps, self.epsilon)
        ulps = 1.0 if epsilon >= torch.finfo(torch.float16).eps else JITTER_ULPS + extra_ulps * (not self.direction)
        change = (self.direction or self._uniform(tensor)) * ulps * epsilon
        return (tensor.double() * (1 + change) + change * absolute / 4).to(tensor.dtype)

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        name = func._schema.name.split("::")[1].removesuffix("_")
        if func.is_view:
            return func(*args, **kwargs)
        own = int(func._schema.is_mutable)
        if kwargs.get("dtype") in HALVES and args and _is_float(args[0]) and not own:
            args = (args[0].to(kwargs["dtype"]), *args[1:])  # such an operator casts first, and rounds in that type
        if not self.direction:
            always = "_norm" in name  # a kernel may scale before it subtracts the mean, and round even whole numbers
            moved = map_leaves(args[own:], lambda v: self._moved(v, always=always) if _is_float(v) else v)
            args = (*args[:own], *moved)
            if name in _UNORDERED_TIES and not kwargs.get("stable"):
                nudge = self._uniform(args[0]) * (1e-3 if args[0].dtype in HALVES else 1e-6)
                args = ((args[0] + nudge).to(args[0].dtype), *args[1:])
        result = func(*args, **kwargs)
        results = [tensor for tensor in tensors_in(result) if tensor.is_floating_point() and tensor.numel()]
        if results:
            extra = _accumulation(name, tensors_in(args), results)
            results[0].copy_(self._moved(results[0], extra, name in _NEAR_ONE))
        return result


def _accumulation(name: str, operands: list[Tensor], results: list[Tensor]) -> float:
    """The ULPs that adding up terms one by one may cost.

    Products of mixed sign err like a random walk. Sums of similar values can round the same way at
    every step, so their bound grows with the length itself.
    """
    if not operands or not operands[0].dim():
        return 0.0
    if any(part in name for part in _PRODUCTS):
        terms = operands[1][0].numel() if "conv" in name and len(operands) > 1 else max(operands[-1].shape or [1])
        return math.sqrt(terms) / 2
    if any(part in name for part in _SUMS) and "batch_norm" not in name:
        terms = operands[0].numel() // min(result.numel() for result in results)
        terms = max(operands[0].shape) if terms <= 1 else terms
        return max(math.sqrt(terms) / 2, terms / 32)
    return 0.0
