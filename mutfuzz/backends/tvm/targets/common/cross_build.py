"""Compiling for another processor, and handing the library to a guest."""

import json
import os
import subprocess
from typing import Any

import tvm

from mutfuzz.backends.monitor import Monitor
from mutfuzz.backends.tvm import steps
from mutfuzz.backends.tvm.targets.base import Builder, Functions, TvmTarget
from mutfuzz.backends.tvm.targets.common import cross_devices, guests
from mutfuzz.backends.tvm.targets.cpu.build import require_known_processor, require_own_architecture
from mutfuzz.model.config import Config
from mutfuzz.model.verdict import Device
from mutfuzz.support.errors import MutfuzzError


class CrossBuilder(Builder):
    def __init__(self, target: TvmTarget) -> None:
        self.target = target

    def tvm_target(self, config: Config) -> Any:
        return tvm.target.Target(self.target.host_spec(config))

    def validate(self, config: Config) -> None:
        require_known_processor(config, self.target.spec(config), self.tvm_target(config))
        if self.is_runnable(config):
            try:
                guests.guest_of(os.getpid(), *self._tools(config))
            except (OSError, subprocess.CalledProcessError):
                raise MutfuzzError(
                    f"--target {self.target.name}: its cross compiler or qemu does not work; run `make targets`"
                ) from None

    def _tools(self, config: Config) -> tuple[str, tuple[str, ...]]:
        tools = cross_devices.tools(self.target.name, json.dumps(self.target.spec(config)))
        assert tools
        return tools

    def is_runnable(self, config: Config) -> bool:
        return self.target.device(config) != Device.NONE

    def with_kept_steps(self, config: Config, monitor: Monitor) -> Config:
        """Scalable vectors are in the loops by now, and need the processor that they were made for."""
        is_kept = config.target == self.target.name or config.is_tuned or monitor.begin(steps.PROCESSOR)
        return config if is_kept else config.but(target=self.target.name)

    def finish(self, library: Any, config: Config) -> None:
        if not self.is_runnable(config):
            library.inspect_source("asm")  # LLVM selects instructions only when it is asked for them

    def launched(self, kernels: Any, library: Any, config: Config, monitor: Monitor) -> Functions:
        compiler, emulator = self._tools(config)
        monitor.runs_on = "qemu" if emulator else ""
        monitor.announce(monitor.stage)  # it is still TVM's LLVM that writes the machine code
        return guests.load(library, compiler, emulator)

    def require_bundling(self, config: Config) -> None:
        require_own_architecture(self.target.name)
