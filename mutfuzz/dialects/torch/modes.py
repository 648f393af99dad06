"""Other ways to run a PyTorch model: in float64, with worse rounding, and with other values for undefined ones.

All work below the model, on ATen calls, so they also serve TorchScript and exported programs.
"""

from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

from mutfuzz.dialects.noise import Noise, is_float
from mutfuzz.dialects.torch.arithmetic import HALVES, OVERFLOWS, TIES, arithmetic
from mutfuzz.dialects.undefined import Filler, is_integer
from mutfuzz.model.graph import map_leaves
from mutfuzz.model.values import snapshot, tensors_in
from mutfuzz.support.log import dropping

_UNINITIALIZED = ("empty", "new_empty")


class _Mode(TorchDispatchMode):
    supports_higher_order_operators = True

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # nothing is compiled under these modes, and the guard is slow

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is torch.ops.higher_order.cond:
            condition, if_true, if_false, operands = args
            branch = if_true if condition else if_false
            with self:
                return branch(*operands)
        if isinstance(func, torch._ops.HigherOrderOperator):
            return func(*args, **(kwargs or {}))
        return self._run(func, args, kwargs or {})

    def _run(self, func: Any, args: Any, kwargs: Any) -> Any:
        raise NotImplementedError


class Float64(_Mode):
    """Runs every operator in float64, and notes what came up on the way."""

    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.quantized = False
        self.has_ties = False
        self.largest = 0.0
        self.epsilon = 0.0  # of the coarsest type that the model asks for

    def _run(self, func: Any, args: Any, kwargs: Any) -> Any:
        def widen(leaf: Any) -> Any:
            dtype = leaf.dtype if isinstance(leaf, Tensor) else leaf
            if not (isinstance(dtype, torch.dtype) and dtype.is_floating_point):
                return leaf
            self.epsilon = max(self.epsilon, torch.finfo(dtype).eps)
            return leaf.double() if isinstance(leaf, Tensor) else torch.float64

        if func is torch.ops.aten.view.dtype:
            raise NotImplementedError("the bits of a float64 are others")
        self.quantized |= "quantize" in func.__name__
        self.has_ties |= _name(func) in TIES and not kwargs.get("stable")
        wide_args, wide_kwargs = map_leaves((args, kwargs), widen)
        if func._schema.is_mutable and args:
            wide_args = (args[0], *wide_args[1:])
        try:
            result = func(*wide_args, **wide_kwargs)
        except (RuntimeError, NotImplementedError):  # no float64 kernel
            args, kwargs = map_leaves((args, kwargs), lambda v: v.float() if is_float(v) else v)
            result = func(*args, **kwargs)
        asked = kwargs.get("dtype")
        if func is torch.ops.aten._to_copy.default and asked in HALVES and is_float(args[0]):
            result = result.to(asked).double()
        if func.__name__.startswith(_UNINITIALIZED):
            result.zero_()  # circular padding, for one, copies parts of it that it overwrites later
        elif not func.is_view:
            for tensor in tensors_in(result)[:1]:
                if tensor.is_floating_point() and tensor.numel():
                    self.largest = max(self.largest, float(tensor.abs().nan_to_num(0, 0, 0).max()))
        return result


class Jitter(_Mode):
    """Rounds every operator's result, and orders equal values, as another valid kernel might."""

    def __init__(self, noise: Noise) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.noise = noise

    def _run(self, func: Any, args: Any, kwargs: Any) -> Any:
        name = _name(func)
        if func.is_view or name.startswith(_UNINITIALIZED):
            return func(*args, **kwargs)
        if name in TIES and not kwargs.get("stable"):
            return self._in_another_order(func, args, kwargs)
        casts_first = kwargs.get("dtype") in HALVES and name != "to_copy" and not func._schema.is_mutable
        if casts_first and args and is_float(args[0]):
            args = (args[0].to(kwargs["dtype"]), *args[1:])  # and so it rounds in that type

        def run(arguments: Any) -> Any:
            positional, named = snapshot(arguments) if func._schema.is_mutable else arguments
            return func(*positional, **named)

        def run_wide(arguments: Any) -> Any:
            with dropping(f"{name} has no float64 kernel", RuntimeError):
                return run(map_leaves(arguments, _wide_dtype))
            return run((args, kwargs))

        noisy = self.noise.apply(arithmetic(name, args, kwargs), run, run_wide, (args, kwargs))
        result = func(*args, **kwargs)
        for plain, other in zip(tensors_in(result), noisy or (), strict=False):
            if plain.shape == other.shape:
                plain.copy_(other)
        return result

    def _in_another_order(self, func: Any, args: Any, kwargs: Any) -> Any:
        if _name(func) == "nms":
            order = self.noise.order(len(args[1]))
            return order[func(args[0][order], args[1][order], *args[2:], **kwargs)]
        named = dict(zip((argument.name for argument in func._schema.arguments), args, strict=False)) | kwargs
        x, axis = args[0], named.get("dim", -1)
        if len(func._schema.returns) < 2 or not x.dim():  # it gives no indices
            return func(*args, **kwargs)
        order = self.noise.order(x.shape[axis])
        values, indices = func(x.index_select(axis, order), *args[1:], **kwargs)
        return values, order[indices]


class Filled(_Mode):
    """Gives operators other values in the place of those that are undefined."""

    def __init__(self, filler: Filler) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.filler = filler

    def _run(self, func: Any, args: Any, kwargs: Any) -> Any:
        if func.is_view or _name(func).startswith(_UNINITIALIZED):
            return func(*args, **kwargs)
        filled = map_leaves(args, lambda leaf: self.filler.without_nan(leaf) if is_float(leaf) else leaf)
        if func._schema.is_mutable and is_float(args[0]) and filled[0] is not args[0]:
            filled = (args[0].copy_(filled[0]), *filled[1:])
        unbounded = _unbounded(func, args, kwargs)
        result = func(*filled, **kwargs)
        if unbounded is not None and is_integer(result):
            in_range = self.filler.in_range(result, unbounded)
            return result if in_range is result else result.copy_(in_range)
        return result


def _unbounded(func: Any, args: Any, kwargs: Any) -> Tensor | None:
    """What a cast from floats or an operator on signed integers would give if no type had limits."""
    name, operands = _name(func), tensors_in(args)
    if name in ("to_copy", "copy"):
        return operands[-1] if operands and is_float(operands[-1]) else None
    if name not in OVERFLOWS or not all(is_integer(x) and x.is_signed() for x in operands):
        return None
    with dropping(f"{name} does not take floats there", RuntimeError, IndexError):
        named = {key: value for key, value in kwargs.items() if key != "dtype"}
        is_data = [not (name in ("index_add", "scatter_add") and i == 2) for i in range(len(args))]
        wide = [x.double() if is_integer(x) and data else x for x, data in zip(args, is_data, strict=True)]
        result: Tensor = func(*wide, **named)
        return result
    return None


def _name(func: Any) -> str:
    return str(func._schema.name.split("::")[1].strip("_"))


def _wide_dtype(leaf: Any) -> Any:
    return torch.float64 if isinstance(leaf, torch.dtype) and leaf.is_floating_point else leaf
