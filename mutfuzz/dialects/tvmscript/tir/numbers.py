"""The arithmetic of an interpreted kernel. It computes with Python's numbers, and rounds each result to its type."""

import ctypes
import math
import random
from collections.abc import Callable
from typing import Any

import ml_dtypes
import numpy as np

from mutfuzz.dialects.noise import JITTER_ULPS, Noise
from mutfuzz.dialects.undefined import Filler

Rounder = Callable[[float], float]

_ROUNDERS: dict[str, Rounder] = {
    "float16": lambda x: float(np.float16(x)),
    "bfloat16": lambda x: float(ml_dtypes.bfloat16(x)),
    "float32": lambda x: ctypes.c_float(x).value,
    "float64": float,
}
_EPSILONS = {"float16": 2.0**-10, "bfloat16": 2.0**-7, "float32": 2.0**-23, "float64": 2.0**-23}
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{f"a{name}": getattr(np, f"arc{name}") for name in "cos cosh sin sinh tan tan2 tanh".split()},
    **dict.fromkeys(("round", "nearbyint"), np.rint),
    "fma": lambda a, b, c: a * b + c,
    "erf": math.erf,
    "pow": np.power,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
}
_EXACT = frozenset("ceil copysign fabs floor fmod isfinite isinf isnan nearbyint round trunc".split())
_RELATIVE = frozenset(
    "exp exp2 fma hypot pow rsqrt sqrt".split()
)  # the others may err by a share of 1 near their zeros
_ARITHMETIC_ULPS = 2.0
_LARGE = 1000.0


class Numbers:
    """As the kernel says: each result is rounded once, and integers wrap around."""

    def rounder(self, dtype: str) -> Rounder:
        return _ROUNDERS[dtype]

    def function(self, name: str, dtype: str) -> Callable[..., Any]:
        compute = _FUNCTIONS.get(name) or getattr(np, name)
        finish = self.rounder(dtype) if dtype in _ROUNDERS else int
        return lambda *operands: finish(float(compute(*map(np.float64, operands))))

    def integer(self, dtype: str, *, may_wrap: bool) -> Callable[[Any], int]:
        """Brings a result into its type. Unless it `may_wrap`, one that does not fit has no defined value."""
        limits = np.iinfo(dtype)
        low, high = int(limits.min), int(limits.max)

        def fitted(number: Any) -> int:
            whole = int(number) if math.isfinite(number) else high + 1
            if low <= whole <= high:
                return whole
            wrapped = (whole - low) % (high - low + 1) + low
            return wrapped if may_wrap else self.undefined(wrapped, high)

        return fitted

    def undefined(self, usual: int, largest: int) -> int:
        return usual


class Wide(Numbers):
    """Nothing is rounded to less than float64. It notes what that has spared."""

    def __init__(self) -> None:
        self.largest = self.epsilon = 0.0

    def rounder(self, dtype: str) -> Rounder:
        self.epsilon = max(self.epsilon, _EPSILONS[dtype])

        def noted(x: float) -> float:
            if self.largest < abs(x) < math.inf:
                self.largest = abs(x)
            return float(x)

        return noted


class Jittered(Numbers):
    """A result that is not exact is off by some ULPs, as it may be if the terms come in another order."""

    def __init__(self, noise: Noise) -> None:
        self.noise, self._random = noise, random.Random(noise.generator.initial_seed())

    def _change(self, dtype: str, ulps: float) -> float:
        unit = max(_EPSILONS[dtype], self.noise.epsilon)
        share = self.noise.direction or self._random.uniform(-1, 1)
        return share * unit * (1 if unit >= _EPSILONS["float16"] else ulps)

    def rounder(self, dtype: str) -> Rounder:
        plain, as_stored = _ROUNDERS[dtype], _ROUNDERS["float32" if dtype == "float64" else dtype]

        def jittered(x: float) -> float:
            is_exact = as_stored(x) == x and not (self.noise.epsilon and x % 1)
            if is_exact or not math.isfinite(x):
                return plain(x)
            return plain(x + abs(x) * self._change(dtype, _ARITHMETIC_ULPS))

        return jittered

    def function(self, name: str, dtype: str) -> Callable[..., Any]:
        compute = super().function(name, dtype)
        if name in _EXACT or dtype not in _ROUNDERS:
            return compute

        def approximated(*operands: float) -> float:
            y = compute(*operands)
            scale = abs(y) * max(1.0, abs(operands[0]) / 4) + (0.0 if name in _RELATIVE else 0.5)
            return _ROUNDERS[dtype](y + scale * self._change(dtype, JITTER_ULPS) if math.isfinite(scale) else y)

        return approximated


class Filled(Numbers):
    """With other values wherever implementations may differ."""

    def __init__(self, filler: Filler) -> None:
        self.filler = filler

    def rounder(self, dtype: str) -> Rounder:
        plain = _ROUNDERS[dtype]

        def without_nan(x: float) -> float:
            if not (math.isnan(x) and self.filler.fills_nan):
                return plain(x)
            self.filler.has_filled = True
            return self.filler.share * _LARGE

        return without_nan

    def undefined(self, usual: int, largest: int) -> int:
        self.filler.has_filled = True
        return int(abs(self.filler.share) * largest)


def divide(a: float, b: float) -> float:
    return a / b if b else float(np.float64(a) / b)


def floor_divide(a: float, b: float) -> float:
    return float(np.floor(divide(a, b)))


def truncating_divide(a: int, b: int) -> int:
    return a // b if (a < 0) == (b < 0) else -(-a // b)


def truncating_remainder(a: int, b: int) -> int:
    return a - b * truncating_divide(a, b)


def reinterpret(value: Any, source: str, dtype: str) -> Any:
    return np.array(value, source).view(dtype).item()
