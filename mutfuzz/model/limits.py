"""How large a stranger's model may be."""

import math
from collections.abc import Sequence

from mutfuzz.support.errors import MutfuzzError

MAX_NODES = 100_000
MAX_ELEMENTS = 1 << 31


def check_shape(label: object, shape: Sequence[int]) -> None:
    if math.prod(shape) > MAX_ELEMENTS:
        raise MutfuzzError(f"{label}: a tensor of shape {tuple(shape)} is past the limit of {MAX_ELEMENTS:,} elements")


def check_nodes(label: object, count: int) -> None:
    if count > MAX_NODES:
        raise MutfuzzError(f"{label}: {count:,} nodes are past the limit of {MAX_NODES:,}")
