"""The machine's calls and structures, as `machine/host.h` declares them."""

import ctypes
import functools
from enum import IntEnum

from .build import load_machine

UNWRITTEN = 1
MARKS = range(2, 256)  # the states that name a launch


class Problem(IntEnum):
    NONE = 0
    READ_OUT_OF_BOUNDS = 1
    WRITE_OUT_OF_BOUNDS = 2
    MISALIGNED = 3
    DIVERGENT_BARRIER = 4
    SIGNAL = 5
    ORDER = 6
    UNDEFINED_READ = 7


Triple = ctypes.c_uint32 * 3


class Report(ctypes.Structure):
    _fields_ = (
        ("problem", ctypes.c_int32),
        ("line", ctypes.c_uint32),
        ("offset", ctypes.c_int64),
        ("size", ctypes.c_int64),
        ("extent", ctypes.c_int64),
        ("block", Triple),
        ("thread", Triple),
    )


class Launch(ctypes.Structure):
    _fields_ = (
        ("kernel", ctypes.c_void_p),
        ("arguments", ctypes.POINTER(ctypes.c_void_p)),
        ("grid", Triple),
        ("block", Triple),
        ("dynamic_shared_bytes", ctypes.c_uint64),
        ("mark", ctypes.c_uint8),
        ("flushes", ctypes.c_bool),
    )


@functools.cache
def library() -> ctypes.CDLL:
    return load_machine()


def launch(what: Launch) -> Report:
    report = Report()
    library().emu_launch(ctypes.byref(what), ctypes.byref(report))
    return report
