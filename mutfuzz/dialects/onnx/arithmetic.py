"""How each ONNX operator rounds."""

from typing import Any

import numpy as np

from mutfuzz.dialects.noise import Arithmetic, Rounding

_BY_NAME = {
    Rounding.NONE: "Abs ArgMax ArgMin BitCast Cast CastLike Ceil CenterCropPad Clip Compress Concat ConcatFromSequence "
    "Constant ConstantOfShape DepthToSpace Dropout Equal Expand EyeLike Flatten Floor Gather GatherElements GatherND "
    "GlobalMaxPool Greater GreaterOrEqual Hardmax Identity IsInf IsNaN Less LessOrEqual Max MaxPool MaxRoiPool "
    "MaxUnpool Min Neg NonZero OneHot Optional OptionalGetElement Pad ReduceMax ReduceMin Relu Reshape ReverseSequence "
    "Round Scatter SequenceAt Shape Sign Size Slice SpaceToDepth Split Squeeze TensorScatter ThresholdedRelu Tile TopK "
    "Transpose Trilu Unique Unsqueeze Where",
    Rounding.ONCE: "Add Div Mul Sub",
    Rounding.SUM: "Col2Im Mod ScatterElements ScatterND Sum",
    Rounding.NEAR_ONE: "Acos Acosh Asinh Atanh BiasGelu Celu Elu Erf FastGelu Gelu HardSigmoid HardSwish "
    "LogSoftmax Mish NegativeLogLikelihoodLoss ReduceLogSum ReduceLogSumExp Selu Sigmoid Sinh SoftmaxCrossEntropyLoss "
    "Softplus Swish Tanh",
    Rounding.APPROXIMATED: "Cos Log Sin Tan",
    Rounding.ALWAYS: "DynamicQuantizeLinear Mean NonMaxSuppression QLinearConv QLinearMatMul QuantizeLinear",
    Rounding.SAMPLES: "AffineGrid BlackmanWindow DeformConv DFT GridSample HammingWindow HannWindow MelWeightMatrix "
    "RoiAlign STFT",
}
_ROUNDING = {name: rounding for rounding, names in _BY_NAME.items() for name in names.split()}
_PRODUCTS = ("Conv", "ConvTranspose", "Einsum", "Gemm", "MatMul")
_RECURRENT = ("GRU", "LSTM", "RNN")
_NETWORKS = ("Attention", "Det", "Rotary")
_CENTRED = ("GroupNormalization", "InstanceNormalization", "LayerNormalization")
_AVERAGES = ("Mean", "Pool", "Norm", "Softmax", "LRN", "ReduceL2")


def arithmetic(operator: str, attributes: dict[str, Any], operands: list[Any], results: list[Any]) -> Arithmetic:
    if operator in ("Resize", "Upsample"):
        return Arithmetic(Rounding.NONE if attributes.get("mode", b"nearest") == b"nearest" else Rounding.SAMPLES)
    if operator in ("Cast", "CastLike") and _is_half(results[0]) and not _is_half(operands[0]):
        return Arithmetic(Rounding.ALWAYS)  # a fused kernel may skip the rounding
    if operator == "DequantizeLinear":
        return Arithmetic(Rounding.SOME, step=float(abs(operands[1]).max(initial=0)))
    if operator in _ROUNDING or not operands or not all(hasattr(x, "shape") for x in (*operands, *results)):
        return Arithmetic(_ROUNDING.get(operator, Rounding.SOME))
    x, longest = operands[0], max((size for operand in operands[:2] for size in operand.shape), default=1)
    if operator in _PRODUCTS:
        terms = operands[1][0].size if "Conv" in operator and len(operands) > 1 else longest
        return Arithmetic(Rounding.SUM, max(terms, 1))
    if any(part in operator for part in _RECURRENT):
        return Arithmetic(Rounding.NEAR_ONE, max(longest, 1))
    if any(part in operator for part in _NETWORKS):
        return Arithmetic(Rounding.ALWAYS, max(longest, 1))
    if operator == "BatchNormalization" and not attributes.get("training_mode"):
        return Arithmetic(Rounding.ALWAYS)
    terms = x.size // max(results[0].size, 1)
    if terms <= 1:  # a norm, a softmax or a scan
        terms = max(x.shape[1:] or x.shape or [1])
    if operator == "MeanVarianceNormalization" and x.size:
        return Arithmetic(Rounding.ALWAYS, terms, is_one_signed=True, lost_ulps=_cancellation(x, attributes))
    if any(part in operator for part in _AVERAGES):
        return Arithmetic(Rounding.ALWAYS, max(terms, 1), is_one_signed=True, centres=operator in _CENTRED)
    if operator.startswith(("Reduce", "Cum")):
        return Arithmetic(Rounding.SUM, max(terms, 1), is_one_signed=True)
    return Arithmetic(Rounding.SOME)


def _is_half(array: Any) -> bool:
    return array.dtype.name in ("float16", "bfloat16")


def _cancellation(x: Any, attributes: dict[str, Any]) -> float:
    """ONNX defines this variance as the mean of the squares less the square of the mean."""
    wide, axes = x.astype(np.float64), tuple(attributes.get("axes", (0, 2, 3)))
    squares, variance = np.square(wide).mean(axes), wide.var(axes)
    return float(np.max(squares[variance > 0] / variance[variance > 0], initial=0))
