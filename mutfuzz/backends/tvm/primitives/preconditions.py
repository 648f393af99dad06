"""What TVM's documentation leaves to the caller of a primitive. Where that is broken, a failure is no finding.

Every other precondition is one that the primitive claims to check.
"""

from collections.abc import Mapping
from typing import Any

from tvm import tirx

_UNCHECKED = {
    "unsafe_set_dtype": "may change the result",
    "unsafe_hide_buffer_access": "hides accesses from TVM's checks",
    "annotate_buffer_access": "makes TVM trust the caller's regions",
}


def violation(primitive: str, arguments: Mapping[str, Any]) -> str | None:
    """`arguments` are those of the call, by their names, with the schedule as `self`."""
    if primitive in _UNCHECKED:
        return f"{primitive} {_UNCHECKED[primitive]}, as its documentation says"
    if arguments.get("assume_injective_transform") or arguments.get("disable_predication"):
        return f"{primitive} was told to take the caller's word in the place of a check"
    if primitive == "fuse_reduction_epilogue" and _clips(arguments["self"], arguments["epilogue_block"]):
        return f"{primitive} applies a ReLU or a clip to each partial sum, as its documentation warns"
    return None


def _clips(schedule: Any, block: Any) -> bool:
    body = schedule.get(schedule.get_sblock(block) if isinstance(block, str) else block).body
    return isinstance(getattr(body, "value", None), tirx.Max | tirx.Min)
