"""What the folder of one of TVM's targets holds.

`target.py` sets `TARGET` to a `TvmTarget`. Every process imports it, so it imports neither PyTorch nor TVM.
`build.py` sets `BUILDER` to a `Builder`, and is imported only in the sandbox.
`devices.py` is a `DeviceChooser`; every target but the host has one.
`blame.py` is a `KernelExaminer`; a target may lack it.
"""

import contextlib
import importlib
import importlib.util
import inspect
import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Protocol, cast

from mutfuzz.backends.base import Witness
from mutfuzz.backends.monitor import Monitor
from mutfuzz.backends.target import Target
from mutfuzz.backends.tvm.settings import FUSED_FROM, LLVM_OPT, STOCK
from mutfuzz.model.config import Config
from mutfuzz.model.evidence import Blame
from mutfuzz.model.verdict import Device, Hint, Outcome, Verdict
from mutfuzz.support.errors import MutfuzzError

if TYPE_CHECKING:
    from mutfuzz.routes.exported import Exported

Functions = dict[str, Callable[..., Any]]  # of a library, by name
Spec = Mapping[str, Any]  # what `tvm.target.Target` takes


@dataclass(frozen=True)
class ErrorRules:
    """Patterns for the exceptions of a target's toolchain and devices, each searched in "Type: message"."""

    # The first that matches decides. What a device cannot show is `NOT_RUN`, and its own trouble is `INCONCLUSIVE`.
    verdicts: tuple[tuple[str, Verdict], ...] = ()
    hints: Mapping[Hint, str] = field(default_factory=dict)
    noise: tuple[str, ...] = ()  # text to cut from a message, such as warnings


@dataclass(frozen=True)
class Launcher:
    """How a repro script runs a library for which TVM has no runtime. `common/__init__.py` says more."""

    modules: tuple[Path, ...]  # that it holds a copy of
    setup: list[str]  # its lines ahead of the compilation
    requirement: list[str]  # those that end it if this machine lacks the device
    arguments: str  # of `load`, after the library


@dataclass(frozen=True)
class Runtime:
    """What a bundle carries for a target, besides TVM's own runtime."""

    libraries: tuple[Path, ...] = ()  # in the order in which they are loaded
    packages: tuple[str, ...] = ()  # whose licenses cover them
    modules: tuple[Path, ...] = ()  # Python files that the bundle's runner imports


class DeviceChooser(Protocol):
    """`replay` loads this module by its path into Pythons that have no mutfuzz, so it imports nothing of mutfuzz."""

    NoDevice: type[Exception]

    def device_for(self, wish: str, target: str) -> str:
        """`gpu`, `emulated` or `none` for these values of `--device` and `--target`. Raises `NoDevice`."""

    def prepare_script(self, device: str, target: str) -> None:
        """Set a fresh process up so that a repro script finds that device."""


class KernelExaminer(Protocol):
    """What only a look at a target's own kernels can tell."""

    def examine(self, exported: "Exported", config: Config, witness: Witness) -> Blame | None:
        """The step at fault, for a graph that is right on the host."""

    def faulty_kernel(self, exported: "Exported", config: Config, message: str) -> str | None:
        """The source to quote for a failure with this message, if it is short."""


class Builder(ABC):
    """How a target is compiled. The defaults add nothing to `tvm.compile`."""

    setup_errors: tuple[type[Exception], ...] = ()  # a run that raises one says that this machine is not set up

    @abstractmethod
    def tvm_target(self, config: Config) -> Any:
        """The `tvm.target.Target`, with its host."""

    @abstractmethod
    def validate(self, config: Config) -> None:
        """Raise MutfuzzError if this machine cannot compile for it, or lacks the device that is asked for."""

    @abstractmethod
    def is_runnable(self, config: Config) -> bool:
        """Whether this machine can run what is compiled."""

    def scheduling(self, monitor: Monitor) -> AbstractContextManager[None]:
        """A context for the graph passes, in which the target can make steps of its schedule rules."""
        return contextlib.nullcontext()

    def with_kept_steps(self, config: Config, monitor: Monitor) -> Config:
        """The configuration to generate code for, where leaving out one of the target's steps changes it."""
        return config

    def require_types(self, kernels: Any) -> None:  # noqa: B027
        """Raise NotImplementedError for a tensor whose dtype the target's language lacks."""

    def building(self, config: Config, monitor: Monitor) -> AbstractContextManager[None]:
        """A context for code generation, in which the target can hook TVM's compiler and devices."""
        return contextlib.nullcontext()

    def checked_sources(self, kernels: Any, library: Any, config: Config) -> list[str]:
        """The source that was generated for the device, if any. Raises for code that its compiler refuses."""
        return []

    def finish(self, library: Any, config: Config) -> None:  # noqa: B027
        """Do the part of code generation that TVM puts off, if no run is going to do it."""

    def launched(self, kernels: Any, library: Any, config: Config, monitor: Monitor) -> Functions | None:
        """What the virtual machine calls in the place of a library that TVM itself cannot run on the device.

        It names the implementation in `monitor.runs_on`. With `has_two_devices`, it heeds `monitor.probe.not_on`.
        """
        return None

    def require_bundling(self, config: Config) -> None:  # noqa: B027
        """Raise MutfuzzError, with what is missing, unless a bundle can be made for it here."""

    def precision(self, sources: list[str]) -> float:
        """The epsilon to which this generated source may lower precision, else 0."""
        return 0.0

    def gpus(self) -> list[str]:
        """The names of this machine's GPUs for the target. Asking must leave the process able to fork."""
        return []

    def architecture(self, config: Config) -> str | None:
        """The architecture that the device of a machine must have to run a bundle."""
        return None

    def device_files(self, sources: list[str], config: Config) -> dict[str, bytes]:
        """Compiled device code, by file name, for a bundle to carry beside a model's library."""
        return {}

    def runtime(self) -> Runtime:
        return Runtime()


class TvmTarget(Target, ABC):
    """The facts about one of TVM's targets, and its lines of a repro script."""

    specs: Mapping[str, Spec]  # by each word that `--target` takes for it, its `name` among them
    tuning_spec: Spec = MappingProxyType({"kind": "llvm", "num-cores": 4})  # the target that schedules are drawn for
    device_name = "cpu"  # `tvm.cpu()` is the device that holds its tensors
    fuses_by_default = False  # `tvm.compile` takes the fused pipeline unasked
    # If kernels must be bound to threads before they can run: an expression for the pass that does so.
    default_schedule: str | None = None
    errors = ErrorRules()
    is_for_vectors = False  # campaigns give it `--schedule vectorize` too
    near_words: tuple[str, ...] = ()  # that users may try for it, and that get it suggested

    def takes(self, spec: Spec) -> bool:
        """Whether a `--target` that is given as JSON is one of this target's."""
        return bool(spec.get("kind") == self.specs[self.name]["kind"])

    def spec(self, config: Config) -> dict[str, Any]:
        return dict(self.specs.get(config.target) or json.loads(config.target))

    def host_spec(self, config: Config) -> dict[str, Any]:
        """The target of the code that runs on the host's processor."""
        level = {} if config[LLVM_OPT] == LLVM_OPT.default else {"opt-level": config[LLVM_OPT]}
        return {"kind": "llvm", **level}

    def as_shipped(self, config: Config) -> Config:
        """Where `tvm.compile` fuses unasked, the lower levels are pipelines of mutfuzz's own."""
        is_plain = config.opt <= FUSED_FROM and not (config.passes or config.is_tuned)
        return config.but(opt=FUSED_FROM).with_value(STOCK, True) if self.fuses_by_default and is_plain else config

    @property
    def device_source(self) -> str:
        """An expression for the device that holds the tensors."""
        return f"tvm.{self.device_name}()"

    @abstractmethod
    def definition(self, config: Config) -> list[str]:
        """The lines of a script that set `target`."""

    def launcher(self, config: Config, outcome: Outcome) -> Launcher | None:
        return None

    def before_compiling(self, outcome: Outcome, pipeline: str) -> list[str]:
        """The lines of a script that check `mod` for what `tvm.compile` would let through."""
        return []

    def after_compiling(self, config: Config, outcome: Outcome) -> list[str]:
        """The lines of a script that end it if this machine cannot run `executable`."""
        return []

    def device(self, config: Config) -> Device:
        """Where kernels run on this machine. Only the sandbox may ask."""
        if self.is_host:
            return Device.CPU
        try:
            return Device(self.devices.device_for(config.device, config.target))
        except self.devices.NoDevice as error:
            raise MutfuzzError(f"--device {config.device}: {error}") from None

    @property
    def devices_folder(self) -> Path | None:
        return None if self.is_host else Path(inspect.getfile(type(self))).parent

    @property
    def _package(self) -> str:
        return type(self).__module__.rpartition(".")[0]

    @cached_property
    def builder(self) -> Builder:
        return cast(Builder, importlib.import_module(f"{self._package}.build").BUILDER)

    @cached_property
    def devices(self) -> DeviceChooser:
        return cast(DeviceChooser, importlib.import_module(f"{self._package}.devices"))

    @cached_property
    def examiner(self) -> KernelExaminer | None:
        module = f"{self._package}.blame"
        return cast(KernelExaminer, importlib.import_module(module)) if importlib.util.find_spec(module) else None
