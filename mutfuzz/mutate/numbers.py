"""Mutations of the numbers that a PyTorch model computes with: sizes, mixed types, and integers near their limits."""

from collections.abc import Callable
from typing import Any

import torch

from mutfuzz.dialects.torch.catalog import ELEMENTWISE, FAMILIES
from mutfuzz.model.graph import Node, Ref
from mutfuzz.model.text import describe
from mutfuzz.mutate.site import Site
from mutfuzz.mutate.torch_draft import TorchDraft

_INTEGERS = (torch.int8, torch.uint8, torch.int16, torch.int32, torch.int64, torch.int64)
_TYPES = (torch.bool, *_INTEGERS, torch.float16, torch.bfloat16, torch.float32, torch.float64)
_TAKE_ANY_TYPE = sorted(name for name, specs in FAMILIES.items() if any(spec.takes == "any" for spec in specs))
_BINARY = "add sub mul truediv floordiv mod pow lt ge eq".split()
_ON_TWO_TENSORS = [f"operator.{name}" for name in _BINARY] + [
    f"torch.{name}" for name in ("maximum", "minimum", "fmod", "copysign", "clamp_min", "logical_and", "atan2")
]
_ON_TWO_SIZES = [f"operator.{name}" for name in ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow")]
_ON_TWO_SIZES += ["builtins.min", "builtins.max", "builtins.round"]
_ON_ONE_SIZE = ["operator.neg", *(f"builtins.{name}" for name in ("abs", "int", "float", "round"))]
_ON_ONE_SIZE += [f"math.{name}" for name in ("floor", "ceil", "trunc", "sqrt")]
_LARGEST_SIZE = 1e6


def _apply(draft: TorchDraft, op: str, *args: Any) -> Ref:
    return Ref(draft.add(Node(op.split(".")[1], op, args)))


def size_arithmetic(site: Site[TorchDraft]) -> str:
    """Python's arithmetic on a size, whose result becomes an operand, a bound or a shift."""
    draft, rng, own = site.draft, site.rng, Ref(site.node.name)
    shape = draft.values[own.name].shape

    def size() -> Ref:
        return _apply(draft, "Tensor.size", own, rng.choice([a for a, n in enumerate(shape) if n > 1 and a != 1]))

    number = size()
    for _ in range(rng.randint(1, 4)):
        if rng.random() < 0.3:
            number = _apply(draft, rng.choice(_ON_ONE_SIZE), number)
        else:
            other = size() if rng.random() < 0.2 else rng.choice([-7, -3, -2, -1, 2, 3, 4, 10, 0.5, 2.5, -1.5])
            number = _apply(draft, rng.choice(_ON_TWO_SIZES), *rng.choice([(number, other)] * 3 + [(other, number)]))
        if not abs(draft.values[number.name]) < _LARGEST_SIZE or isinstance(draft.values[number.name], complex):
            raise ValueError("no size")
    uses: list[tuple[Any, ...]] = [(f"operator.{name}", own, number) for name in ("add", "mul", "truediv", "mod")]
    if isinstance(draft.values[number.name], int):
        uses += [("torch.roll", own, number, -1), ("torch.triu", own, number), ("Tensor.select", own, -1, number)]
        uses += [("operator.getitem", own, (..., bounds)) for bounds in (slice(number, None), slice(None, number))]
        uses += [("F.pad", own, (number, 0))]
    op, *args = rng.choice(uses)
    result = _apply(draft, op, *args).name
    if draft.values[result].shape == shape:
        draft.redirect(own.name, result)
    else:
        draft.expose(result)
    return f"compute from its sizes, for {op}"


def _some_values(shape: tuple[int, ...], dtype: torch.dtype) -> torch.Tensor:
    values = torch.randn(shape) * 4
    return values > 0 if dtype == torch.bool else (values if dtype.is_signed else values.abs()).to(dtype)


def promote(site: Site[TorchDraft]) -> str:
    """Operators on operands of two types. A tensor without axes and a Python number each count for less."""
    draft, rng = site.draft, site.rng
    shape = tuple(draft.values[site.node.name].shape[-2:])
    value = draft.input(_some_values(shape, rng.choice(_TYPES)), "typed")
    for _ in range(rng.randint(1, 3)):
        if rng.random() < 0.35:
            value = Ref(draft.bring(rng.choice([n for n in _TAKE_ANY_TYPE if n in ELEMENTWISE]), value.name)[1])
            continue
        other: Any = rng.choice([True, 3, -2, 300, 0.1, -2.5])
        if rng.random() < 0.7:
            other = draft.input(_some_values(rng.choice([shape, ()]), rng.choice(_TYPES)), "typed")
        value = _apply(draft, rng.choice(_ON_TWO_TENSORS), *rng.sample([value, other], 2))
    draft.expose(value.name)
    return f"return {', '.join(node.label for node in draft.model.nodes if node.name in draft.changed)} of mixed types"


def wide_integers(site: Site[TorchDraft]) -> str:
    """Near the ends of their type, or so large that no floating-point number tells them from their neighbours."""
    draft, rng = site.draft, site.rng
    limits = torch.iinfo(dtype := rng.choice(_INTEGERS))
    shape = tuple(min(size, 9) for size in draft.values[site.node.name].shape)
    centre = rng.choice([limits.max - 8, limits.min + 8, limits.max // 64, limits.min // 64])
    source = draft.input((torch.randint(-8, 9, shape) + centre).clamp_min(limits.min).to(dtype), "integers").name
    node, result = draft.bring(rng.choice(_TAKE_ANY_TYPE), source)
    draft.expose(result)
    return f"return {describe(node)} of integers near {centre}"


BY_NAME: dict[str, Callable[[Site[TorchDraft]], str]] = {
    f.__name__: f for f in (size_arithmetic, promote, wide_integers)
}
