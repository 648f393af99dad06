"""The record of a finding, as `finding.json` holds it."""

import hashlib
import re
from dataclasses import dataclass
from enum import StrEnum
from typing import Annotated, Any, Literal, Self

from packaging.version import Version
from pydantic import BaseModel, ConfigDict, Field, PlainSerializer, PlainValidator, computed_field, model_validator

from mutfuzz.model.config import DEFAULT_BACKEND, Config
from mutfuzz.model.evidence import Evidence
from mutfuzz.model.graph import family
from mutfuzz.model.kinds import EXTENTS, GEOMETRY, STAPLES
from mutfuzz.model.record import Words
from mutfuzz.model.source import Source
from mutfuzz.model.verdict import RUNTIME, Component, Device, Symptom, Verdict
from mutfuzz.support.versions import version_of

VERSION = 3
_OTHER_DTYPE = re.compile(r"bool|(b?float|u?int)\d+\w*")  # a pattern names every dtype but float32
_SHOWN_LAYERS = 6
PRIVATE_NOTICE = "It holds values or names of yours, so it is private: git ignores it, and `export` refuses it."
ANY_OPERATOR = ANY_FRONTEND = "*"
NO_DEVICE_STATUS = 77  # how a repro exits where it cannot be run
StoredConfig = Annotated[Config, PlainValidator(Config.read, dict), PlainSerializer(Config.record)]
Status = Literal["open", "reported", "fixed", "wont-fix"]


class Severity(StrEnum):
    """The worst first."""

    HIGH = "high"
    MEDIUM = "medium"
    LOW = "low"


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
    source: Source | None = None
    code: str = ""  # the line at `source`
    revision: str | None = None  # the commit that `source` refers to
    diff: str | None = None  # of the module, before and after the pass or schedule at fault
    workaround: str | None = None  # a change that was tested and passes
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
    private: bool = False  # it holds values or names of a user's, or may
    screened: bool = True  # false for a finding of an earlier release, which replaced neither
    elements: int
    graph: list[str]
    expected: list[float | None] = []  # some values around the first mismatch; null is not finite
    actual: list[float | None] = []
    history: list[str] = []
    environment: dict[str, str]
    found: str  # UTC, ISO 8601

    withdrawn: str | None = None  # why it is no defect after all; only its id still leads to it
    status: Status = "open"
    reopened: str | None = None  # the build on which it came back after a fix, until someone sets its status
    url: str | None = None
    submitting: str | None = None  # the repository that a request went to whose reply never came
    merged: list[str] = []  # ids that now mean this finding
    versions: dict[str, str] = {}  # replay's verdict by the compiler's build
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
        is_for_a_gpu = re.search(r'^cuda$|"kind"\s*:\s*"cuda"', self.config.target)  # the only such target then
        if is_for_a_gpu and self.device == Device.CPU:
            self.device = Device.GPU if self._has_run else Device.NONE
        return self

    @model_validator(mode="after")
    def _with_what_earlier_releases_knew(self) -> Self:
        """They stored no workaround, but the matrix holds tested ones."""
        if "workaround" not in self.model_fields_set:
            passing = [cell for cell in self.matrix if cell.verdict == Verdict.PASS and cell.target == self.target]
            changes = (f"--opt {c.opt}" if c.route == self.config.route else f"--route {c.route}" for c in passing)
            self.workaround = next((f"Use `{flags}`" for flags in changes), None)
        return self

    @property
    def build(self) -> str:
        """Of the compiler that it was found on."""
        return self.environment.get(self.backend, "")

    @property
    def fixed_since(self) -> Version | None:
        """Return the version from which the finding must not fail, or None if it was never fixed."""
        if self.status != "fixed" and not self.reopened:
            return None
        found_on = version_of(self.build)
        passing = (version_of(build) for build, verdict in self.versions.items() if verdict == Verdict.PASS)
        return min((version for version in passing if version >= found_on), default=found_on)

    def regresses_on(self, build: str) -> bool:
        """Whether a failure on this build is the return of a fixed defect."""
        return self.fixed_since is not None and version_of(build) >= self.fixed_since

    @property
    def needs_a_device(self) -> bool:
        """Whether it shows only when kernels run on a device other than the host."""
        return self.device != Device.CPU and self._has_run

    @property
    def _has_run(self) -> bool:
        surfaced = self.evidence.written.surfaced if self.evidence else self.stage
        return surfaced == RUNTIME or self.verdict == Verdict.WRONG_RESULT

    @property
    def is_deep(self) -> bool:
        return self.component not in (Component.EXPORTER, Component.IMPORTER)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def severity(self) -> Severity:
        traits = frozenset().union(*(pattern.traits for pattern in self.patterns)) - {"mode=default", "bias", "groups"}
        is_wrong = self.verdict != Verdict.TIMEOUT and self.symptom in (Symptom.VALUES, Symptom.SHAPE, Symptom.DTYPE)
        is_wrong = is_wrong or self.symptom.is_damage or self.symptom.is_effect
        is_damage = self.symptom == Symptom.DIED or bool(self.evidence and self.evidence.written.shows_damage)
        is_ordinary = {family(op) for op in self.ops} <= STAPLES and traits <= EXTENTS | GEOMETRY
        is_unfused_for_a_device = self.device != Device.CPU and self.config.opt == 0  # users get it fused unasked
        if is_unfused_for_a_device or not self.config.is_stock:
            return Severity.MEDIUM if is_wrong else Severity.LOW
        if is_wrong or is_damage or is_ordinary:
            return Severity.HIGH
        return Severity.LOW if any(map(_OTHER_DTYPE.fullmatch, traits)) else Severity.MEDIUM

    @computed_field  # type: ignore[prop-decorator]
    @property
    def backend(self) -> str:
        return self.config.backend

    @computed_field  # type: ignore[prop-decorator]
    @property
    def schedule(self) -> str:
        return self.config.schedule_origin

    @computed_field  # type: ignore[prop-decorator]
    @property
    def aliases(self) -> list[str]:
        return self.merged

    @property
    def size(self) -> tuple[bool, bool, int, bool, int]:
        """A smaller repro replaces a larger one, and any that can be shared replaces a private one."""
        return self.private, not self.minimized, self.nodes, self.evidence is None, self.elements

    @property
    def users_own(self) -> dict[str, Any]:
        """The fields that outlive a replaced repro."""
        keys = ("status", "reopened", "url", "submitting", "merged", "versions", "gpus", "found")
        return {key: getattr(self, key) for key in keys}

    def shareable(self) -> "Finding":
        """For a page that others may see. Of a private finding, that leaves out all that can quote its model."""
        if not self.private:
            return self
        title = f"{' + '.join(self.ops[:3])}: a {self.verdict} that is private"
        blanks: dict[str, Any] = {
            "message": "",
            "metrics": {},
            "graph": [],
            "history": [],
            "expected": [],
            "actual": [],
        }
        blanks |= dict.fromkeys(("diff", "kernel", "workaround", "nearest_pass", "first_divergence"))
        return self.model_copy(update={"title": title, **blanks})

    def summary(self) -> dict[str, Any]:
        keys = {"id", "title", "verdict", "routes", "opt", "passes", "target", "nodes", "ops", "path"}
        keys |= {"stage", "status", "url", "cuda_only", "backend", "component", "culprit", "aliases", "device"}
        keys |= {"severity", "schedule", "source", "workaround", "reopened", "found", "private"}
        return self.model_dump(mode="json", include=keys)


@dataclass(frozen=True)
class Entry:
    """A finding with the files of its folder."""

    finding: Finding
    files: dict[str, bytes]
    layers: tuple[str, ...] = ()  # of a user's model, by their own names: for the terminal, and never stored

    @property
    def whereabouts(self) -> str:
        shown = ", ".join(self.layers[:_SHOWN_LAYERS])
        more = len(self.layers) - _SHOWN_LAYERS
        return f"In your model it is at {shown}" + (f" and {more} more." if more > 0 else ".")


@dataclass(frozen=True, slots=True)
class Outline:
    """What a campaign needs of a finding. It holds one for each, for weeks, and a whole finding is far bigger."""

    id: str
    merged: tuple[str, ...]
    nodes: float  # infinite until it is minimized
    patterns: tuple[Pattern, ...]
    backend: str
    fixed_since: Version | None  # only while its status is `fixed`
    passes_on: tuple[str, ...]

    def is_fixed_on(self, build: str) -> bool:
        return self.fixed_since is not None and version_of(build) >= self.fixed_since
