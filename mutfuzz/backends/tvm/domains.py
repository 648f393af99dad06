"""What TVM's documentation asks of the module that a pass is given. Outside that, a failure is no finding."""

from collections.abc import Callable
from typing import Any

from tvm import relax

from mutfuzz.backends.tvm.interpreter import calls_in, dtype_of

_PRODUCTS = ("relax.matmul", "relax.nn.conv", "relax.nn.attention")
# An in-place call looks pure and is not, so these merge or fold it as if it were.
_ASSUME_PURE_CALLS = ("EliminateCommonSubexpr", "FoldConstant")


def is_unsafe(name: str, mod: Any) -> bool:
    """Whether the pass of this name may break the module, though it mostly does not."""
    return name in _ASSUME_PURE_CALLS and any(operator == "relax.call_tir_inplace" for operator, _ in calls_in(mod))


def _only_float32(mod: Any) -> str | None:
    """Indices, masks and scalar arguments are part of any float32 model, but a product of integers is not."""
    for name, call in calls_in(mod):
        tensors = (value.ty for value in (call, *call.args) if isinstance(value.ty, relax.TensorType))
        for dtype in filter(None, map(dtype_of, tensors)):
            is_computed_with = dtype.is_floating_point or name.startswith(_PRODUCTS)
            if is_computed_with and (text := str(dtype).removeprefix("torch.")) != "float32":
                return f"float32 models, and this one has {text}"
    return None


def _only_inference(mod: Any) -> str | None:
    is_training = any(name == "relax.nn.batch_norm" and call.attrs.training for name, call in calls_in(mod))
    return "inference, and this model has a batch norm in training mode" if is_training else None


# The other passes that campaigns draw state no condition, or only that they leave what is outside dataflow blocks.
_DOMAINS: dict[str, Callable[[Any], str | None]] = {
    "ToMixedPrecision": _only_float32,
    "DecomposeOpsForInference": _only_inference,
    "FoldBatchnormToConv2D": _only_inference,
}


def violation(name: str, mod: Any) -> str | None:
    """Why the pass of this name is not meant for the module, if it is not."""
    reason = _DOMAINS[name](mod) if name in _DOMAINS else None
    return f"{name} is meant for {reason}" if reason else None
