"""Reductions of a model's tensors: fewer values, and more regular ones."""

import math
from functools import partial

from torch import Tensor

from mutfuzz.dialects.sizes import capped, capped_with_indices, with_sizes
from mutfuzz.model import edit
from mutfuzz.model.graph import Model
from mutfuzz.model.literals import sawtooth
from mutfuzz.triage.reduce.problem import SMALL, Problem

_FEW_VALUES = 36


def _largest(model: Model) -> int:
    return max((tensor.numel() for tensor in model.tensors()), default=0)


def all_sizes(problem: Problem) -> None:
    if len(problem.model.operators) <= SMALL and _largest(problem.model) > _FEW_VALUES:
        shrinks = (partial(shrink, most=most) for most in (3, 4, 8, 16, 64) for shrink in (capped, capped_with_indices))
        for shrink in shrinks:
            if problem.try_edit(shrink):
                return


def each_size(problem: Problem) -> None:
    """Down to a few dozen values. Fewer read no better, and axes of length 1 have defects of their own."""

    def shrink(model: Model, axis: int, length: int) -> Model:
        return with_sizes(model, lambda a, n: min(n, length) if a == axis else n)

    for axis in range(max((x.dim() for x in problem.model.inputs.values()), default=0)):
        if _largest(problem.model) <= _FEW_VALUES:
            return
        longest = max((x.shape[axis] for x in problem.model.inputs.values() if axis < x.dim()), default=1)
        for length in sorted({1, 2, 4, longest // 4, longest // 2} - {0}):
            if length < longest and problem.try_edit(partial(shrink, axis=axis, length=length)):
                break


def _regular_forms(tensor: Tensor) -> list[Tensor]:
    """Simpler values for a tensor, simplest first."""
    if not tensor.is_floating_point() or not tensor.numel():
        return [tensor] * 3
    if not tensor.isfinite().all():
        return [sawtooth(tensor, 7, 0.5, -1.25), tensor.where(~tensor.isfinite(), 1.0), tensor]
    low, high = float(tensor.min()), float(tensor.max())
    step = 2.0 ** round(math.log2(max(high - low, 1e-6) / 6))
    digits = 2 - math.floor(math.log10(max(high - low, 1e-6)))
    return [
        sawtooth(tensor, 7, 0.25, 0.5) if low > 0 else sawtooth(tensor, 7, 0.5, -1.25),
        sawtooth(tensor, 7, step, math.ceil(low / step) * step),
        tensor.double().round(decimals=digits).to(tensor.dtype),
    ]


def values(problem: Problem) -> None:
    """Small, regular numbers that fit in a script: for all tensors at once, else one at a time."""
    if problem.try_edit(partial(edit.map_tensors, change=lambda tensor: _regular_forms(tensor)[0])):
        return
    for position in range(min(len(problem.model.tensors()), 2 * SMALL)):
        old = problem.model.tensors()[position]
        for new in _regular_forms(old):
            if problem.try_edit(partial(edit.map_tensors, change=lambda t, o=old, n=new: n if t is o else t)):  # type: ignore[misc]
                break
