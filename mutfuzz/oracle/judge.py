"""The comparison: is this output further from the reference than rounding explains?"""

import math
from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor

from mutfuzz.model.literals import dtype_name
from mutfuzz.oracle.metrics import measure
from mutfuzz.oracle.reference import Reference
from mutfuzz.verdict import Outcome, Symptom, Verdict

NOISE_FACTOR = 4.0  # the tolerance, in units of what the jittered runs deviate
_FLOOR_ULPS, _HALF_FLOOR_ULPS = 32.0, 16.0  # the least tolerance, in ULPs of the output's largest value
_ALL_NOISE = 0.25  # noise of this share of the signal leaves nothing to compare
_HALF = torch.finfo(torch.float16)


def judge(reference: Reference, actual: Sequence[Tensor], epsilon: float = 0.0) -> Outcome:
    """`pass`, `wrong-result` or `inconclusive`, with the metrics of the worst output.

    A compilation that lowers precision on purpose is judged at that precision, `epsilon`.
    """
    if len(actual) != len(reference.outputs):
        message = f"{len(actual)} outputs, expected {len(reference.outputs)}"
        return Outcome(Verdict.WRONG_RESULT, symptom=Symptom.SHAPE, message=message, excess=math.inf)
    outcomes = [_judge_output(reference, i, tensor, epsilon) for i, tensor in enumerate(actual)]
    order = [Verdict.INCONCLUSIVE, Verdict.PASS, Verdict.WRONG_RESULT]
    worst = max(outcomes, key=lambda o: (order.index(o.verdict), o.symptom == Symptom.SHAPE, o.excess))
    if worst.symptom in (Symptom.SHAPE, Symptom.DTYPE) or worst.verdict == Verdict.INCONCLUSIVE:
        return worst
    exact = reference.exact
    overflows = max(epsilon, exact.epsilon) == _HALF.eps and exact.largest > _HALF.max
    if worst.verdict == Verdict.WRONG_RESULT and (exact.undefined or overflows):
        reason = "meets NaN or an overflow on the way, where implementations may differ"
    elif reference.ignores_input:
        reason = "gives the same output for every input"
    else:
        return worst
    return replace(worst, verdict=Verdict.INCONCLUSIVE, symptom=Symptom.NONE, message=f"{reference.name} {reason}")


def _rms(tensor: Tensor) -> float:
    return float(tensor.square().mean().sqrt())


def _judge_output(reference: Reference, index: int, actual: Tensor, epsilon: float) -> Outcome:
    native, exact = reference.outputs[index], reference.exact.outputs[index].double()

    def wrong(symptom: Symptom, message: str) -> Outcome:
        return Outcome(Verdict.WRONG_RESULT, symptom=symptom, message=message, output=index, excess=math.inf)

    if actual.shape != native.shape:
        return wrong(Symptom.SHAPE, f"shape {tuple(actual.shape)}, expected {tuple(native.shape)}")
    if actual.dtype != native.dtype and not (epsilon == _HALF.eps and actual.is_floating_point()):
        return wrong(Symptom.DTYPE, f"dtype {dtype_name(actual)}, expected {dtype_name(native)}")
    finite = exact.isfinite() & native.double().isfinite()
    if not finite.any():
        return Outcome(Verdict.INCONCLUSIVE, message=f"{reference.name}'s output has no finite value", output=index)
    expected = exact.where(finite, native.double() + exact)  # non-finite wherever either one is
    floor = 0.0
    if native.is_floating_point():
        # Scalars and constants are float32 in exported graphs, so float64 is held to no more than that.
        unit = max(torch.finfo(native.dtype).eps, torch.finfo(torch.float32).eps, reference.exact.epsilon, epsilon)
        ulps = _HALF_FLOOR_ULPS if unit >= _HALF.eps else _FLOOR_ULPS
        smallest = _HALF.tiny if unit == _HALF.eps else torch.finfo(torch.float32).tiny
        floor = ulps * unit * max(float(exact[finite].abs().max()), smallest)

    tolerance = rms_tolerance = floor
    metrics = measure(expected, actual, tolerance, native.dtype)
    disagreements = {key: count for key, count in metrics.items() if key.endswith("_disagreements")}
    noise = rms_noise = 0.0
    if metrics["mismatches"]:  # only now is the noise worth measuring
        deviations = [run[index].double() - exact for run in reference.jittered(epsilon)]
        for deviation in deviations:
            finite &= deviation.isfinite()
        if not finite.any():
            return Outcome(Verdict.INCONCLUSIVE, message="rounding alone makes the output NaN", output=index)
        noise = max(float(deviation[finite].abs().max()) for deviation in deviations)
        rms_noise = max(_rms(deviation[finite]) for deviation in deviations)
        tolerance, rms_tolerance = max(floor, NOISE_FACTOR * noise), max(floor, NOISE_FACTOR * rms_noise)
        metrics = measure(
            expected.where(finite, math.nan), actual.double().where(finite, math.nan), tolerance, native.dtype
        )
    metrics |= {"tolerance": tolerance, "rms_tolerance": rms_tolerance, "noise": noise, "floor": floor, **disagreements}

    # A step function turns one ULP into a whole step for a few elements. The largest error then says
    # little, but the mean error still tells a few flips from a real divergence.
    pairs = ((metrics["max_abs"], tolerance), (metrics["rmse"], rms_tolerance))
    excess = max(error / limit if limit else math.inf if error else 0.0 for error, limit in pairs)
    lost = int((~actual.double()[finite].isfinite()).sum())
    if native.is_floating_point():  # the type's largest number is a common stand-in for infinity
        is_infinite = exact.isinf() & (exact == native)
        lost += int((is_infinite & ~(actual.double() * exact.sign() >= torch.finfo(native.dtype).max)).sum())
    outcome = Outcome(Verdict.PASS, metrics=metrics, output=index, excess=math.inf if lost else excess)
    if outcome.excess > 1:
        message = f"largest error {metrics['max_abs']:.3g}, where rounding explains {tolerance:.2g}"
        if lost:
            message = f"{lost} of {native.numel()} values are finite on one side only"
        elif metrics["max_abs"] <= tolerance:
            message = f"RMS error {metrics['rmse']:.3g}, where rounding explains {rms_tolerance:.2g}"
        return replace(outcome, verdict=Verdict.WRONG_RESULT, symptom=Symptom.VALUES, message=message)
    if rms_noise > _ALL_NOISE * _rms(exact[finite]):
        return replace(outcome, verdict=Verdict.INCONCLUSIVE, message=f"{reference.name}'s output is rounding noise")
    return outcome
