"""Compiling for CUDA, and what a bundle carries for it."""

import hashlib
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import tvm

from mutfuzz.backends.monitor import Monitor
from mutfuzz.backends.tvm import steps
from mutfuzz.backends.tvm.targets.base import Builder, Runtime
from mutfuzz.backends.tvm.targets.common import rules
from mutfuzz.backends.tvm.targets.cuda import architectures, devices, emulator, toolchain
from mutfuzz.backends.tvm.targets.cuda import kernels as device_code
from mutfuzz.backends.tvm.targets.cuda.target import TARGET
from mutfuzz.model.config import Config
from mutfuzz.model.verdict import Device
from mutfuzz.support.errors import MutfuzzError


class CudaBuilder(Builder):
    setup_errors = (emulator.EmulatorUnavailable,)

    def tvm_target(self, config: Config) -> Any:
        spec = {**TARGET.spec(config), "arch": device_code.architecture(config)}
        return tvm.target.Target(spec, host=TARGET.host_spec(config))

    def validate(self, config: Config) -> None:
        device_code.validate(config)

    def is_runnable(self, config: Config) -> bool:
        return TARGET.device(config) != Device.NONE

    def scheduling(self, monitor: Monitor) -> AbstractContextManager[None]:
        return rules.as_steps(monitor)

    def building(self, config: Config, monitor: Monitor) -> AbstractContextManager[None]:
        return device_code.building(config, fast_math=monitor.begin(steps.FAST_MATH))

    def launched(self, kernels: Any, library: Any, config: Config, monitor: Monitor) -> None:
        """TVM runs the library itself."""
        monitor.runs_on = self.gpus()[0] if TARGET.device(config) == Device.GPU else "cuda-emulator"

    def checked_sources(self, kernels: Any, library: Any, config: Config) -> list[str]:
        sources = list(device_code.sources(library))
        device_code.check(kernels, sources, config)
        return sources

    def precision(self, sources: list[str]) -> float:
        return device_code.precision(sources)

    def gpus(self) -> list[str]:
        return [gpu.name for gpu in devices.gpus()]

    def architecture(self, config: Config) -> str:
        return device_code.architecture(config)

    def device_files(self, sources: list[str], config: Config) -> dict[str, bytes]:
        arch = device_code.architecture(config)
        return {f"{hashlib.sha256(text.encode()).hexdigest()}.cubin": toolchain.cubin(text, arch) for text in sources}

    def runtime(self) -> Runtime:
        if not (nvidias := toolchain.wheel_file(f"lib/{devices.RUNTIME_LIBRARY}")):
            raise MutfuzzError(f"a CUDA bundle carries {devices.RUNTIME_LIBRARY}: install the `cuda` extra")
        tvms = Path(tvm.__file__).with_name("lib") / "libtvm_runtime_cuda.so"
        return Runtime((nvidias, tvms), ("nvidia-cuda-runtime",), (Path(architectures.__file__),))


BUILDER = CudaBuilder()
