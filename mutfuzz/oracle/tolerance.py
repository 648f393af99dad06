"""How far each element of one output may be from the exact result: by its own magnitude and its own noise."""

import torch
from torch import Tensor

from mutfuzz.oracle.reference import Reference

NOISE_FACTOR = 4.0  # the tolerance, in units of what the jittered runs deviate
_FLOOR_ULPS, _HALF_FLOOR_ULPS = 32.0, 16.0  # the least tolerance, in ULPs of the element itself
_LOW_BITS = (1 << 32) - 1
_HALF, _FLOAT32 = torch.finfo(torch.float16), torch.finfo(torch.float32)


def difference(first: Tensor, second: Tensor) -> Tensor:
    """In float64. Wide integers are taken in halves, since a double would lose their low bits."""
    if first.dtype != second.dtype or first.dtype not in (torch.int64, torch.uint64):
        return first.double() - second.double()

    def halves(x: Tensor) -> tuple[Tensor, Tensor]:
        bits = x.view(torch.int64)
        high = bits >> 32
        return high if x.is_signed() else high & _LOW_BITS, bits & _LOW_BITS

    (first_high, first_low), (second_high, second_low) = halves(first), halves(second)
    return (first_high - second_high).double() * 2**32 + (first_low - second_low).double()


def _floor(magnitude: Tensor, unit: float) -> Tensor:
    smallest = _HALF.tiny if unit == _HALF.eps else _FLOAT32.tiny / _FLOAT32.eps  # denormals may be flushed
    return (_HALF_FLOOR_ULPS if unit >= _HALF.eps else _FLOOR_ULPS) * unit * magnitude.clamp_min(smallest)


def rms(tensor: Tensor) -> float:
    top = float(tensor.abs().max()) if tensor.numel() else 0.0
    return top * float((tensor / top).square().mean().sqrt()) if top else 0.0


class Tolerance:
    """It starts at the floor, and widens with each run that `refine` takes in."""

    def __init__(self, reference: Reference, index: int, epsilon: float) -> None:
        native = reference.outputs[index]
        self._exact = reference.exact.outputs[index]
        self.exact = self._exact.double()
        self.judged = self.exact.isfinite() & native.double().isfinite()  # the elements that have a right value
        self._own_floor = self.coarsest_floor = torch.zeros_like(self.exact)
        if native.is_floating_point():
            # Scalars and constants are float32 in exported graphs, so float64 is held to no more than that.
            unit = max(torch.finfo(native.dtype).eps, _FLOAT32.eps, epsilon)
            magnitude = self.exact.abs().where(self.judged, 0)
            self._own_floor = _floor(magnitude, unit)
            self.coarsest_floor = _floor(magnitude, max(unit, reference.exact.epsilon))
        self.noise = torch.zeros_like(self.exact)  # each element's largest deviation
        self._second = torch.zeros_like(self.exact)  # and its next largest
        self.rms_noise = 0.0
        self.runs = 0
        self._pending = (run[index] for run in reference.jittered(epsilon) if len(run) == len(reference.outputs))
        self._take(native)

    def error_of(self, result: Tensor) -> Tensor:
        return difference(result, self._exact)

    @property
    def floor(self) -> Tensor:
        """That of a coarser type within the model holds only for the elements whose noise shows that they met it."""
        return torch.maximum(self._own_floor, torch.minimum(self.coarsest_floor, _HALF_FLOOR_ULPS * self.noise))

    def _take(self, result: Tensor) -> None:
        deviation = self.error_of(result).abs()
        self.judged &= deviation.isfinite()
        deviation = deviation.where(self.judged, 0)
        self._second = torch.maximum(self._second, torch.minimum(self.noise, deviation))
        self.noise = torch.maximum(self.noise, deviation)
        self.rms_noise = max(self.rms_noise, rms(deviation[self.judged]))

    def refine(self) -> bool:
        """Take in one more jittered run. False if there is none left."""
        result = next((result for result in self._pending if result.shape == self.exact.shape), None)
        if result is not None:
            self._take(result)
            self.runs += 1
        return result is not None

    @property
    def limits(self) -> Tensor:
        return torch.maximum(self.floor, NOISE_FACTOR * self.noise)

    @property
    def rms_limit(self) -> float:
        return max(rms(self.floor[self.judged]), NOISE_FACTOR * self.rms_noise)

    def for_rare_flips(self, errors: Tensor) -> Tensor:
        """The limits, with room for as many surprises as the jittered runs themselves had.

        Behind a step function an element is nearly always right, and now and then off by a whole step. Those that
        only one run moved tell how often another run moves an element that none of these did, and how far.
        """
        limits = self.limits
        surprises = self.noise[self.judged & (self.noise > torch.maximum(self.floor, NOISE_FACTOR * self._second))]
        if not len(surprises):
            return limits
        largest = NOISE_FACTOR * float(surprises.max())
        beyond = (errors > limits) & (errors <= largest)
        is_rare = int(beyond.sum()) <= 2 + NOISE_FACTOR * len(surprises) / self.runs
        return limits.where(~beyond, largest) if is_rare else limits
