"""Following one compilation, step by step."""

import contextlib
import resource
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from mutfuzz.model.reach import FIRED
from mutfuzz.model.verdict import CODEGEN, DRIVER, LATER, REFERENCE, Component
from mutfuzz.support.raised import Raised

IMPORTED = "operator:"  # the start of the feature that says that the imported module has an operator
FORM = "form:"  # of one for each kind of kernel that an interpreted graph would need
RAN = "ran:"  # and of one for a watched line, which goes on with `path:number`

Span = tuple[str, range]  # a file's path, and numbers of its lines


@dataclass(frozen=True)
class Step:
    name: str
    component: Component
    optional: bool = False  # an optimization: the model compiles without it


_LATER_CALL = Step(LATER, Component.RUNTIME)


@dataclass(frozen=True)
class IllFormed:
    """The module was well-formed before this step, and is not after it."""

    step: Step


@dataclass(frozen=True)
class Probe:
    """What is asked of a test besides its verdict."""

    coverage: bool = False  # collect what it reaches in the compiler
    firing: bool = False  # note which of the passes that were named change the module
    shallow: bool = False  # stop before code generation
    interpreted: bool = False  # interpret the graph that the named passes leave; no result of that is a finding
    trace: bool = False  # report every `Step` and `IllFormed` as progress
    skipped: frozenset[str] = frozenset()  # optional steps to leave out
    watched: tuple[Span, ...] | None = None  # note which of these lines run, and which operators are imported
    scouting: bool = False  # stop before code generation unless one of those lines has run
    second_opinion: bool = False  # a failure on one implementation of a device has to show on another too
    not_on: str = ""  # the implementation to do without

    @property
    def dissects(self) -> bool:
        """Whether no step may be taken from a cache."""
        return self.trace or bool(self.skipped)


class DeepEnough(Exception):
    """A shallow test has come as far as it is meant to."""


def _cpu_seconds() -> float:
    """With those of the programs that the compiler has run."""
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


@dataclass
class Monitor:
    """Stages are announced as they begin, so that a death can be placed."""

    announce: Callable[[str], None] = lambda stage: None
    progress: Callable[[Any], None] = lambda value: None
    probe: Probe = field(default_factory=Probe)
    stage: str = REFERENCE
    features: set[str] = field(default_factory=set)
    seconds: dict[str, float] = field(default_factory=dict)
    precision: float = 0.0  # the epsilon to which the generated code lowers precision, beyond `Space.precision`
    misuse: str | None = None  # how a step was given a module that it is not meant for
    unsafe: set[str] = field(default_factory=set)  # optional steps that have changed a module which they may break
    runs_on: str = ""  # the implementation of the device
    assumes_finite: str = ""  # why that device may do anything with an infinity, if it may
    left_open: dict[str, str] = field(default_factory=dict)  # steps that a language does not fully define, and how
    saturation: str | None = None  # how a kernel has lost accuracy on this CPU, in a way that its makers document
    ill_formed: tuple[Step, Raised] | None = None  # the first step that left one so, and what is wrong with it
    watch: Callable[[Step, Any], None] = lambda step, module: None  # sees what each step leaves
    watched_lines: set[tuple[str, int]] = field(default_factory=set)  # those of the probe that have run so far
    _is_later: bool = False
    _since: float = field(default_factory=_cpu_seconds)

    def enter(self, stage: str) -> None:
        if stage == CODEGEN and (self.probe.shallow or (self.probe.scouting and not self.watched_lines)):
            raise DeepEnough
        now = _cpu_seconds()
        self.seconds[self.stage] = self.seconds.get(self.stage, 0.0) + now - self._since
        self.stage, self._since = stage, now
        self.announce(stage)

    def fired(self, step: Step, *how: str) -> None:
        """The step has changed the module. Doing so in a new way, as `how` tells them apart, is coverage."""
        self.features.add(f"{FIRED}{step.name}")
        if how:
            self.features.add(f"rewrite:{step.name}:{','.join(how)}")

    def has_fired(self, name: str) -> bool:
        return f"{FIRED}{name}" in self.features

    @contextlib.contextmanager
    def later_call(self) -> Iterator[None]:
        """Whatever steps a call announces, they are of this stage."""
        self.begin(_LATER_CALL)
        self._is_later = True
        try:
            yield
        finally:
            self._is_later = False

    @contextlib.contextmanager
    def in_a_driver(self) -> Iterator[None]:
        """A death in here is not the compiler's."""
        self.announce(DRIVER)
        try:
            yield
        finally:
            self.announce(self.stage)

    def begin(self, step: Step) -> bool:
        """Call before each step, and run it only if the answer is yes."""
        if self._is_later:
            return True
        if step.optional and step.name in self.probe.skipped:
            return False
        self.enter(step.name)
        if self.probe.trace:
            self.progress(step)
        return True
