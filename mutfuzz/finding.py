"""The record of a finding, as `finding.json` holds it."""

import math
from dataclasses import dataclass
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from mutfuzz.config import Config
from mutfuzz.verdict import Symptom, Verdict

VERSION = 1
ANY_OPERATOR = "*"
NO_DEVICE_STATUS = 77  # how a repro exits where it cannot be run
Status = Literal["open", "reported", "fixed", "wont-fix"]


class Pattern(BaseModel):
    """Enough to recognize a known defect in a graph, without compiling anything."""

    model_config = ConfigDict(frozen=True)

    finding: str
    verdict: Verdict
    frontend: str
    needs: frozenset[str]  # of the configuration: passes, `fused`, `dynamic`, `cuda`, ...
    operator: str  # the one to take out
    traits: frozenset[str]  # of that operator: essential arguments, `negative`, `large`, a dtype
    beside: frozenset[str] = frozenset()  # other operators that must be in the graph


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

    config: Config  # that of the repro
    stage: str
    symptom: Symptom
    message: str
    site: str = ""
    metrics: dict[str, Any] = {}
    signature: list[str]  # what the id is the hash of
    patterns: list[Pattern] = []
    matrix: list[Cell] = []
    cuda_only: bool = False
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
    versions: dict[str, str] = {}  # replay's verdict by TVM version

    @property
    def size(self) -> tuple[bool, int, int]:
        """A smaller repro replaces a larger one."""
        return not self.minimized, self.nodes, self.elements

    def summary(self) -> dict[str, Any]:
        keys = {"id", "title", "verdict", "routes", "opt", "passes", "target", "nodes", "ops", "path"}
        return self.model_dump(mode="json", include=keys | {"stage", "status", "url", "cuda_only"})


@dataclass(frozen=True)
class Entry:
    """A finding with the files of its folder."""

    finding: Finding
    files: dict[str, bytes]


@dataclass(frozen=True, slots=True)
class Outline:
    """What a campaign needs of a finding. It holds one for each, for weeks, and a whole finding is six times as big."""

    id: str
    merged: tuple[str, ...]
    nodes: float  # infinite until it is minimized
    patterns: tuple[Pattern, ...]
    found_on: str  # a version of TVM
    is_fixed: bool
    passes_on: tuple[str, ...]

    @classmethod
    def of(cls, finding: Finding) -> "Outline":
        return cls(
            finding.id,
            tuple(finding.merged),
            finding.nodes if finding.minimized else math.inf,
            tuple(finding.patterns) if finding.minimized else (),
            finding.environment.get("tvm", ""),
            finding.status == "fixed",
            tuple(version for version, verdict in finding.versions.items() if verdict == Verdict.PASS),
        )
