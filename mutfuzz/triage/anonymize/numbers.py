"""Stand-ins for the numbers among an operator's arguments."""

import math
from collections.abc import Collection
from fractions import Fraction

_SMALL = 256  # axes, kernel sizes, zero points
_DENOMINATORS = 16
_FLOAT32_ERROR = 2e-7
# Compilers recognize activations by these.
_CONSTANTS = (math.pi, math.e, math.log(2), math.sqrt(2 / math.pi), 0.044715, 1.702)


def rounded(number: float, digits: int = 1) -> float:
    """To so many significant digits. An integer goes toward 0, so that an index stays in range."""
    if isinstance(number, int):
        unit: int = 10 ** max(0, len(str(abs(number))) - digits)
        return abs(number) // unit * unit * (-1 if number < 0 else 1)
    text = f"{number:.{digits - 1}e}"
    return float(text)


def is_plain(number: float, sizes: Collection[int] = ()) -> bool:
    """Whether anyone might have written it: it is small, round, a limit, a known constant or one of `sizes`."""
    size = abs(number)
    if isinstance(size, int):
        is_a_limit = size.bit_count() == 1 or (size + 1).bit_count() == 1
        return size <= _SMALL or size in sizes or is_a_limit or size == rounded(size, 2)
    if not math.isfinite(size) or (size.is_integer() and is_plain(int(size), sizes)):
        return True
    usual = [rounded(size, 2), 2.0 ** min(round(math.log2(size)), 1023), *_CONSTANTS]
    if 1 / _SMALL <= size <= _SMALL:
        usual.append(float(Fraction(size).limit_denominator(_DENOMINATORS)))
    if 1 / _DENOMINATORS <= size <= _DENOMINATORS:
        usual += [math.sqrt(round(size**2)), 1 / math.sqrt(max(1, round(size**-2)))]
    return any(math.isclose(size, other, rel_tol=_FLOAT32_ERROR) for other in usual)


def stand_ins(number: float, sizes: Collection[int] = ()) -> list[float]:
    """The least telling first. A plain number stands for itself."""
    if is_plain(number, sizes):
        return [number]
    small = type(number)(math.copysign(3 if isinstance(number, int) else 0.5, number))
    return list(dict.fromkeys([rounded(number), small, rounded(number, 2)]))
