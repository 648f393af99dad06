"""What a compiler must offer to be tested: one package, with a module for each of the protocols below.

`__init__`, `space` and `errors` are imported by every process, so they import neither PyTorch nor the compiler.
`compiler` and `blame` are imported only in the sandbox.
"""

import random
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from mutfuzz.backends.monitor import Monitor
from mutfuzz.config import Config
from mutfuzz.evidence import Blame, Trigger
from mutfuzz.finding import Finding
from mutfuzz.options import Option
from mutfuzz.raised import Raised
from mutfuzz.verdict import Device, Outcome

if TYPE_CHECKING:
    from torch import Tensor

    from mutfuzz.backends.script import Draft
    from mutfuzz.routes.exported import Exported


@dataclass(frozen=True)
class Tracker:
    """Where a project takes its bug reports, and in which form."""

    repository: str
    tags: Callable[[Finding], str]  # the start of a title
    template: str  # Jinja text that extends `issue.md`


@dataclass(frozen=True)
class About:
    """`ABOUT` in the package's `__init__`."""

    title: str
    package: str  # as pip knows it
    modules: tuple[str, ...]  # that its scripts import, the compiler's own top package first
    tracker: Tracker
    single_thread: Mapping[str, str] = field(default_factory=dict)  # environment variables that ask for one
    problems: Callable[[], dict[str, str | None]] = dict  # of the installation, by what was looked at
    cuda_package: Path | None = None  # its `devices.prepare_script` sets a process up for a script that uses CUDA


@dataclass(frozen=True)
class Variation:
    """An option that a campaign sets now and then, of its own accord."""

    option: Option[Any]
    share: float
    draw: Callable[[random.Random], Any]
    unless: tuple[str, ...] = ()  # who chooses one of these options does not get it either
    as_users_do: bool = False  # such a test is compiled without the quick values


class Space(Protocol):
    """The configurations."""

    OPTIONS: tuple[Option[Any], ...]  # its own
    LEVELS: Mapping[int, str]  # what each `--opt` means
    LEVEL_SHARES: Mapping[int, float]  # how often a campaign draws each, before it has learnt anything
    WAY_SHARES: Mapping[tuple[str, bool], float]  # the same for a route, and whether its graph is decomposed
    VARIATIONS: Sequence[Variation]

    def parse_target(self, text: str) -> str:
        """Spell equal targets alike, and raise MutfuzzError for an unknown one."""

    def optimizations(self, config: Config) -> tuple[str, ...]:
        """The optional steps that `opt` and `passes` ask for, in order."""

    def needs(self, config: Config) -> set[str]:
        """What `opt`, `passes` and `target` add to the plainest configuration, in words that never change."""

    def simpler(self, config: Config) -> Iterator[Config]:
        """With a lower `opt` or fewer `passes`, the simplest first."""

    def weight(self, config: Config) -> tuple[int, ...]:
        """Less for everything that `simpler` gives."""

    def misuse(self, config: Config) -> str | None:
        """How the passes break a precondition, if they do. A failure is then no finding."""

    def precision(self, config: Config) -> float:
        """The epsilon to which a step lowers precision on purpose, else 0."""


class Errors(Protocol):
    def read(self, raised: Raised) -> Outcome:
        """What an exception means: every field of the outcome but its stage."""


class Executable(Protocol):
    @property
    def runnable(self) -> bool:
        """Whether this machine has the device."""

    def run(self, inputs: Sequence["Tensor"], observe: Callable[["Tensor"], None] | None = None) -> list["Tensor"]:
        """The outputs. `observe` sees every tensor that a kernel writes."""

    def save(self, folder: Path) -> None:
        """Write `model.so`, and device code beside it, for the runtime alone to load."""


@dataclass(frozen=True)
class Payload:
    """What a bundle needs besides its cases."""

    files: dict[str, bytes]  # with a `__main__.py` that runs them
    libraries: list[str]  # the names under `libraries/`, in the order in which they are loaded


class Compiler(Protocol):
    """`device` and `prepare_script` are needed only for CUDA targets, and `payload` only for bundles."""

    def validate(self, config: Config) -> None:
        """Raise MutfuzzError for a pass or target that this compiler or machine cannot take."""

    def compile(self, exported: "Exported", config: Config, monitor: Monitor) -> Executable:
        """Asks `monitor.begin` before each step."""

    def architecture(self, config: Config) -> str | None:
        """The GPU architecture that this configuration compiles for."""

    def devices(self) -> list[str]:
        """The names of the GPUs. Asking must leave the process able to fork."""

    def device(self, config: Config) -> Device:
        """Where kernels run in this CUDA configuration."""

    def prepare_script(self, config: Config) -> None:
        """Set a fresh process up so that a script finds that device."""

    def payload(self, config: Config) -> Payload: ...


@dataclass(frozen=True)
class Witness:
    """What is known about a failing test."""

    expected: list["Tensor"]
    actual: list["Tensor"] | None  # none if the compiled model gave no result
    is_right: Callable[[list["Tensor"]], bool]


class Examiner(Protocol):
    """`blame`: what can only be learnt inside the compiler."""

    def examine(self, exported: "Exported", config: Config, witness: Witness) -> Blame | None:
        """Which of the steps that cannot be left out is at fault, if its modules show that."""

    def trigger(self, exported: "Exported", config: Config, stage: str) -> Trigger | None:
        """The compiler's own operator at which `stage` raises or dies."""

    def examine_kernels(self, exported: "Exported", config: Config, witness: Witness) -> Blame | None:
        """`examine`, for a CUDA configuration whose graph is right on the CPU."""

    def faulty_kernel(self, exported: "Exported", config: Config, message: str) -> str | None:
        """The CUDA source to quote for a failure with this message, if it is short."""


class Scripts(Protocol):
    """`script`."""

    IMPORTS: Mapping[str, str]  # each import, with a pattern for the text that calls for it

    def compile_and_run(self, draft: "Draft") -> list[list[str]]:
        """Paragraphs that take the exported graph through the compiler, and leave its result in `actual`."""
