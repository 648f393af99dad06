"""Seeing whether a quantized product saturates on this CPU, with these weights and these inputs."""

from typing import Any

import numpy as np
import onnx
import torch

from mutfuzz.dialects.onnx.graph import opsets_of
from mutfuzz.dialects.onnx.kernels import as_deployed
from mutfuzz.dialects.onnx.runs import Plain
from mutfuzz.dialects.onnx.saturation import may_saturate
from mutfuzz.dialects.onnx.walk import walk
from mutfuzz.support.errors import Rejected
from mutfuzz.support.log import dropping

SATURATES = torch.cpu._is_avx2_supported() and not torch.cpu._is_vnni_supported()


def is_at_risk(proto: onnx.ModelProto) -> bool:
    names = [node.op_type for node in proto.graph.node]
    return SATURATES and any("uantize" in name or "Integer" in name or name.startswith("Q") for name in names)


def explanation(optimized: onnx.ModelProto, feed: dict[str, Any]) -> str | None:
    """If one of the graph's products gives another result than it does with the same weights as unsigned numbers."""
    exact, saturated = Plain(tuple(opsets_of(optimized).items()), arbitrates=False), []

    def watch(node: onnx.NodeProto, operands: dict[str, Any]) -> list[Any]:
        results = exact(node, operands)
        if may_saturate(node, operands):
            deployed = as_deployed(node, operands, exact.opsets)[0].astype(np.float64)
            rounding = 1e-5 * np.abs(deployed).max(initial=0)
            if not np.allclose(deployed, results[0], rtol=0, atol=rounding):
                saturated.append(node.op_type)
        return results

    with dropping("the optimized graph does not run node by node", Rejected):
        walk(optimized.graph, feed, watch)
    if not saturated:
        return None
    return (
        f"{saturated[0]} saturates on this CPU: without VNNI, ONNX Runtime adds products of uint8 and int8 in 16 bits, "
        "as it documents. Quantize with reduce_range or with unsigned weights, or set session.x64quantprecision"
    )
