"""Which part of a compilation each of TVM's Python files belongs to."""

import re

from mutfuzz.model.verdict import Component

_FILES = {
    Component.IMPORTER: r"relax/frontend/(torch/|onnx/|common\.py)",
    Component.OPERATOR: r"relax/transform/legalize_ops/|relax/backend/(dispatch_|gpu_generic/(cumsum|sampling))|topi/",
    Component.PASS: r"relax/transform/(?!transform\.py)",
    Component.SCHEDULE: r"s_tir/dlight/",
}


def part_at(file: str) -> Component | None:
    """`file` is relative to the package. None for one that only calls compiled code, or that serves every part."""
    return next((part for part, pattern in _FILES.items() if re.match(pattern, file)), None)
