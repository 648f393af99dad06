"""Which implementation of OpenCL runs a library, and how precise the specification lets it be."""

import functools
import math
import re
from typing import Any

import tvm

from mutfuzz.backends.monitor import Monitor
from mutfuzz.backends.tvm.targets.base import Functions
from mutfuzz.backends.tvm.targets.common.gpu_build import BridgedBuilder
from mutfuzz.backends.tvm.targets.opencl import devices, launcher
from mutfuzz.backends.tvm.targets.opencl.target import SOFTWARE, TARGET
from mutfuzz.model.config import Config
from mutfuzz.model.verdict import Device
from mutfuzz.support.errors import Rejected, rejecting
from mutfuzz.support.log import dropping

_MOST_WATCHED_WORK = 200_000  # operations and elements, for which Oclgrind takes a few seconds
_SYMBOLIC_SIZE = 8
# The oracle allows an operator 8 ULPs. The OpenCL C specification allows 16 for these, and at most 6 for the others.
_COARSE, _COARSE_EPSILON = r"\b(pow|erf)\(", 2 * 2.0**-23


def _length(size: Any) -> int:
    return int(size) if isinstance(size, tvm.tirx.IntImm) else _SYMBOLIC_SIZE


def _work(kernels: Any) -> float:
    buffers = (each for kernel in kernels.functions.values() for each in kernel.params if hasattr(each, "shape"))
    elements = sum(math.prod(map(_length, each.shape)) for each in buffers)
    with dropping("the operations cannot be counted", Rejected), rejecting():
        return float(elements + tvm.s_tir.analysis.estimate_tir_flops(kernels))
    return float(elements)


class OpenClBuilder(BridgedBuilder):
    def gpus(self) -> list[str]:
        return [name] if (name := devices.gpu()) else []

    def implementations(self, config: Config) -> dict[str, str]:
        on_a_gpu = {name: name for name in self.gpus()} if TARGET.device(config) == Device.GPU else {}
        return {name: each for name, each in {**on_a_gpu, **SOFTWARE}.items() if each in launcher.opencl_devices()}

    def launched(self, kernels: Any, library: Any, config: Config, monitor: Monitor) -> Functions:
        """A function that Oclgrind cannot run goes on to PoCL."""
        platforms = self.candidates(config, monitor)
        if "pocl" in self.implementations(config) and _work(kernels) > _MOST_WATCHED_WORK:
            platforms.pop("oclgrind", None)
        if not platforms:
            raise NotImplementedError("the device lacks a second implementation for a model of this size")
        first, *others = platforms
        load = functools.cache(lambda name: launcher.load(library, platforms[name]))

        def call(function: str, *arguments: Any) -> Any:
            try:
                return load(first)[function](*arguments)
            except (launcher.DeviceFault, launcher.DataRace):
                monitor.runs_on = first
                raise
            except RuntimeError as error:  # its class is lost on the way through TVM's host code
                if not (first == "oclgrind" and others and str(error).startswith("the device lacks")):
                    raise
            monitor.runs_on = others[0]
            return load(others[0])[function](*arguments)

        monitor.runs_on = first
        return {function: functools.partial(call, function) for function in load(first)}

    def precision(self, sources: list[str]) -> float:
        return _COARSE_EPSILON if re.search(_COARSE, "".join(sources)) else 0.0


BUILDER = OpenClBuilder(TARGET)
