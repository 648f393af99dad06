"""How far two tensors are apart, in one pass over the data."""

import math
from typing import Any

import numba
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

TOP = 5
Matrix = NDArray[np.float64]


@numba.njit(cache=True, inline="always")  # type: ignore[untyped-decorator]
def _rank(best: Matrix, where: NDArray[np.int64], value: float, column: int) -> None:
    """Insert into a row's leaders so far. The first of equal values wins, and NaN never does."""
    place = TOP
    while place > 0 and not math.isnan(value) and (where[place - 1] < 0 or value > best[place - 1]):
        place -= 1
        if place + 1 < TOP:
            best[place + 1], where[place + 1] = best[place], where[place]
    if place < TOP:
        best[place], where[place] = value, column


@numba.njit(cache=True)  # type: ignore[untyped-decorator]
def _measure(expected: Matrix, actual: Matrix, tolerance: Matrix, epsilon: float, tiny: float) -> Any:
    largest = relative = ulps = squares = dot = norm_e = norm_a = 0.0
    compared = mismatches = nans = infs = top1 = top5 = 0
    first = -1
    best, where = np.empty((2, TOP)), np.empty((2, TOP), np.int64)
    rows, columns = expected.shape
    for row in range(rows):
        where[:] = -1
        for column in range(columns):
            e, a = expected[row, column], actual[row, column]
            _rank(best[0], where[0], e, column)
            _rank(best[1], where[1], a, column)
            if math.isnan(e) != math.isnan(a):
                nans += 1
            elif (math.isinf(e) or math.isinf(a)) and e != a:
                infs += 1
            if not math.isfinite(e):
                continue
            error = abs(a - e)
            if not error <= tolerance[row, column]:
                mismatches += 1
                if first < 0:
                    first = row * columns + column
            if math.isfinite(a):
                compared += 1
                largest = max(largest, error)
                if e != 0:
                    relative = max(relative, error / abs(e))
                spacing = math.ldexp(epsilon, math.frexp(max(abs(e), tiny))[1] - 1) if epsilon else 1.0
                ulps = max(ulps, error / spacing)
                squares += error * error
                dot += e * a
                norm_e += e * e
                norm_a += a * a
        top1 += where[0, 0] == where[1, 0]
        shared = 0
        for i in range(TOP):
            shared += (where[1] == where[0, i]).any()
        top5 += shared == TOP
    norms = math.sqrt(norm_e) * math.sqrt(norm_a)
    cosine = max(0.0, 1 - dot / norms) if norms else 1.0 * (norm_e != norm_a)
    return (
        largest,
        relative,
        ulps,
        math.sqrt(squares / max(compared, 1)),
        cosine,
        mismatches,
        first,
        nans,
        infs,
        top1,
        top5,
    )


def measure(expected: Tensor, actual: Tensor, tolerance: Tensor | float, dtype: torch.dtype) -> dict[str, Any]:
    """Compare tensors of one shape. ULPs are those of `dtype`; the top classes lie along the last axis.

    Errors cover the elements that are finite on both sides. A mismatch is a finite expected value that
    `actual` misses by more than its `tolerance`.
    """
    columns = expected.shape[-1] if expected.dim() else 1
    rows = expected.numel() // columns if columns else 0
    limits = torch.as_tensor(tolerance, dtype=torch.float64).expand(expected.shape)
    matrices = [t.detach().double().reshape(rows, columns).contiguous().numpy() for t in (expected, actual, limits)]
    info = torch.finfo(dtype) if dtype.is_floating_point else None
    spacing = (info.eps, info.tiny) if info else (0.0, 0.0)
    *errors, mismatches, first, nans, infs, top1, top5 = _measure(*matrices, *spacing)
    names = ("max_abs", "max_rel", "max_ulp", "rmse", "cosine_distance")
    largest = float(np.finfo(np.float64).max)  # JSON has no infinity
    return {
        **{name: min(float(value), largest) for name, value in zip(names, errors, strict=True)},
        "elements": expected.numel(),
        "mismatches": int(mismatches),
        "first_mismatch": [int(i) for i in np.unravel_index(first, expected.shape)] if first >= 0 else None,
        "nan_disagreements": int(nans),
        "inf_disagreements": int(infs),
        "top1_agreement": top1 / rows if rows else 1.0,
        "top5_agreement": top5 / rows if rows else 1.0,
    }
