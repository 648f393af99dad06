"""Values about which implementations may differ: a NaN, a cast that is out of range, and a signed overflow.

A run with other values in their place shows which elements of the outputs depend on them. The rest is judged.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

SHARES = (0.9, -0.9, 0.0)  # one run for each: of the range of an integer type, or of `_LARGE`
_LARGE = 1000.0


@dataclass
class Filler:
    share: float
    fills_nan: bool  # False for a compiler that promises to treat NaN as the reference does
    has_filled: bool = False

    def without_nan(self, x: Tensor) -> Tensor:
        """The tensor itself if there is nothing to fill."""
        if not (self.fills_nan and x.is_floating_point() and bool(x.isnan().any())):
            return x
        self.has_filled = True
        return x.masked_fill(x.isnan(), self.share * _LARGE)

    def in_range(self, result: Tensor, unbounded: Tensor) -> Tensor:
        """`unbounded` is the same result as a floating-point number. The result itself if its type holds all of it."""
        limits, wide = torch.iinfo(result.dtype), unbounded.double().trunc()
        is_outside = ~((wide >= float(limits.min)) & (wide < float(limits.max) + 1))
        if result.is_signed() and result.element_size() == 8:  # a double cannot tell the last ones from an overflow
            is_outside &= (wide.abs() != 2.0**63) | ((wide < 0) != (result < 0))
        if not bool(is_outside.any()):
            return result
        self.has_filled = True
        filling = torch.tensor(max(limits.min, int(self.share * limits.max)), dtype=result.dtype)
        return torch.where(is_outside, filling, result)


def is_integer(value: object) -> bool:
    return isinstance(value, Tensor) and not (
        value.is_floating_point() or value.is_complex() or value.dtype == torch.bool
    )
