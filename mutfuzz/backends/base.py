"""What a compiler must offer to be tested: one package, whose modules follow the protocols below.

Every process imports `__init__`, `space`, `targets` and `errors`, so they import neither PyTorch nor the compiler.
`compiler`, `blame` and `sources` are imported only in the sandbox.

A protocol that is `runtime_checkable` is an ability that a backend may lack. It then leaves those functions out.
`scheduling` has more of them.
"""

import random
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, runtime_checkable

from mutfuzz.backends.monitor import Monitor
from mutfuzz.backends.target import Target
from mutfuzz.model.change import Bearing, Changed, Lead
from mutfuzz.model.config import Config
from mutfuzz.model.evidence import Blame, Spot
from mutfuzz.model.finding import Finding
from mutfuzz.model.matches import Matches
from mutfuzz.model.options import Option
from mutfuzz.model.source import Location
from mutfuzz.model.verdict import Component, Device, Outcome
from mutfuzz.oracle.promises import Promises
from mutfuzz.support.raised import Raised

if TYPE_CHECKING:
    from torch import Tensor

    from mutfuzz.backends.draft import ScriptDraft
    from mutfuzz.model.calls import Callee
    from mutfuzz.routes.exported import Exported


@dataclass(frozen=True)
class Tracker:
    """Where a project takes its bug reports, and in which form."""

    repository: str
    tags: Callable[[Finding], str]  # the start of a title
    template: str  # Jinja text that extends `issue.md`
    form: str = ""  # the file name of its bug template on GitHub
    path_of: Callable[[str], str] = str  # from the file of a `Source` to its path in the repository
    wants_a_person: bool = False  # it takes generated text only together with a person's own words


@dataclass(frozen=True)
class Advice:
    """Words for a workaround, in the compiler's own terms. Each function gives None for what no user would do."""

    for_change: Callable[[Config, Config], str | None]  # from a failing configuration to one that differs in one way
    for_leaving_out: Callable[[Blame], str | None] = lambda _: None  # the optional step at fault, of a stock pipeline


@dataclass(frozen=True)
class About:
    """`ABOUT` in the package's `__init__`."""

    title: str
    package: str  # as pip knows it
    modules: tuple[str, ...]  # that its scripts import, the compiler's own top package first
    tracker: Tracker
    single_thread: Mapping[str, str] = field(default_factory=dict)  # environment variables: for one thread, and caches
    problems: Callable[[], dict[str, str | None]] = dict  # of the installation, by what was looked at
    libraries: tuple[str, ...] = ()  # patterns, relative to its package, for compiled code that it loads from elsewhere
    describe: Callable[[Config], list[str]] = lambda _: []  # its own settings, in words for a title
    advice: Advice | None = None  # without it, a workaround is given in mutfuzz's flags
    is_opaque: bool = False  # it runs all of its steps in one call, so only blame can tell its failures apart
    is_a_reference: bool = False  # a dialect runs models on it, and has to do without it when it is under test
    promises: Promises = field(default_factory=Promises)
    mutations: Mapping[str, float] = field(default_factory=dict)  # that only it gets, each with how often it is drawn
    pattern_share: float = 0.7  # of new mutants, those that begin with one of the patterns in `FEEDS`
    swept_ways: tuple[tuple[str, bool], ...] = ()  # whose converters get every argument of every operator in turn
    own_routes: tuple[str, ...] = ()  # for models in its own language, which no exporter makes and no campaign mutates
    costs_by_level: bool = False  # and hardly by the size of a mutant, so reduction lowers the level first
    extra_mutations: int = 0  # in each new mutant: where size costs little, they share one compilation


@dataclass(frozen=True)
class Variation:
    """An option that a campaign sets now and then, of its own accord."""

    option: Option[Any]
    share: float
    draw: Callable[[random.Random], Any]
    unless: tuple[str, ...] = ()  # who chooses one of these options does not get it either
    as_users_do: bool = False  # such a test is compiled without the quick values
    along: Callable[[Config], Config] = lambda config: config  # what else changes with it
    only_if: Callable[[Config], bool] = lambda _: True  # whether it means anything there


@dataclass(frozen=True)
class Feed:
    """Where one of the mutator's patterns is worth testing."""

    passes: Mapping[str, float]  # those that match it, alone or several in a row, with the chance of such a test
    ways: Mapping[tuple[str, bool], float]  # the ways in that keep it intact, as in `WAY_SHARES`
    levels: Mapping[int, float] = field(default_factory=dict)  # the same as `passes`, for stock pipelines
    off_host: float = 0.0  # its weight among the tests for a target other than the host, where the host's is 1
    is_symbolic: bool = False  # what it is for happens only with `--dynamic`


@dataclass(frozen=True)
class Native:
    """How a campaign tests ONNX graphs that are mutated as such."""

    share: float  # of the time, at equal yield
    beginnings: Mapping[str, float]  # of new mutants: one `call` of an operator, a `pattern`, or a seed's `window`


class Space(Protocol):
    """`space`: the configurations."""

    OPTIONS: tuple[Option[Any], ...]  # its own
    LEVELS: Mapping[int, str]  # what each `--opt` means
    LEVEL_SHARES: Mapping[int, float]  # how often a campaign draws each, before it has learnt anything
    WAY_SHARES: Mapping[tuple[str, bool], float]  # the same for a route, and whether its graph is decomposed
    VARIATIONS: Sequence[Variation]
    FEEDS: Mapping[str, Feed]  # by pattern

    def optimizations(self, config: Config) -> tuple[str, ...]:
        """The optional steps that `opt` and `passes` ask for, in order."""

    def needs(self, config: Config) -> set[str]:
        """What `opt`, `passes` and `target` add to the plainest configuration, in words that never change."""

    def simpler(self, config: Config) -> Iterator[Config]:
        """With a lower `opt` or fewer `passes`, the simplest first."""

    def weight(self, config: Config) -> tuple[int, ...]:
        """Less for everything that `simpler` gives."""


@runtime_checkable
class ReadsOnnx(Protocol):
    """`space`, if the backend takes the `onnx` route."""

    ONNX_GRAPHS: Native


@runtime_checkable
class Preconditions(Protocol):
    """`space`, if some passes are not meant for every module."""

    def misuse(self, config: Config) -> str | None:
        """How the passes break a precondition, if they do. A failure is then no finding."""


@runtime_checkable
class Approximating(Protocol):
    """`space`, if some steps give up precision on purpose."""

    def precision(self, config: Config) -> float:
        """The epsilon to which a step of this configuration lowers precision, else 0."""


@runtime_checkable
class Interpreting(Protocol):
    """`space`, if `compile` heeds `Probe.interpreted`."""

    def is_about_the_graph(self, config: Config) -> bool:
        """Whether the configuration asks for nothing below the graph, so that interpreting it says nearly all."""


class Targets(Protocol):
    """`targets`, which a backend lacks if it compiles for the host alone."""

    def available(self) -> Mapping[str, Target]:
        """Every target, by its name."""

    def named(self, text: str) -> Target:
        """The target that a value of `--target` asks for. Raises MutfuzzError for an unknown one."""


class Errors(Protocol):
    """`errors`."""

    def read(self, raised: Raised) -> Outcome:
        """What an exception means: every field of the outcome but its stage."""


class Executable(Protocol):
    @property
    def runnable(self) -> bool:
        """Whether this machine has the device."""

    def run(self, inputs: Sequence["Tensor"]) -> list["Tensor"]:
        """Make one call, on the very tensors that a caller holds."""


@runtime_checkable
class Watchable(Protocol):
    """An executable whose kernels can be watched one by one."""

    def run_watched(self, inputs: Sequence["Tensor"], observe: Callable[["Tensor"], None]) -> list["Tensor"]:
        """Make one call, in which `observe` sees every tensor that a kernel writes."""


@runtime_checkable
class Savable(Protocol):
    """An executable that a bundle can carry."""

    def save(self, folder: Path) -> None:
        """Write `model.so`, and device code beside it, for the runtime alone to load."""


@runtime_checkable
class Stateful(Protocol):
    """An executable that has buffers or gradients."""

    def fresh(self) -> "Callee":
        """As it is before any call."""


@runtime_checkable
class Copying(Protocol):
    """An executable that works on its own copies of the tensors, and keeps those of its first call."""

    def first_outputs(self) -> list["Tensor"]:
        """As they are now."""

    def has_changed_inputs(self) -> bool: ...

    def has_overrun(self) -> bool:
        """Whether a kernel was seen to write outside its tensors."""


@dataclass(frozen=True)
class Payload:
    """What a bundle needs besides its cases."""

    files: dict[str, bytes]  # with a `__main__.py` that runs them
    libraries: list[str]  # the names under `libraries/`, in the order in which they are loaded


class Compiler(Protocol):
    """`compiler`."""

    def validate(self, config: Config) -> None:
        """Raise MutfuzzError for a pass or target that this compiler or machine cannot take."""

    def compile(self, exported: "Exported", config: Config, monitor: Monitor) -> Executable:
        """Asks `monitor.begin` before each step."""


@runtime_checkable
class Warming(Protocol):
    """`compiler`, if a first test leaves something slow for the first failure or schedule to pay."""

    def warm_up(self) -> None:
        """Pay it now, in the process that all others are forked from."""


@runtime_checkable
class Inventory(Protocol):
    """`compiler`, if it can list its parts. A campaign then shows which of them it has reached."""

    def parts(self) -> dict[str, list[str]]:
        """Their names, by the kinds of `model.reach`. A test reports the ones that it reaches as features."""


@runtime_checkable
class Devices(Protocol):
    """`compiler`, if the backend has a target other than the host."""

    def gpus(self) -> list[str]:
        """The names of this machine's GPUs. Asking must leave the process able to fork."""

    def device(self, config: Config) -> Device:
        """Where this configuration's kernels run."""

    def prepare_script(self, config: Config) -> None:
        """Set a fresh process up so that a script finds that device."""


@runtime_checkable
class Bundling(Protocol):
    """`compiler`, if its executables are `Savable`."""

    def architecture(self, config: Config) -> str | None:
        """The architecture that the device of a machine must have to run what this configuration compiles."""

    def payload(self, config: Config) -> Payload: ...


@dataclass(frozen=True)
class Witness:
    """What is known about a failing test."""

    expected: list["Tensor"]
    actual: list["Tensor"] | None  # none if the compiled model gave no result
    is_right: Callable[[list["Tensor"]], bool]  # of the first call's outputs
    passes: Callable[[Executable], bool] = lambda _: True  # the whole test, for another compilation of the model


class Examiner(Protocol):
    """`blame`: what can only be learnt inside the compiler. An opaque one needs only `examine`."""

    def examine(self, exported: "Exported", config: Config, witness: Witness) -> Blame | None:
        """Which of the steps that cannot be left out is at fault, if its modules show that."""

    def spot(self, exported: "Exported", config: Config, blame: Blame, outcome: Outcome) -> Spot | None:
        """The compiler's own operator at which the step at fault first goes wrong."""

    def examine_kernels(self, exported: "Exported", config: Config, witness: Witness) -> Blame | None:
        """`examine`, for another target's configuration whose graph is right on the CPU."""

    def faulty_kernel(self, exported: "Exported", config: Config, message: str) -> str | None:
        """The kernel's source to quote for a failure with this message, if it is short."""


@dataclass(frozen=True)
class Accusation:
    """A failure, and the step that is at fault."""

    blame: Blame
    outcome: Outcome
    operator: str  # the compiler's own at which that step goes wrong; else the family of the model's that matters most


class Locator(Protocol):
    """`sources`, which a backend may lack."""

    def locate(self, exported: "Exported", config: Config, accusation: Accusation) -> Location | None:
        """The place that a fix would change. None is better than a guess."""

    def diff(self, exported: "Exported", config: Config, blame: Blame) -> str | None:
        """A diff that shows what a pass or a schedule did to the module."""


@runtime_checkable
class PythonParts(Protocol):
    """`sources`, if parts of the compiler are written in Python. Their lines can then be watched and edited."""

    PACKAGE: Path

    def part_of(self, file: str) -> Component | None:
        """The part that a file belongs to; none for a file that only calls compiled code, or is not the compiler's."""

    def digest(self, exported: "Exported", config: Config, part: Component) -> int:
        """A hash of the module, once that part has done its work."""


@runtime_checkable
class Matching(Protocol):
    """`compiler`, if users can give it passes of their own."""

    def matches(self, name: str, config: Config) -> Matches:
        """What a pass looks for, as far as that can be seen."""


class Atlas(Protocol):
    """The compiler's source, read for what leads where."""

    def bearing(self, changed: Changed) -> Bearing: ...

    def spellings(self, operator: str) -> list[Lead]:
        """The operators of models that are imported as this one of the compiler's."""


@runtime_checkable
class Comparable(Protocol):
    """`changes`, if `fuzz --base` can compare two builds. Like `space`, it does not import the compiler."""

    COMPANIONS: tuple[str, ...]  # patterns for what is installed beside the package, and belongs to its build
    NATIVE_FOLDERS: tuple[str, ...]  # of a checkout, from which its libraries are built
    LIBRARY_VARIABLE: str  # of the environment, which names the folder to load them from

    def libraries(self, package: Path, *, is_under_test: bool = False) -> list[Path]:
        """The compiled libraries of a folder of the package. The environment may choose those under test."""

    def atlas(self, package: Path) -> Atlas: ...


class Scripts(Protocol):
    """`script`."""

    IMPORTS: Mapping[str, str]  # each import, with a pattern for the text that calls for it

    def compile_and_run(self, draft: "ScriptDraft") -> list[list[str]]:
        """Paragraphs that take the exported graph through the compiler, and leave its result in `actual`."""


@runtime_checkable
class ModuleScripts(Protocol):
    """`script`, if the backend promises writes."""

    def compile_module(self, draft: "ScriptDraft") -> list[str]:
        """The body of a function that takes `model`, and returns what to call instead."""
