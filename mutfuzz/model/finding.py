"""The record of a finding, as `finding.json` holds it."""

import hashlib
import re
from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Any, Literal, Self

from packaging.version import Version
from pydantic import BaseModel, ConfigDict, Field, PlainSerializer, PlainValidator, computed_field, model_validator

from mutfuzz.model.config import DEFAULT_BACKEND, Config
from mutfuzz.model.evidence import Evidence
from mutfuzz.model.graph import family
from mutfuzz.model.record import Words
from mutfuzz.model.severity import Exposure, Severity, Standing
from mutfuzz.model.source import Source, SuspectLine
from mutfuzz.model.trigger import Experiment, result_in_words
from mutfuzz.model.verdict import RUNTIME, Component, Device, Symptom, Verdict
from mutfuzz.support.versions import version_of

VERSION = 3
_SHOWN_LAYERS = 6
PRIVATE_NOTICE = "It holds values or names of yours, so it is private: git ignores it, and `export` refuses it."
ANY_OPERATOR = ANY_FRONTEND = "*"
STEP = "step:"  # starts the `operator` of a pattern that is about a schedule's primitive or a pass, and about no graph
WORDED = f"{STEP}words"  # the `operator` of a pattern whose error says all, whichever operator meets it
TYPED = f"{STEP}type"  # of one that any operator shows, with the dtype that its `traits` hold
DIES = "dies"  # the trait of such a pattern if the process dies in that very step
SECOND_SCRIPT = "tvmscript.py"  # the file of a finding that shows it without an importer
NO_DEVICE_STATUS = 77  # how a repro exits where it cannot be run
StoredConfig = Annotated[Config, PlainValidator(Config.read, dict), PlainSerializer(Config.record)]
Status = Literal["open", "reported", "fixed", "wont-fix"]


class DefectPattern(BaseModel):
    """Where a known defect may be in a graph. `triage.known` decides from examples whether it is."""

    model_config = ConfigDict(frozen=True)

    finding: str
    verdict: Verdict
    backend: str = DEFAULT_BACKEND
    frontend: str
    needs: Words  # of the configuration: passes, `fused`, `dynamic`, `cuda`, ...
    operator: str  # the one to take out
    traits: Words  # of that operator, as its trigger has them: arguments, a dtype, `negative`, `empty tensor`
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
    message: str = ""  # its first line, if the test neither succeeds nor fails as the finding does
    runs_on: str = ""

    @property
    def shows_it(self) -> bool:
        return self.verdict.is_finding and not self.message


class Finding(BaseModel):
    model_config = ConfigDict(extra="allow")

    version: int = VERSION
    id: str = Field(pattern=r"^[0-9a-f]{10}$")
    title: str
    verdict: Verdict
    routes: list[str]  # all that fail
    nodes: int
    ops: list[str]
    path: str = ""  # the folder; not stored

    config: StoredConfig  # that of the repro
    device: Device = Device.CPU  # that showed it
    runs_on: str | None = None  # the implementation of that device, such as `oclgrind`
    confirmed_by: list[str] = []  # other implementations that show it too, for this target or another
    moved_from: list[str] = []  # the target that it was found for, if another of its family stands for that
    is_for_a_processor: bool = False  # its device is no GPU
    stage: str
    component: Component
    culprit: str | None = None
    reason: str = ""  # what showed that this stage is at fault
    trigger: list[str] = []  # the conditions without which its test succeeds
    experiments: list[Experiment] | None = None  # the tests that measured them; none if that was never done
    lines: list[SuspectLine] = []  # that may hold the mistake, the likeliest first
    source: Source | None = None  # the first of them, or else the function at fault
    code: str = ""  # the line at `source`
    revision: str | None = None  # the commit that `source` refers to
    diff: str | None = None  # of the module, before and after the pass or schedule at fault
    base: str | None = None  # the build that does not have it, if `fuzz --base` found it
    commit: str | None = None  # that brought it since that build: its hash and subject
    workaround: str | None = None  # a change with which its test succeeds, in the compiler's own terms
    symptom: Symptom
    message: str
    site: str = ""
    metrics: dict[str, Any] = {}
    signature: list[str]  # what the id is the hash of
    evidence: Evidence | None = None  # what the signature follows from; none in a finding of format 1
    patterns: list[DefectPattern] = []
    matrix: list[Cell] = []
    cuda_only: bool = False
    kernel: str | None = None  # the faulty source of a kernel, if it is short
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
    came_back: str | None = None  # when that last happened, in the form of `found`
    url: str | None = None
    submitting: str | None = None  # the repository that a request went to whose reply never came
    aliases: list[str] = []  # other ids that mean this finding
    worst_seen: Severity | None = None  # of the failures of this mistake whose repros were not kept
    versions: dict[str, str] = {}  # replay's verdict by the compiler's build
    gpus: dict[str, str] = {}  # the verdict of each GPU that has run an emulator's finding, by its name

    @model_validator(mode="before")
    @classmethod
    def _as_stored(cls, document: Any) -> Any:
        """Leave out what is stored only for other readers of the file, and take in the fields of earlier formats."""
        if not isinstance(document, dict):
            return document
        fields = {key: value for key, value in document.items() if key not in cls.model_computed_fields}
        if "merged" in fields:
            fields["aliases"] = fields.pop("merged")
        if "component" not in fields:
            stage = fields.get("stage")
            fields["component"] = stage if stage in list(Component) else Component.PASS
        return fields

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

    def is_new_since(self, moment: datetime) -> bool:
        """A fixed defect that has come back is new again."""
        return datetime.fromisoformat(self.came_back or self.found).astimezone() >= moment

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
    def is_upstream(self) -> bool:
        """Whether the mistake is in the compiler as published, and not in a user's own pass or change."""
        return not (self.base or self.config.own_passes)

    @property
    def is_deep(self) -> bool:
        return self.component not in (Component.EXPORTER, Component.IMPORTER)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def severity(self) -> Severity:
        """That of its repro, or of a worse failure that was seen of the same mistake."""
        if self.evidence:
            hints, families = self.evidence.written.hints, self.evidence.written.families
        else:
            hints, families = frozenset[str](), frozenset(map(family, self.ops))
        traits = self.patterns[0].traits if self.patterns else frozenset()  # the others are of merged failures
        is_for_a_gpu = self.device != Device.CPU and not self.is_for_a_processor
        own = Exposure(
            self.verdict, self.symptom, hints, self.config, is_for_a_gpu, self.routes, families, traits
        ).severity
        return min(own, self.worst_seen or own, key=lambda severity: severity.rank)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def opt(self) -> int:
        return self.config.opt

    @computed_field  # type: ignore[prop-decorator]
    @property
    def passes(self) -> list[str]:
        return list(self.config.passes)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def target(self) -> str:
        return self.config.target

    @computed_field  # type: ignore[prop-decorator]
    @property
    def targets(self) -> list[str]:
        """Each on which it was seen, its own first."""
        in_the_matrix = (cell.target for cell in self.matrix if cell.shows_it)
        return list(dict.fromkeys([self.target, *in_the_matrix, *self.moved_from]))

    @computed_field  # type: ignore[prop-decorator]
    @property
    def backend(self) -> str:
        return self.config.backend

    @computed_field  # type: ignore[prop-decorator]
    @property
    def schedule(self) -> str:
        return self.config.schedule_origin

    def result_of(self, cell: Cell) -> str:
        """What happens in one cell of the matrix, in words."""
        return result_in_words(cell.verdict, is_alike=cell.shows_it)

    @property
    def standing(self) -> Standing:
        return Standing.of(self.verdict, self.severity, self.nodes)

    @property
    def precedence(self) -> tuple[object, ...]:
        """Of two repros of one finding, the lesser is kept. Any that can be shared goes before a private one."""
        is_explained = bool(self.evidence and self.evidence.cause)
        return (
            self.private,
            not self.minimized,
            self.standing,
            not is_explained,
            self.experiments is None,
            self.elements,
        )

    @property
    def users_own(self) -> dict[str, Any]:
        """The fields that outlive a replaced repro."""
        keys = ("status", "reopened", "came_back", "url", "submitting", "aliases", "versions", "gpus", "found")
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
            "trigger": [],
            "experiments": [],
            "matrix": [cell.model_copy(update={"message": cell.message and "private"}) for cell in self.matrix],
        }
        blanks |= dict.fromkeys(("diff", "kernel", "workaround", "nearest_pass", "first_divergence"))
        return self.model_copy(update={"title": title, **blanks})

    def summary(self) -> dict[str, Any]:
        keys = {"id", "title", "verdict", "routes", "opt", "passes", "target", "nodes", "ops", "path"}
        keys |= {"stage", "status", "url", "cuda_only", "backend", "component", "culprit", "aliases", "device"}
        keys |= {"severity", "schedule", "source", "workaround", "reopened", "found", "private", "trigger", "commit"}
        keys |= {"runs_on", "confirmed_by", "targets"}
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
    aliases: tuple[str, ...]
    severity: Severity
    standing: Standing | None  # none until it is minimized
    patterns: tuple[DefectPattern, ...]
    backend: str
    fixed_since: Version | None  # only while its status is `fixed`
    passes_on: tuple[str, ...]

    def is_fixed_on(self, build: str) -> bool:
        return self.fixed_since is not None and version_of(build) >= self.fixed_since
