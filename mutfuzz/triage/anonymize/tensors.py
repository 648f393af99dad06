"""Stand-ins for a tensor.

Of the real one they keep the shape, the type, the places of NaN and the extremes of the type, and a few statistics
that are rounded to one digit or to a power of two. Each comes from a function of those alone, so that no real value
can reach it.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from mutfuzz.model.literals import to_array, to_tensor
from mutfuzz.triage.anonymize import numbers

Array = NDArray[Any]
Maker = Callable[[], Tensor]
_PERIOD = 7
_SEEDS = range(3)


def stand_ins(tensor: Tensor) -> list[Maker]:
    """The shortest to write come first. Each is made only when it is asked for."""
    if not tensor.numel():
        return [lambda: tensor]
    if tensor.dtype == torch.bool:
        forms = _flags(tensor.numel())
    elif tensor.is_floating_point():
        return _for_floats(tensor)
    else:
        array = to_array(tensor)
        forms = _integers(array.shape, int(array.min()), int(array.max()), np.iinfo(array.dtype))
    return [partial(_filled, tensor, form) for form in forms]


def _filled(like: Tensor, form: Callable[[], Array]) -> Tensor:
    return to_tensor(np.resize(form(), like.shape).astype(to_array(like).dtype))


def _flags(count: int) -> list[Callable[[], Array]]:
    patterns = ([True, False], [False, True], [True], [False])
    regular: list[Callable[[], Array]] = [partial(np.array, pattern) for pattern in patterns]

    def drawn(seed: int) -> Array:
        return np.random.default_rng(seed).integers(2, size=count)

    return [*regular, *(partial(drawn, seed) for seed in _SEEDS)]


def _integers(shape: tuple[int, ...], low: int, high: int, limits: np.iinfo[Any]) -> list[Callable[[], Array]]:
    """Most stay between 0 and the real extremes, as an index must. A divisor stays away from 0."""
    count, row = math.prod(shape), shape[-1] if shape else 1
    least = 1 if low > 0 else max(low, -(_PERIOD // 2))
    most = high if high >= 0 else -1
    first, last = int(numbers.rounded(low)), int(numbers.rounded(high))

    def counting(start: int, length: int, step: int = 1) -> Array:
        return np.array([start + step * i for i in range(length)], object)

    def drawn(seed: int) -> Array:
        return np.random.default_rng(seed).integers(first, last, count, limits.dtype, endpoint=True)

    small = min(_PERIOD, most - least + 1)
    far_end = (
        partial(counting, last, min(_PERIOD, last - least + 1), -1) if high > -low else partial(counting, first, 1)
    )
    forms: list[Callable[[], Array]] = [
        partial(counting, least, small),
        partial(counting, 1, max(1, min(_PERIOD, high))),
        partial(counting, 0, row),  # no index twice in a row
        partial(counting, 0, count),
        far_end,
        partial(counting, -1 if low < 0 else 0, 1),
        *(partial(drawn, seed) for seed in _SEEDS),
    ]
    forms += [partial(counting, limits.max, _PERIOD, -1)] if high > limits.max // 2 else []
    forms += [partial(counting, limits.min, _PERIOD)] if low < limits.min // 2 else []
    return forms


@dataclass(frozen=True)
class _Outline:
    """All that is taken from a tensor's ordinary values."""

    count: int
    low: float
    high: float
    width: float  # of the range, which `low` and `high` do not show if it is narrow
    centre: float
    spread: float
    smallest: float  # magnitude, other than 0

    @classmethod
    def of(cls, values: Array, count: int) -> "_Outline":
        mean, deviation = float(values.mean()), float(values.std())
        smallest = float(np.abs(values).min(where=values != 0, initial=math.inf))
        return cls(
            count,
            numbers.rounded(float(values.min())),
            numbers.rounded(float(values.max())),
            _power_of_two(float(np.ptp(values))),
            numbers.rounded(mean) if abs(mean) > deviation / 2 else 0.0,
            _power_of_two(deviation),
            _power_of_two(smallest) or 1.0,
        )

    def forms(self) -> list[Callable[[], Array]]:
        steps = np.arange(_PERIOD)
        return [
            lambda: steps * 0.25 + 0.5 if self.low > 0 else steps * 0.5 - 1.25,
            partial(self._normal, 0),
            lambda: self.low + steps * _power_of_two(self.width / (_PERIOD - 1)),
            lambda: self._signed(np.arange(-5, 6) / 2),  # zero, whole numbers, and ties for rounding
            lambda: np.array([self.high, self.low, self.centre]),
            lambda: self.centre + (steps - _PERIOD // 2) * self.spread / 2,
            *(partial(form, seed + 1) for seed in _SEEDS for form in (self._uniform, self._normal, self._any_size)),
        ]

    def _signed(self, values: Array) -> Array:
        """A variance stays positive, and the result of a ReLU does not turn negative."""
        if self.low >= 0:
            return np.maximum(np.abs(values), min(self.low, self.smallest))
        return -np.abs(values) if self.high <= 0 else values

    def _normal(self, seed: int) -> Array:
        draws = np.random.default_rng(seed).standard_normal(self.count).round(2)
        return self._signed(self.centre + self.spread * draws)

    def _uniform(self, seed: int) -> Array:
        shares = np.random.default_rng(seed).random(self.count).round(3)
        return self.low + shares * (self.high - self.low or self.width)

    def _any_size(self, seed: int) -> Array:
        generator, largest = np.random.default_rng(seed), max(-self.low, self.high, self.smallest)
        magnitudes = generator.choice(np.geomspace(self.smallest, largest, 32), self.count)
        return self._signed(magnitudes * generator.choice([-1, 1], self.count))


def _power_of_two(number: float) -> float:
    return 2.0 ** min(round(math.log2(number)), 1023) if 0 < number < math.inf else 0.0


def _for_floats(tensor: Tensor) -> list[Maker]:
    top = torch.finfo(tensor.dtype).max
    is_ordinary = tensor.abs() < top
    ordinary = to_array(tensor)[is_ordinary.numpy()].astype(np.float64)
    is_uniform = ordinary.size > 0 and ordinary.min() == ordinary.max()

    def made(form: Callable[[], Array]) -> Tensor:
        pattern = to_array(torch.from_numpy(form().astype(np.float64, copy=False)).clamp(-top, top).to(tensor.dtype))
        specials = tensor.nan_to_num(math.nan, math.inf, -math.inf)  # a NaN's spare bits can hold data
        return to_tensor(np.resize(pattern, tensor.shape)).where(is_ordinary, specials)

    with np.errstate(all="ignore"):
        forms = _Outline.of(ordinary if ordinary.size else np.zeros(1), tensor.numel()).forms()
    if is_uniform:  # such as an exponent, or a layer's initial weights
        forms[1:1] = [partial(np.array, [number]) for number in numbers.stand_ins(float(ordinary[0]))]
    return [partial(made, form) for form in forms]
