"""Compiling for a GPU target of the generic pipeline, and handing its source to a launcher."""

import contextlib
import importlib.util
from abc import abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager
from typing import Any

import tvm

from mutfuzz.backends.monitor import Monitor
from mutfuzz.backends.tvm.targets.base import Builder, TvmTarget
from mutfuzz.backends.tvm.targets.common import bridge, rules
from mutfuzz.model.config import Config
from mutfuzz.model.verdict import Device
from mutfuzz.support.errors import MutfuzzError

# PyTorch imports it when it exports, which is fatal once a driver's LLVM is loaded.
if importlib.util.find_spec("triton"):
    importlib.import_module("triton")


class GpuBuilder(Builder):
    def __init__(self, target: TvmTarget) -> None:
        self.target = target

    def tvm_target(self, config: Config) -> Any:
        return tvm.target.Target(self.target.spec(config), host=self.target.host_spec(config))

    def validate(self, config: Config) -> None:
        self.target.device(config)

    def is_runnable(self, config: Config) -> bool:
        return self.target.device(config) != Device.NONE

    def scheduling(self, monitor: Monitor) -> AbstractContextManager[None]:
        return rules.as_steps(monitor)

    def require_bundling(self, config: Config) -> None:
        raise MutfuzzError(
            f"--target: a bundle carries TVM's runtime, and the one on PyPI has no part for {self.target.title}. "
            "Install mutfuzz on the machine with the device instead"
        )


class BridgedBuilder(GpuBuilder):
    """For a target whose kernels go to a driver."""

    @abstractmethod
    def implementations(self, config: Config) -> dict[str, str]:
        """Those that load, the first choice first: what the launcher calls each, by what a finding calls it."""

    def validate(self, config: Config) -> None:
        if self.is_runnable(config) and not self.implementations(config):
            raise MutfuzzError(f"--target {self.target.name}: its driver is installed, and does not load")

    @contextlib.contextmanager
    def building(self, config: Config, monitor: Monitor) -> Iterator[None]:
        bridge.stand_in_for_the_runtime(self.target.name)
        yield

    def checked_sources(self, kernels: Any, library: Any, config: Config) -> list[str]:
        return [source] if (source := bridge.device_code(library)[1]) else []

    def candidates(self, config: Config, monitor: Monitor) -> dict[str, str]:
        """The implementations, without the one that a second opinion is to check."""
        names = self.implementations(config)
        if not names:
            self.validate(config)
        if others := {name: known_as for name, known_as in names.items() if name != monitor.probe.not_on}:
            return others
        raise NotImplementedError("the device lacks a second implementation")
