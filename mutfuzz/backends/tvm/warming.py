"""Doing once, before any fork, what TVM is slow at the first time."""

import contextlib
import inspect

import tvm
from tvm import te

from mutfuzz.dialects.tvmscript import parsing
from mutfuzz.dialects.tvmscript.source import Script

_WITHOUT_A_FILE = (
    "<ast>",
    "<string>",
    "<frozen runpy>",
    "<frozen importlib._bootstrap>",
    "<frozen importlib._bootstrap_external>",
)


def warm_up() -> None:
    # TVMScript's decorators call `inspect.stack()`, which searches every module anew for each frame without a file.
    # With PyTorch loaded, that is nine tenths of parsing. This tells `inspect` that such frames have no module.
    inspect.modulesbyfile.update(dict.fromkeys(_WITHOUT_A_FILE, ""))
    _parse_and_fail()


def _parse_and_fail() -> None:
    """Parse a kernel, and have a primitive refused: the first error reads the symbols of TVM's libraries."""
    x = te.placeholder((2,), name="x")
    kernel = te.create_prim_func([x, te.compute((2,), lambda i: x[i] + 1, name="y")])
    text = tvm.IRModule({"main": kernel}).script()
    schedule = tvm.s_tir.Schedule(parsing.parse(Script(text.splitlines(), {})))
    with contextlib.suppress(Exception):
        schedule.compute_inline(schedule.get_sblock("y"))
