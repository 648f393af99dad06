"""What came of one test."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

from mutfuzz.support.raised import Frame

# The stages that are not named after a pass.
REFERENCE, EXPORTER, IMPORTER, CODEGEN, RUNTIME = "reference", "exporter", "importer", "codegen", "runtime"
LATER = "later call"  # of an executable that has run before
DRIVER = "driver"  # announced while someone else's implementation of a device is at work
_RESEMBLES = 0.7  # the relative error up to which a tensor is recognizably a layer's


class Verdict(StrEnum):
    """In order of precedence: several results are summed up by the first verdict that any of them has."""

    WRONG_RESULT = "wrong-result"
    CRASH = "crash"
    TIMEOUT = "timeout"
    EXPORTER_BUG = "exporter-bug"
    INVALID = "invalid"
    INCONCLUSIVE = "inconclusive"
    NOT_RUN = "not-run"
    PASS = "pass"
    UNSUPPORTED = "unsupported"

    @property
    def is_finding(self) -> bool:
        return self in (Verdict.WRONG_RESULT, Verdict.CRASH, Verdict.TIMEOUT, Verdict.EXPORTER_BUG)


def overall(verdicts: Iterable[Verdict]) -> Verdict:
    return min(verdicts, key=list(Verdict).index)


class Symptom(StrEnum):
    NONE = ""
    VALUES = "values"
    SHAPE = "shape"
    DTYPE = "dtype"
    RAISED = "raised"
    DIED = "died"
    MEMORY = "memory"
    HUNG = "hung"
    OVERRUN = "overrun"  # a kernel wrote outside its tensors
    INPUT = "input changed"
    EARLIER = "earlier output changed"
    STATE = "state changed"  # the same call gives another result later, as when weights are overwritten
    WRITE = "wrong write"  # an input or a buffer is not as the model leaves it
    ALIAS = "shared memory"  # two tensors overlap where the model's do not, or the other way round
    GRADIENT = "gradient"

    @property
    def is_effect(self) -> bool:
        """It is in what a call does besides giving its outputs, and the model is meant to do that."""
        return self in (Symptom.WRITE, Symptom.ALIAS, Symptom.GRADIENT)

    @property
    def is_measured(self) -> bool:
        """It is an error of some size, which may be near the noise."""
        return self in (Symptom.VALUES, Symptom.WRITE, Symptom.GRADIENT)

    @property
    def is_damage(self) -> bool:
        """The first result is right, but memory has changed that should not have."""
        return self in (Symptom.OVERRUN, Symptom.INPUT, Symptom.EARLIER, Symptom.STATE)


class Kind(StrEnum):
    """Of the things that a caller can see after a call."""

    OUTPUT = "output"
    INPUT = "input"
    BUFFER = "buffer"
    GRADIENT = "gradient"
    EARLIER = "earlier output"  # one of the first call, as it is after the second


@dataclass(frozen=True)
class Part:
    """One tensor that a caller can see."""

    call: int  # from 0
    kind: Kind
    key: int | str  # the position of an input or output, or the name of a buffer or weight

    def __str__(self) -> str:
        if self.kind == Kind.GRADIENT:
            return f"the gradient of {'input' if isinstance(self.key, int) else 'the weight'} {self.key}"
        return f"{'the ' if self.kind == Kind.BUFFER else ''}{self.kind} {self.key}"


class Component(StrEnum):
    """The parts of a compilation, in order."""

    EXPORTER = "exporter"
    IMPORTER = "importer"
    PASS = "pass"  # a graph pass
    OPERATOR = "operator"  # its legalization or compute definition
    SCHEDULE = "schedule"
    LOWERING = "lowering"
    CODEGEN = "codegen"
    RUNTIME = "runtime"


class Device(StrEnum):
    """Where a test's kernels run."""

    CPU = "cpu"
    GPU = "gpu"
    EMULATED = "emulated"
    NONE = "none"  # they are only compiled


class Hint(StrEnum):
    """What a backend reads in an error, for those who cannot read its errors."""

    CORRUPTION = "corruption"  # an absurd allocation, say: memory is damaged
    NO_KERNEL = "no kernel"  # an operator was left without code
    VAGUE = "vague"  # many unrelated mistakes end in these words
    SILENT = "silent"  # it has no text, so its line of code stands in
    OWN_SITE = "own site"  # raised by a converter, pass or code generator itself, not by a routine that they share
    OWN_LINE = "own line"  # raised by a line of a converter itself, not by anything that the line calls
    ILL_FORMED = "ill-formed"  # a pass left an invalid module, and nothing went wrong afterwards
    OF_A_WHOLE_PASS = "of a whole pass"  # raised by a check of what a pass has returned, at no operator
    SATURATES = "saturates"  # accuracy is lost on this CPU, in a way that is documented and so no finding
    LOST_NAN = "lost NaN"  # by a compiler that does not say what it does with one
    MISUSE = "misuse"  # a pass was given a module that it is not meant for
    OLD = "old"  # a failure that is there without the user's pass or change too, and so no finding
    INVALID_SOURCE = "invalid source"  # a device's compiler refuses it, in words that name the mistake
    WATCHED = "watched"  # an emulator saw it in a running kernel; a real device may show nothing
    INTERPRETED = "interpreted"  # the graph is right, and no machine code was made of it


@dataclass(frozen=True)
class Outcome:
    verdict: Verdict
    stage: str | None = None
    symptom: Symptom = Symptom.NONE
    message: str = ""
    site: str = ""  # where the compiler raised, as file:function
    wording: str = ""  # the start of an error's message, without what varies between models
    hints: frozenset[Hint] = frozenset()
    lacks: str = ""  # what a code generator says that it cannot emit
    device: Device = Device.CPU
    runs_on: str = ""  # the implementation of that device, such as `oclgrind`
    confirmed_by: str = ""  # another one that shows the failure too, if a second opinion was asked for
    advice: str = ""  # what to try, if it is inconclusive
    metrics: dict[str, Any] = field(default_factory=dict)
    output: int = 0  # the output that `metrics` describe: the worst one
    parts: tuple[Part, ...] = ()  # what is wrong, unless that is an output of the first call
    notes: tuple[str, ...] = ()  # what a pass leaves open
    if_upheld: "Outcome | None" = None  # where two references disagree: what it is if a third takes the first's side
    excess: float = 0.0  # the error in units of the tolerance
    precision: float = 0.0  # the epsilon to which the generated code has loosened the tolerance
    features: frozenset[str] = frozenset()  # what the test reached in the compiler
    seconds: dict[str, float] = field(default_factory=dict)  # CPU time by stage
    frames: tuple[Frame, ...] = field(default=(), repr=False, compare=False)  # of an error; never stored

    @property
    def is_corruption(self) -> bool:
        """Damaged memory shows as anything: a signal one time, an absurd allocation the next."""
        return self.verdict == Verdict.CRASH and (self.symptom != Symptom.RAISED or Hint.CORRUPTION in self.hints)

    @property
    def needs_other_inputs(self) -> bool:
        """Whether the model's own inputs pass, and only a later call with others fails."""
        return self.stage == LATER and not self.symptom.is_damage

    @property
    def failure(self) -> str:
        """How it fails, as far as that is the same for every model that shows one defect."""
        if self.is_corruption:
            return "damaged memory"
        if self.symptom == Symptom.RAISED:
            return f"{self.site} {self.wording}"
        if self.symptom.is_damage or self.symptom.is_effect:
            return str(self.symptom)
        if self.symptom == Symptom.HUNG:
            return f"hangs in {self.stage}"
        return f"{self.verdict} {'in type' if self.symptom == Symptom.DTYPE else 'in values or shape'}"


def are_worded_alike(first: Outcome, other: Outcome) -> bool:
    """Whether two errors are one, if a script or another version of the compiler raised the second."""
    if Hint.SILENT in first.hints | other.hints:
        return (first.site, first.wording.split()[:1]) == (other.site, other.wording.split()[:1])
    if len(first.wording.split()) == 1:  # such as `KeyError: 0.25`
        return first.wording == other.wording
    return first.wording.split()[1:4] == other.wording.split()[1:4]


@dataclass(frozen=True)
class Layer:
    name: str
    op: str
    status: str  # agrees; fused (no kernel writes it, but a later layer agrees); differs
    error: float | None  # relative L2 distance of the nearest tensor that a kernel wrote


def first_divergence(layers: list[Layer]) -> str | None:
    """The first layer that differs; with the next ones if a kernel's output resembles theirs, and not its own."""
    run = [layer for layer in layers if layer.status == "differs"][:3]
    end = next((i for i, layer in enumerate(run) if layer.error is not None and layer.error < _RESEMBLES), 0)
    names = [f"{layer.name} ({layer.op})" for layer in run[: end + 1]]
    return f"{names[0]} or, fused with it, {', '.join(names[1:])}" if names[1:] else next(iter(names), None)
