"""ONNX Runtime's products of uint8 and int8, whose sums saturate at 16 bits on x86 CPUs without VNNI.

With unsigned weights it computes the same product exactly, on any CPU.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx

# The positions of each operator's weights, and of their zero point.
PRODUCTS = {
    "ConvInteger": (1, 3),
    "DynamicQuantizeMatMul": (1, 3),
    "MatMulInteger": (1, 3),
    "MatMulIntegerToFloat": (1, 5),
    "QAttention": (1, 7),
    "QGemm": (3, 5),
    "QLinearConv": (3, 5),
    "QLinearMatMul": (3, 5),
}
_SHIFT = 128


def may_saturate(node: onnx.NodeProto, feed: Mapping[str, Any]) -> bool:
    """Floating-point activations are quantized to uint8 within the operator."""
    if node.op_type not in PRODUCTS:
        return False
    activations, weights = feed[node.input[0]], feed[node.input[PRODUCTS[node.op_type][0]]]
    return bool(weights.dtype == np.int8 and activations.dtype != np.int8)


def with_unsigned_weights(node: onnx.NodeProto, feed: Mapping[str, Any]) -> tuple[onnx.NodeProto, dict[str, Any]]:
    unsigned, values = onnx.NodeProto(), dict(feed)
    unsigned.CopyFrom(node)
    unsigned.input.extend([""] * (max(PRODUCTS[node.op_type]) + 1 - len(node.input)))
    for position in PRODUCTS[node.op_type]:
        signed = feed.get(unsigned.input[position], np.zeros((), np.int8))
        unsigned.input[position] = f"{node.output[0]} unsigned {position}"
        values[unsigned.input[position]] = np.asarray(signed.astype(np.int16) + _SHIFT, np.uint8)
    return unsigned, {name: values[name] for name in unsigned.input if name}
