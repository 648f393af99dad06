"""The comparison: is this output further from the reference than rounding explains?"""

import itertools
import math
from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor

from mutfuzz.model.literals import dtype_name
from mutfuzz.model.verdict import Hint, Outcome, Symptom, Verdict
from mutfuzz.oracle.metrics import measure
from mutfuzz.oracle.promises import Nan
from mutfuzz.oracle.reference import InvalidModelError, Reference
from mutfuzz.oracle.tolerance import Tolerance, rms
from mutfuzz.support.log import dropping

_HALF = torch.finfo(torch.float16)
_SAFE_FACTOR = 64.0  # in float16: attention and norms add up products of their values, which no result shows
_ALL_NOISE = 0.25  # noise of this share of an element leaves nothing of it to compare
_MOST_LOST = 0.25  # the share of an output that may collapse to 0 within its noise
_GROSS, _RUNS_IF_GROSS = 30.0, 4  # an RMS error of so many times its limit needs no closer look
_LOOSE = 0.01  # a tolerance of more than this share of an output is worth a word
_IN_ANY_ORDER = "equal values may come out in any order, and that decides most of this output"


def judge(reference: Reference, actual: Sequence[Tensor], epsilon: float = 0.0, nan: Nan = Nan.IGNORED) -> Outcome:
    """`pass`, `wrong-result` or `inconclusive`, with the metrics of the worst output.

    A compilation that lowers precision on purpose is judged at that precision, `epsilon`.
    """
    outcome = _judge_all(reference, actual, epsilon)
    if outcome.verdict != Verdict.WRONG_RESULT:
        outcome = _with_lost_nans(outcome, reference, actual, nan)
    if outcome.verdict == Verdict.PASS and reference.ignores_input:
        advice = "Check that the weights are loaded and the input is scaled, or pass real inputs with --input or --data"
        return _inconclusive(outcome, f"{reference.name} gives the same output for every input", advice)
    if outcome.symptom == Symptom.VALUES:
        outcome = _where_defined(outcome, reference, actual, epsilon, nan)
    if outcome.verdict != Verdict.WRONG_RESULT:
        return outcome
    if doubt := _doubt(reference, actual, outcome, epsilon):
        return _inconclusive(outcome, f"{outcome.message}; but {doubt[0]}", doubt[1])
    return _unless_disputed(outcome, reference, actual, epsilon)


def _inconclusive(outcome: Outcome, seen: str, advice: str) -> Outcome:
    return replace(outcome, verdict=Verdict.INCONCLUSIVE, symptom=Symptom.NONE, message=seen, advice=advice)


def _with_lost_nans(outcome: Outcome, reference: Reference, actual: Sequence[Tensor], nan: Nan) -> Outcome:
    """Elements that are NaN however the reference rounds, and numbers in `actual`."""
    for index, (native, y) in enumerate(zip(reference.outputs, actual, strict=True)):
        lost = native.double().isnan() & ~y.double().isnan()
        if lost.any():
            for run in (reference.exact.outputs, *itertools.islice(reference.jittered(0.0), _RUNS_IF_GROSS)):
                lost &= len(run) == len(actual) and run[index].shape == y.shape and run[index].double().isnan()
        if not lost.any():
            continue
        seen = f"{int(lost.sum())} of {y.numel()} values are numbers, where {reference.name} gives NaN"
        if nan == Nan.IGNORED:
            note = f"{seen}. This compiler assumes that there is no NaN, so they were not compared."
            return replace(outcome, notes=(*outcome.notes, note))
        if nan == Nan.UNSPECIFIED:
            advice = "If NaN matters to you, test for it before the model does; else try an input without it"
            seen += ", and this compiler does not say what it does with NaN"
            return replace(_inconclusive(outcome, seen, advice), hints=frozenset({Hint.LOST_NAN}))
        metrics = _judge_output(reference, index, y, 0.0).metrics
        return replace(_wrong(Symptom.VALUES, seen), metrics=metrics, output=index)
    return outcome


def _where_defined(
    outcome: Outcome, reference: Reference, actual: Sequence[Tensor], epsilon: float, nan: Nan
) -> Outcome:
    """A wrong result stands only in the elements that depend on no undefined value."""
    undefined = reference.undefined(with_nan=nan != Nan.KEPT)
    if undefined is None:
        return outcome
    triples = zip(undefined, reference.outputs, actual, strict=True)
    excused = [torch.where(mask, right.to(y.dtype), y) for mask, right, y in triples]
    rest = _judge_all(reference, excused, epsilon)
    rest = rest if rest.verdict == Verdict.WRONG_RESULT else _with_lost_nans(rest, reference, excused, nan)
    if rest.verdict == Verdict.WRONG_RESULT:
        return rest
    seen = f"{reference.name} meets a NaN, an out-of-range cast or an overflow on the way there"
    advice = "Try an input in the range that the model expects"
    return _inconclusive(outcome, f"{outcome.message}; but {seen}, where implementations may differ", advice)


def _doubt(reference: Reference, actual: Sequence[Tensor], outcome: Outcome, epsilon: float) -> tuple[str, str] | None:
    """Why a difference may not be the compiler's fault, and what to try."""
    exact = reference.exact
    if outcome.symptom == Symptom.SHAPE and reference.has_unsteady_shapes(epsilon):
        return "rounding or the order of equal scores decides that shape", "Try trained weights and a real input"
    may_overflow = max(epsilon, exact.epsilon) == _HALF.eps and exact.largest > _HALF.max
    if outcome.symptom == Symptom.VALUES and may_overflow and (epsilon or _is_coarse(reference, outcome.output)):
        return f"a value of {exact.largest:.3g} on the way overflows float16", "Try smaller inputs, or float32"
    if epsilon == _HALF.eps and exact.largest > _SAFE_FACTOR and _has_new_infinities(reference, actual):
        seen = f"values of {exact.largest:.3g} may overflow float16 where an operator multiplies them with each other"
        return seen, "Try smaller inputs, or float32"
    return None


def _is_coarse(reference: Reference, index: int) -> bool:
    """Whether the output has come through half precision at all."""
    tolerance = Tolerance(reference, index, 0.0)
    if not (reference.outputs[index].dtype == torch.float32 and tolerance.refine() and tolerance.judged.all()):
        return True
    return tolerance.rms_noise > _HALF.eps / 16 * rms(tolerance.exact)


def _unless_disputed(outcome: Outcome, reference: Reference, actual: Sequence[Tensor], epsilon: float) -> Outcome:
    if dissent := reference.subject.dissent():
        with dropping("the other runtime rejects the model", InvalidModelError):
            if _judge_all(Reference(dissent[0]), actual, epsilon).verdict != Verdict.WRONG_RESULT:
                seen = f"{outcome.message}; but {dissent[1]}, and this result is the former's"
                disputed = _inconclusive(outcome, seen, "Compare it with the operator's specification")
                return replace(disputed, if_upheld=outcome)
    return outcome


def _has_new_infinities(reference: Reference, actual: Sequence[Tensor]) -> bool:
    """Or the NaNs that they turn into."""
    pairs = zip(reference.outputs, actual, strict=False)
    return any(right.shape == y.shape and bool((right.isfinite() & ~y.isfinite()).any()) for right, y in pairs)


def _judge_all(reference: Reference, actual: Sequence[Tensor], epsilon: float) -> Outcome:
    if len(actual) != len(reference.outputs):
        return _wrong(Symptom.SHAPE, f"{len(actual)} outputs, expected {len(reference.outputs)}")
    if not actual:
        return _inconclusive(Outcome(Verdict.PASS), "the model returns no tensor", "Return the tensors to compare")
    outcomes = [replace(_judge_output(reference, i, y, epsilon), output=i) for i, y in enumerate(actual)]

    def rank(outcome: Outcome) -> tuple[int, bool, float]:
        """An output that cannot be judged outweighs those that pass, unless it only tells where their ties were."""
        order = [Verdict.PASS, Verdict.INCONCLUSIVE, Verdict.WRONG_RESULT]
        severity = -1 if outcome.message == _IN_ANY_ORDER else order.index(outcome.verdict)
        return severity, outcome.symptom == Symptom.SHAPE, outcome.excess

    notes = max((outcome.notes for outcome in outcomes), key=len)
    return replace(max(outcomes, key=rank), notes=notes)


def _wrong(symptom: Symptom, message: str) -> Outcome:
    return Outcome(Verdict.WRONG_RESULT, symptom=symptom, message=message, excess=math.inf)


def _judge_output(reference: Reference, index: int, actual: Tensor, epsilon: float) -> Outcome:
    native = reference.outputs[index]
    if actual.shape != native.shape:
        return _wrong(Symptom.SHAPE, f"shape {tuple(actual.shape)}, expected {tuple(native.shape)}")
    if actual.dtype != native.dtype and not (epsilon == _HALF.eps and actual.is_floating_point()):
        return _wrong(Symptom.DTYPE, f"dtype {dtype_name(actual)}, expected {dtype_name(native)}")
    tolerance, wide = Tolerance(reference, index, epsilon), actual.double()
    errors, limits = _measured(tolerance, actual)
    infinite = tolerance.exact.isinf() & (tolerance.exact == native.double())
    outcome = _compared(tolerance, errors, limits, actual, infinite, native.dtype)
    if outcome.verdict == Verdict.WRONG_RESULT:
        is_beyond_rounding = outcome.metrics["max_abs"] > _largest(tolerance.coarsest_floor)
        if tolerance.runs or outcome.excess == math.inf or is_beyond_rounding:
            return outcome
        seen = f"{outcome.message}; but the model's rounding noise could not be measured"
        return _inconclusive(outcome, seen, "Run with --verbose to see why")
    if native.numel() and not (tolerance.judged | infinite).any():
        advice = "Check the weights, and that the input is in the range that the model expects"
        return _inconclusive(outcome, f"{reference.name}'s output is NaN, or rounding alone makes it so", advice)
    if not errors.any():
        return outcome
    if (size := rms(tolerance.exact[tolerance.judged])) and tolerance.rms_limit > _LOOSE * size:
        note = f"The pass rests on a tolerance of {tolerance.rms_limit / size:.1%} of the values: rounding allows that."
        outcome = replace(outcome, notes=(note,))
    return _unless_all_noise(outcome, reference, index, tolerance, wide)


def _largest(tensor: Tensor) -> float:
    return float(tensor.max()) if tensor.numel() else 0.0


def _measured(tolerance: Tolerance, actual: Tensor) -> tuple[Tensor, Tensor]:
    """Each element's error and limit. The noise is measured only as closely as the errors make it necessary."""
    distance = tolerance.error_of(actual).abs().nan_to_num(math.inf, math.inf)
    while True:
        errors, limits = distance.where(tolerance.judged, 0), tolerance.limits
        overall = rms(errors[tolerance.judged & errors.isfinite()])
        if not (errors > limits).any() and overall <= tolerance.rms_limit:
            return errors, limits
        if tolerance.runs >= _RUNS_IF_GROSS and overall > _GROSS * tolerance.rms_limit:
            return errors, limits
        if not tolerance.refine():
            return errors, tolerance.for_rare_flips(errors) if tolerance.runs else limits


def _compared(
    tolerance: Tolerance, errors: Tensor, limits: Tensor, actual: Tensor, infinite: Tensor, dtype: torch.dtype
) -> Outcome:
    expected = tolerance.exact.where(tolerance.judged | ~tolerance.exact.isfinite(), math.nan)
    metrics = measure(expected, actual, limits, dtype)
    if not dtype.is_floating_point:  # doubles cannot hold wide integers, but they can hold their errors
        of_errors = measure(expected * 0, tolerance.error_of(actual), limits, dtype)
        metrics |= {key: of_errors[key] for key in ("max_abs", "max_ulp", "rmse", "mismatches", "first_mismatch")}
    actual = actual.double()
    beyond = errors > limits
    worst = int(errors.where(beyond | ~beyond.any(), 0).argmax()) if errors.numel() else None
    metrics |= {
        "tolerance": 0.0 if worst is None else float(limits.flatten()[worst]),
        "largest_tolerance": _largest(limits),
        "worst_element": worst,
        "rms_tolerance": tolerance.rms_limit,
        "noise": _largest(tolerance.noise),
        "floor": _largest(tolerance.floor),
    }
    overall = metrics["rmse"] / tolerance.rms_limit if tolerance.rms_limit else 0.0
    excess = max(_largest((errors / limits).nan_to_num(0, math.inf)), overall)
    outcome = Outcome(Verdict.PASS, metrics=metrics, excess=excess)
    wrong = replace(outcome, verdict=Verdict.WRONG_RESULT, symptom=Symptom.VALUES)
    if lost := int(errors.isinf().sum()):
        what = "infinite" if actual[errors.isinf()].isinf().all() else "NaN or infinite"
        return replace(wrong, message=f"{lost} of {actual.numel()} values are {what}, where the right ones are finite")
    # The type's largest number is a common stand-in for infinity.
    if infinite.any() and (missed := int((~(actual * expected.sign() >= torch.finfo(dtype).max))[infinite].sum())):
        metrics |= {"worst_element": int((infinite & (actual != expected)).int().argmax()), "tolerance": 0.0}
        return replace(wrong, message=f"{missed} of {actual.numel()} values should be infinite", excess=math.inf)
    if beyond.any():
        error = _largest(errors[beyond])
        return replace(wrong, message=f"largest error {error:.3g}, where rounding explains {metrics['tolerance']:.2g}")
    if overall > 1:  # behind a step function each element may be a step off, but not all of them
        return replace(
            wrong, message=f"RMS error {metrics['rmse']:.3g}, where rounding explains {tolerance.rms_limit:.2g}"
        )
    return outcome


def _unless_all_noise(
    outcome: Outcome, reference: Reference, index: int, tolerance: Tolerance, actual: Tensor
) -> Outcome:
    """Masks and other constants are right too easily to count for the elements that carry the signal."""
    exact = tolerance.exact
    drowned = tolerance.judged & (tolerance.noise > _ALL_NOISE * exact.abs())
    if not drowned.any():
        return outcome
    lost = int((drowned & (actual == 0) & (exact != 0) & (reference.outputs[index] != 0)).sum())
    if lost >= _MOST_LOST * actual.numel():
        seen = (
            f"{lost} of {actual.numel()} values are 0, where {reference.name}'s are tiny; rounding could explain that"
        )
        return _inconclusive(outcome, seen, "If such small values matter, try a wider dtype")
    signal = tolerance.judged & ~drowned & reference.varying[index] & (exact != 0)
    drowned &= exact != 0 if signal.any() else drowned  # zeros on the edge of a ReLU say nothing either way
    if int(drowned.sum()) <= int(signal.sum()):
        return outcome
    if not reference.exact.has_ties:
        seen = f"{int(drowned.sum())} of the {actual.numel()} values of {reference.name}'s output are rounding noise"
        return _inconclusive(outcome, seen, "Look for a cancellation or a saturated layer, or try another input")
    if torch.equal(actual.flatten().sort().values, exact.flatten().sort().values):
        return outcome
    return _inconclusive(outcome, _IN_ANY_ORDER, "Try trained weights and a real input, which give fewer ties")
