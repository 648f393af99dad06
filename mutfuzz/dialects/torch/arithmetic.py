"""How each ATen operator rounds."""

import math
from typing import Any

import torch

from mutfuzz.dialects.noise import Arithmetic, Rounding
from mutfuzz.model.values import tensors_in

TIES = frozenset({"topk", "sort", "median", "kthvalue", "mode", "nms"})  # equal values come out in any order
HALVES = (torch.float16, torch.bfloat16)
# On integers, these can leave the range of their type.
OVERFLOWS = frozenset(
    "abs add addcmul addmm bmm cumprod cumsum div dot floor_divide index_add mm mul mv neg pow prod rsub scatter_add "
    "sub sum".split()
)

_BY_NAME = {
    Rounding.NONE: "abs amax amin argmax argmin cat ceil clamp clone constant_pad_nd copy embedding eq fill flip floor "
    "full full_like gather ge gt hardtanh index index_select le local_scalar_dense lt masked_fill max maximum min "
    "minimum ne neg nonzero ones ones_like relu repeat scalar_tensor sign sort stack to_copy tril triu trunc "
    "unsafe_view where zero zeros zeros_like max_pool2d_with_indices",
    Rounding.ONCE: "add div mul rsub sub",
    Rounding.SUM: "addcmul addcdiv floor_divide fmod index_add index_put lerp remainder scatter_add scatter_reduce",
    Rounding.NEAR_ONE: "acos acosh asinh atanh celu elu erf erfc expm1 gelu hardsigmoid hardswish log1p "
    "log_sigmoid_forward log_softmax logaddexp logcumsumexp logsumexp mish sinh softplus tanh",
    Rounding.APPROXIMATED: "cos glu log log10 log2 sigmoid silu sin tan",
    Rounding.SAMPLES: "affine_grid_generator hamming_window hann_window linspace roi_align",
}
_ROUNDING = {name: rounding for rounding, names in _BY_NAME.items() for name in names.split()}
_RECURRENT = ("rnn", "lstm", "gru")
_PRODUCTS = ("conv", "mm", "dot", "mv", "attention", "linear", *_RECURRENT)
_AVERAGES = ("mean", "avg_pool", "norm", "var", "std", "softmax", "loss")
_CENTRED = ("var", "std", "batch_norm", "group_norm", "instance_norm", "layer_norm")


def arithmetic(name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Arithmetic:
    operands = [tensor for tensor in tensors_in(args) if tensor.dim()]
    if name.startswith(("upsample", "grid_sampler")) and "nearest" not in name:
        return Arithmetic(Rounding.SAMPLES)
    if (name == "to_copy" and kwargs.get("dtype") in HALVES) or (name == "copy" and args[0].dtype in HALVES):
        return Arithmetic(Rounding.ONCE)  # a fused kernel may skip the rounding
    if "fake_quantize" in name:
        return Arithmetic(Rounding.ALWAYS, step=float(torch.as_tensor(args[1]).max()))
    if "quantize" in name or "decimals" in kwargs:
        return Arithmetic(Rounding.ALWAYS)
    if kwargs.get("alpha", 1) != 1 or kwargs.get("rounding_mode") or (name == "rsub" and args[2:] not in ((), (1,))):
        return Arithmetic(Rounding.SUM)
    if name == "arange" and any(isinstance(bound, float) and not (bound * 4).is_integer() for bound in args):
        return Arithmetic(Rounding.SAMPLES)
    if name in _ROUNDING or not operands:
        return Arithmetic(_ROUNDING.get(name, Rounding.SOME))
    if any(part in name for part in _AVERAGES):
        terms, centres = _summed(name, operands[0], args), any(part in name for part in _CENTRED)
        return Arithmetic(Rounding.ALWAYS, terms, is_one_signed="batch_norm" not in name, centres=centres)
    if any(part in name for part in _PRODUCTS):
        terms = operands[1][0].numel() if "conv" in name and len(operands) > 1 else max(operands[-1].shape)
        if any(part in name for part in _RECURRENT):
            return Arithmetic(Rounding.NEAR_ONE, max(terms, 1))
        is_plain = not any(part in name for part in _PRODUCTS[4:])
        return Arithmetic(Rounding.SUM if is_plain else Rounding.ALWAYS, max(terms, 1))
    if "sum" in name or "prod" in name:
        return Arithmetic(Rounding.SUM, _summed(name, operands[0], args), is_one_signed=True)
    return Arithmetic(Rounding.SOME)


def _summed(name: str, x: Any, args: tuple[Any, ...]) -> int:
    """How many elements go into one sum, or a bound on that."""
    axes = next((arg for arg in args[1:] if isinstance(arg, list) or type(arg) is int), None)
    if "batch_norm" in name:  # with stored statistics it sums nothing
        return max(1, x.numel() // max(1, x.shape[1])) if any(arg is True for arg in args) else 1
    if "adaptive" in name or "group_norm" in name:
        return max(1, x[0, 0].numel() if x.dim() > 2 and x.numel() else x.numel())
    if "pool" in name or "layer_norm" in name:  # the list holds sizes
        return max(1, math.prod(axes) if isinstance(axes, list) else 1)
    axes = [axes] if isinstance(axes, int) else axes
    if not axes or "loss" in name or not all(type(axis) is int and -x.dim() <= axis < x.dim() for axis in axes):
        return max(1, x.numel())
    return max(1, math.prod(x.shape[axis] for axis in axes))
