"""Generating Metal source."""

import contextlib
from collections.abc import Iterator

from mutfuzz.backends.monitor import Monitor
from mutfuzz.backends.tvm import intrinsics
from mutfuzz.backends.tvm.targets.common.gpu_build import GpuBuilder
from mutfuzz.backends.tvm.targets.metal.target import TARGET


class MetalBuilder(GpuBuilder):
    @contextlib.contextmanager
    def scheduling(self, monitor: Monitor) -> Iterator[None]:
        """Its rule for products imports Metal's intrinsics."""
        with intrinsics.only_those_asked_for(), super().scheduling(monitor):
            yield


BUILDER = MetalBuilder(TARGET)
