"""What `check` reports."""

from typing import Any

from pydantic import BaseModel, Field

from mutfuzz.model.config import Config
from mutfuzz.model.finding import StoredConfig
from mutfuzz.model.verdict import Device, Hint, Layer, Outcome, Verdict, overall

INVALID_MODEL, SATURATION = "invalid-model", "saturation"


class ChangedSample(BaseModel):
    index: int
    name: str | None = None  # of the image file
    label: int | None = None
    reference: int
    predicted: int
    near_tie: bool  # the reference scores the two classes alike, within rounding


class Accuracy(BaseModel):
    """Shares from 0 to 1; those that need labels are null without them."""

    samples: int
    reference_top1: float | None
    reference_top5: float | None
    top1: float | None
    top5: float | None
    disagreements: int  # samples whose top class changed
    near_ties: int  # of those
    top5_disagreements: int  # samples whose five top classes changed
    classes: int
    labels_from_one: bool = False  # they seem to count from 1, where the model's classes count from 0
    changed: list[ChangedSample]  # the first hundred


class Result(BaseModel):
    backend: str
    route: str
    opt: int
    passes: list[str]
    target: str
    dynamic: bool
    schedule: str = "default"
    device: Device = Device.CPU
    runs_on: str | None = None  # the implementation of that device, such as `oclgrind`
    verdict: Verdict
    stage: str | None
    message: str
    advice: str = ""  # what to try, if it is inconclusive
    notes: list[str] = []  # what a pass leaves open
    metrics: dict[str, Any]
    accuracy: Accuracy | None = None
    ignores_input: bool = False  # the compiled model's output is constant where the reference's is not
    idle_passes: list[str] = []  # those of `passes` that changed nothing, and so were not tested
    worst_sample: int | None = None
    config: StoredConfig = Field(exclude=True)
    hints: frozenset[Hint] = Field(default=frozenset(), exclude=True)

    @classmethod
    def of(cls, config: Config, outcome: Outcome, **more: Any) -> "Result":
        return cls(
            config=config,
            hints=outcome.hints,
            backend=config.backend,
            route=config.route,
            opt=config.opt,
            passes=list(config.passes),
            target=config.target,
            dynamic=config.dynamic,
            schedule=config.schedule_origin,
            verdict=outcome.verdict,
            stage=outcome.stage,
            message=outcome.message,
            advice=outcome.advice,
            notes=list(outcome.notes) if outcome.verdict == Verdict.PASS else [],
            metrics=outcome.metrics,
            **more,
        )


class Diagnosis(BaseModel):
    kind: str
    text: str
    next: str | None = None  # a command
    layer: str | None = None
    first_failing_opt: int | None = None
    culprit_pass: str | None = None
    culprit_primitive: str | None = None  # of a schedule
    workaround: str | None = None  # a change of settings with which the model passes on all of its data


class CheckResult(BaseModel):
    verdict: Verdict
    results: list[Result]
    diagnosis: Diagnosis
    reference: str = ""  # what computed the expected results
    notes: list[str] = []
    layers: list[Layer] = []
    saved: str | None = None
    status: int = 0  # with which `mutfuzz check` exits


def exit_status(results: list[Result], diagnosis: Diagnosis, strict: bool) -> int:
    verdicts = {result.verdict for result in results}
    if overall(verdicts).is_finding or diagnosis.kind == SATURATION:
        return 1
    if diagnosis.kind == INVALID_MODEL:
        return 2
    has_gaps = not verdicts.isdisjoint({Verdict.INCONCLUSIVE, Verdict.NOT_RUN})
    return 3 if Verdict.PASS not in verdicts or (strict and has_gaps) else 0
