"""What a compiler must offer to be tested. A backend is one module with these names in it."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from mutfuzz.config import Config
from mutfuzz.verdict import CODEGEN, REFERENCE

if TYPE_CHECKING:
    from torch import Tensor

    from mutfuzz.routes.exporters import Exported


class DeepEnough(Exception):
    """A shallow test has come as far as it is meant to."""


@dataclass
class Monitor:
    """Follows one test. Stages are announced as they begin, so that a death can be placed."""

    announce: Callable[[str], None] = lambda stage: None
    progress: Callable[[Any], None] = lambda value: None
    quick: bool = False  # trade the machine code's speed for compile time
    coverage: bool = False
    shallow: bool = False  # only errors before code generation are of interest
    stepwise: bool = False  # report each operator as `progress`, then give the named passes the graph up to it
    stage: str = REFERENCE
    features: set[str] = field(default_factory=set)
    seconds: dict[str, float] = field(default_factory=dict)
    _since: float = field(default_factory=time.process_time)

    def enter(self, stage: str) -> None:
        if self.shallow and stage == CODEGEN:
            raise DeepEnough
        now = time.process_time()
        self.seconds[self.stage] = self.seconds.get(self.stage, 0.0) + now - self._since
        self.stage, self._since = stage, now
        self.announce(stage)


class Executable(Protocol):
    @property
    def runnable(self) -> bool:
        """Whether this machine has the device."""

    def run(self, inputs: Sequence["Tensor"], observe: Callable[["Tensor"], None] | None = None) -> list["Tensor"]:
        """The outputs. `observe` sees every tensor that a kernel writes."""

    def save(self, folder: Path) -> None:
        """Write `model.so`, and device code beside it, for the runtime alone to load."""


class Backend(Protocol):
    def validate(self, config: Config) -> None:
        """Raise MutfuzzError for a pass or target that this compiler or machine cannot take."""

    def compile(self, exported: "Exported", config: Config, monitor: Monitor) -> Executable: ...

    def architecture(self, config: Config) -> str | None:
        """The GPU architecture that this configuration compiles for."""

    def devices(self) -> list[str]:
        """The names of the GPUs."""
