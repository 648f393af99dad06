"""Doing once, before any fork, what TVM is slow at the first time."""

import contextlib

import tvm
from tvm import te

from mutfuzz.dialects.tvmscript import parsing
from mutfuzz.dialects.tvmscript.source import Script


def warm_up() -> None:
    """Parse a kernel, and have a primitive refused: the first error reads the symbols of TVM's libraries."""
    x = te.placeholder((2,), name="x")
    kernel = te.create_prim_func([x, te.compute((2,), lambda i: x[i] + 1, name="y")])
    text = tvm.IRModule({"main": kernel}).script()
    schedule = tvm.s_tir.Schedule(parsing.parse(Script(text.splitlines(), {})))
    with contextlib.suppress(Exception):
        schedule.compute_inline(schedule.get_sblock("y"))
