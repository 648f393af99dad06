"""A module of kernels: launching them, and putting what the machine reports into words."""

import _ctypes
import ctypes
import functools
import itertools
import math
import signal
import tempfile
import weakref
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from . import machine
from .build import compile_kernels
from .errors import EmulatorUnavailable, KernelFault, NotEmulated, UndefinedResult
from .machine import Problem
from .translate import ENTRY_PREFIX, kernels_in, translate

# The same on every architecture that CUDA 13 compiles for.
_LIMITS = {
    "blockIdx.x": 2**31 - 1,
    "blockIdx.y": 65535,
    "blockIdx.z": 65535,
    "threadIdx.x": 1024,
    "threadIdx.y": 1024,
    "threadIdx.z": 64,
}
_THREADS_PER_BLOCK = 1024
_DYNAMIC_SHARED = "tirx.use_dyn_shared_memory"
# The most shared memory that a block can ask for, in KiB. An architecture that is not listed gets the roomiest.
_SHARED_KIB = {
    "sm_70": 96,
    "sm_75": 64,
    "sm_80": 163,
    "sm_86": 99,
    "sm_87": 163,
    "sm_89": 99,
    "sm_120": 99,
    "sm_121": 99,
}
_MOST_SHARED_KIB = 227
_REALS = {"float": ctypes.c_float, "double": ctypes.c_double}
_LONGEST_QUOTE = 200
_FAULTS = {
    Problem.READ_OUT_OF_BOUNDS: "out-of-bounds read",
    Problem.WRITE_OUT_OF_BOUNDS: "out-of-bounds write",
    Problem.MISALIGNED: "misaligned access",
    Problem.DIVERGENT_BARRIER: "divergent barrier",
}
_UNRELIABLE = {
    Problem.ORDER: "the result depends on the order of threads",
    Problem.UNDEFINED_READ: "the result depends on memory that nothing wrote",
}

_marks = itertools.cycle(machine.MARKS)
_kernel_names: dict[int, str] = {}  # of recent launches, by their marks
_causes: dict[int, str] = {}


def check_extents(extents: Mapping[str, int], arch: str) -> None:
    """Raise for a launch that no GPU of this architecture would accept."""
    for tag, extent in extents.items():
        if extent > _LIMITS.get(tag, extent):
            raise RuntimeError(f"launch size beyond the limit: {tag} is {extent}, at most {_LIMITS[tag]}")
    threads = math.prod(extent for tag, extent in extents.items() if tag.startswith("threadIdx"))
    if threads > _THREADS_PER_BLOCK:
        raise RuntimeError(f"launch size beyond the limit: {threads} threads a block, at most {_THREADS_PER_BLOCK}")
    if (shared := extents.get(_DYNAMIC_SHARED, 0)) > _SHARED_KIB.get(arch.rstrip("af"), _MOST_SHARED_KIB) << 10:
        raise RuntimeError(f"launch size beyond the limit: {shared} bytes of shared memory")


def refuse_undefined(count: int, size: int, state: int, last_mark: int) -> None:
    """Called by the machine when bytes that are not defined are copied to the host."""
    if state != machine.UNWRITTEN:
        raise UndefinedResult(_causes.get(state, _UNRELIABLE[Problem.UNDEFINED_READ]))
    kernel = f"\nin kernel {_kernel_names[last_mark]}" if last_mark in _kernel_names else ""
    raise UndefinedResult(f"part of the result is never written: {count} of {size} bytes{kernel}")


def _argument(kind: str, value: Any) -> Any:
    if kind.endswith("*"):
        return ctypes.c_void_p(getattr(value, "value", value))
    if kind in _REALS:
        return _REALS[kind](value)
    if isinstance(value, int):
        return ctypes.c_int64(value)  # a narrower integer is its first bytes
    raise NotEmulated(f"the emulator lacks kernel arguments of type {kind}")


class Program:
    """CUDA source, which is compiled when its first kernel is launched."""

    def __init__(self, source: str, arch: str = "sm_90") -> None:
        self.source, self.arch = source, arch
        self.kernels = kernels_in(source)

    @functools.cached_property
    def _library(self) -> ctypes.CDLL:
        machine.library()
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "kernels.so")
            compile_kernels(translate(self.source), path)
            try:
                library = ctypes.CDLL(str(path))
            except OSError as error:
                if "undefined symbol" in str(error):
                    raise NotEmulated(f"the emulator lacks {str(error).rpartition(' ')[2]}") from None
                raise EmulatorUnavailable(f"the emulator cannot load kernels: {error}") from None
        weakref.finalize(self, _ctypes.dlclose, library._handle)
        return library

    def launch(self, name: str, tags: Sequence[str], *values: Any) -> None:
        """`values` are the kernel's arguments, then the size for each of `tags`, as TVM's host code passes them."""
        if lacking := set(tags) - {*_LIMITS, _DYNAMIC_SHARED}:
            raise NotEmulated(f"the emulator lacks launches with {min(lacking)}")
        parameters = self.kernels[name].parameters
        extents = dict(zip(tags, values[len(parameters) :], strict=True))
        # TVM's runtime reads sizes as unsigned, and launches one where they are zero.
        check_extents({tag: size % 2**64 for tag, size in extents.items()}, self.arch)
        sizes = [extents.get(tag) or 1 for tag in _LIMITS]
        arguments = [_argument(kind, value) for kind, value in zip(parameters, values, strict=False)]
        mark = next(_marks)
        _kernel_names[mark] = name
        report = machine.launch(
            machine.Launch(
                ctypes.cast(self._library[ENTRY_PREFIX + name], ctypes.c_void_p),
                (ctypes.c_void_p * len(arguments))(*map(ctypes.addressof, arguments)),
                machine.Triple(*sizes[:3]),
                machine.Triple(*sizes[3:]),
                extents.get(_DYNAMIC_SHARED, 0),
                mark,
                not self.kernels[name].has_doubles,  # a GPU flushes floats alone, and a CPU both or neither
            )
        )
        if report.problem == Problem.SIGNAL:
            what = "integer division by zero" if report.offset == signal.SIGFPE else "this way of accessing memory"
            raise NotEmulated(f"the emulator lacks {what}")
        if report.problem in _FAULTS:
            raise KernelFault(_FAULTS[report.problem] + self._place(name, report))
        if report.problem in _UNRELIABLE:
            _causes[mark] = _UNRELIABLE[report.problem] + self._place(name, report)

    def _place(self, name: str, report: machine.Report) -> str:
        """Details go on further lines: the first says only what happened, so it is equal for equal defects."""
        statement = self.source.split("\n")[report.line - 1].strip()
        if len(statement) > _LONGEST_QUOTE:
            statement = statement[:_LONGEST_QUOTE] + "..."
        place = f"\nin kernel {name}, block {tuple(report.block)}, thread {tuple(report.thread)}"
        if report.size:
            place += f", {report.size} bytes at offset {report.offset} of {report.extent}"
        return f"{place}:\n{statement}"
