"""The record of a finding, as `finding.json` holds it."""

import hashlib
from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, PlainSerializer, PlainValidator, computed_field, model_validator

from mutfuzz.config import DEFAULT_BACKEND, Config
from mutfuzz.evidence import Evidence, Words
from mutfuzz.verdict import RUNTIME, Component, Device, Symptom, Verdict

VERSION = 2
ANY_OPERATOR = "*"
NO_DEVICE_STATUS = 77  # how a repro exits where it cannot be run
StoredConfig = Annotated[Config, PlainValidator(Config.read, dict), PlainSerializer(Config.record)]
Status = Literal["open", "reported", "fixed", "wont-fix"]


class Pattern(BaseModel):
    """Where a known defect may be in a graph. `triage.masking` decides from examples whether it is."""

    model_config = ConfigDict(frozen=True)

    finding: str
    verdict: Verdict
    backend: str = DEFAULT_BACKEND
    frontend: str
    needs: Words  # of the configuration: passes, `fused`, `dynamic`, `cuda`, ...
    operator: str  # the one to take out
    traits: Words  # of that operator: essential arguments, `negative`, `large`, a dtype
    beside: Words = frozenset()  # other operators that must be in the graph
    needs_company: bool = False  # the operator does not fail alone
    failure: str = ""  # `Outcome.failure`; empty in a pattern of format 1
    examples: tuple[Words, ...] = ()  # all that was true of the operator, each time that it was seen to fail

    @property
    def key(self) -> str:
        """The same for patterns that differ only in their examples."""
        return hashlib.sha256(self.model_dump_json(exclude={"examples"}).encode()).hexdigest()[:16]


class Cell(BaseModel):
    """The minimal model's verdict in one configuration."""

    route: str
    opt: int
    target: str
    verdict: Verdict


class Finding(BaseModel):
    model_config = ConfigDict(extra="allow")

    version: int = VERSION
    id: str = Field(pattern=r"^[0-9a-f]{10}$")
    title: str
    verdict: Verdict
    routes: list[str]  # all that fail
    opt: int
    passes: list[str]
    target: str
    nodes: int
    ops: list[str]
    path: str = ""  # the folder; not stored

    config: StoredConfig  # that of the repro
    device: Device = Device.CPU  # that showed it
    stage: str
    component: Component
    culprit: str | None = None
    reason: str = ""  # what showed that this stage is at fault
    symptom: Symptom
    message: str
    site: str = ""
    metrics: dict[str, Any] = {}
    signature: list[str]  # what the id is the hash of
    evidence: Evidence | None = None  # what the signature follows from; none in a finding of format 1
    patterns: list[Pattern] = []
    matrix: list[Cell] = []
    cuda_only: bool = False
    kernel: str | None = None  # the faulty CUDA source, if it is short
    first_divergence: str | None = None
    nearest_pass: str | None = None
    repeats: tuple[int, int]  # failed so many times of so many, each in a fresh process
    minimized: bool = True  # false if time ran out, or the device was elsewhere
    elements: int
    graph: list[str]
    expected: list[float | None] = []  # some values around the first mismatch; null is not finite
    actual: list[float | None] = []
    history: list[str] = []
    environment: dict[str, str]
    found: str  # UTC, ISO 8601

    status: Status = "open"
    url: str | None = None
    submitting: str | None = None  # the repository that a request went to whose reply never came
    merged: list[str] = []  # ids that now mean this finding
    versions: dict[str, str] = {}  # replay's verdict by the compiler's version
    gpus: dict[str, str] = {}  # the verdict of each GPU that has run an emulator's finding, by its name

    @model_validator(mode="before")
    @classmethod
    def _from_format_1(cls, document: Any) -> Any:
        if isinstance(document, dict) and "component" not in document:
            stage = document.get("stage")
            document = {**document, "component": stage if stage in list(Component) else Component.PASS}
        return document

    @model_validator(mode="after")
    def _with_a_device(self) -> Self:
        """Before there was an emulator, kernels that ran had run on a GPU."""
        if self.config.cuda and self.device == Device.CPU:
            self.device = Device.GPU if self.needs_a_device else Device.NONE
        return self

    @property
    def needs_a_device(self) -> bool:
        """Whether it shows only when CUDA kernels run."""
        surfaced = self.evidence.written.surfaced if self.evidence else self.stage
        return self.config.cuda and (surfaced == RUNTIME or self.verdict == Verdict.WRONG_RESULT)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def backend(self) -> str:
        return self.config.backend

    @computed_field  # type: ignore[prop-decorator]
    @property
    def aliases(self) -> list[str]:
        return self.merged

    @property
    def size(self) -> tuple[bool, int, bool, int]:
        """A smaller repro replaces a larger one."""
        return not self.minimized, self.nodes, self.evidence is None, self.elements

    def summary(self) -> dict[str, Any]:
        keys = {"id", "title", "verdict", "routes", "opt", "passes", "target", "nodes", "ops", "path"}
        keys |= {"stage", "status", "url", "cuda_only", "backend", "component", "culprit", "aliases", "device"}
        return self.model_dump(mode="json", include=keys)


@dataclass(frozen=True)
class Entry:
    """A finding with the files of its folder."""

    finding: Finding
    files: dict[str, bytes]


@dataclass(frozen=True, slots=True)
class Outline:
    """What a campaign needs of a finding. It holds one for each, for weeks, and a whole finding is far bigger."""

    id: str
    merged: tuple[str, ...]
    nodes: float  # infinite until it is minimized
    patterns: tuple[Pattern, ...]
    backend: str
    found_on: str  # a version of the compiler
    is_fixed: bool
    passes_on: tuple[str, ...]
