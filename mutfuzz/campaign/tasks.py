"""What a coordinator and its workers say to each other. Nothing here names a file that both must see."""

import math
from dataclasses import dataclass, field
from typing import Any

from mutfuzz.campaign.backlog import Failure
from mutfuzz.campaign.focus.subject import Focus
from mutfuzz.model.config import Config
from mutfuzz.model.finding import DefectPattern, Entry
from mutfuzz.model.matches import Matches
from mutfuzz.model.verdict import Device, Verdict
from mutfuzz.mutate.recipe import Recipe, SeedSpec
from mutfuzz.runner.sandbox import Limits
from mutfuzz.triage.known.lessons import Sighting


@dataclass(frozen=True)
class Setup:
    seeds: dict[str, SeedSpec]
    limits: Limits
    routes: tuple[str, ...]
    built: dict[str, bytes] = field(default_factory=dict)  # seeds whose files a remote worker cannot read
    backends: tuple[str, ...] = ()
    focus: Focus | None = None


@dataclass(frozen=True)
class Plan:
    """One mutant, and the configurations to test it in."""

    recipe: Recipe
    configs: tuple[Config, ...]
    avoid: bool  # take out what is sure to fail for a known reason; else it is run, to check that
    one_way: bool = False  # the configurations repeat on several ways in; the first that takes the mutant will do
    on_kernels: bool = False  # each configuration is a random schedule for one of the mutant's kernels
    packs: bool = False  # it is likely to succeed, so it may share a module with others of its one configuration
    must_compile: bool = False  # machine code is under suspicion, so interpreting will not do
    scouts: bool = False  # stop before code generation unless it runs a changed function
    compares: bool = False  # if it succeeds, see whether the baseline makes another module of it


@dataclass(frozen=True)
class Prepare:
    """Check the user's seeds and configurations before anything is counted."""

    configs: tuple[Config, ...]
    seeds: tuple[str, ...]
    passes: tuple[str, ...] = ()  # to learn what they match


@dataclass(frozen=True)
class Fuzz:
    plans: tuple[Plan, ...]
    knowledge: bytes  # pickled once, not for every task
    uses_gpu: bool = False


@dataclass(frozen=True)
class Minimize:
    pending: int
    crash: bytes
    knowledge: bytes
    uses_gpu: bool = False
    local: dict[str, Any] = field(default_factory=dict)  # the options that a stored failure lacks
    operators: int = 0  # unknown for one that an earlier release queued
    is_public: bool = False  # it holds nothing of a user's
    seconds: float = math.inf  # that are left of the run
    is_hurried: bool = False  # many others are waiting


Task = Prepare | Fuzz | Minimize


@dataclass(frozen=True)
class Tested:
    recipe: Recipe
    config: Config
    verdict: Verdict | None  # none if nothing but known defects was in the mutant
    key: int = 0  # of the graph and the configuration
    seconds: float = 0.0
    operators: int = 0
    features: frozenset[str] = frozenset()  # only those that this worker has not reported before
    fired: frozenset[str] = frozenset()  # the steps that changed the module
    known: frozenset[str] = frozenset()
    masked: frozenset[str] = frozenset()  # the findings that were taken out before the test
    spared: frozenset[str] = frozenset()  # those that were left in to check that
    sightings: tuple[Sighting, ...] = ()
    message: str = ""
    failure: Failure | None = None
    device: Device = Device.CPU
    is_packed: bool = False
    is_interpreted: bool = False
    # In a focused campaign:
    reach: frozenset[str] = frozenset()  # the features that show how near it came
    differs: bool | None = None  # whether the baseline makes another module of it, if that was asked


@dataclass
class TaskResult:
    cpu_seconds: float = 0.0
    restarts: int = 0
    stages: dict[str, float] = field(default_factory=dict)  # CPU seconds in the exporters and the compiler
    devices: dict[str, Device] = field(default_factory=dict)  # of each target but the host, if it can be compiled for
    parts: dict[str, list[str]] = field(default_factory=dict)  # of the compilers, by their kind
    onnx_seeds: tuple[str, ...] = ()  # of the user's
    tested: list[Tested] = field(default_factory=list)
    entries: list[Entry] = field(default_factory=list)
    patterns: list[DefectPattern] = field(default_factory=list)  # each defect as the mutant had it
    known: set[str] = field(default_factory=set)
    unconfirmed: int = 0
    ran_out_of_time: bool = False
    matches: dict[str, Matches] = field(default_factory=dict)  # of the passes that were asked about, and can run
    reach: dict[str, frozenset[str]] = field(default_factory=dict)  # of each entry's test, in a focused campaign
    error: str = ""  # a bug in mutfuzz, which costs the task and no more


@dataclass(frozen=True)
class Lost:
    """A task whose worker is gone."""

    cause: str  # continues "a worker ..."
    is_stall: bool = False  # it had to be ended
