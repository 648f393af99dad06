"""One user's model in the sandbox, and the questions that can be put to it."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any

from mutfuzz.config import Config
from mutfuzz.diagnose.meter import Meter, Progress
from mutfuzz.diagnose.results import Result
from mutfuzz.errors import MutfuzzError
from mutfuzz.inputs.source import DataSource, ModelSource
from mutfuzz.log import dropping
from mutfuzz.runner.sandbox import Died, Sandbox
from mutfuzz.verdict import REFERENCE, Device, Layer, Outcome, Verdict

_JOBS = "mutfuzz.diagnose.jobs"


class Session:
    def __init__(
        self, sandbox: Sandbox, model: ModelSource, data: DataSource | None, seconds: float, progress: Progress
    ) -> None:
        self.sandbox, self.model, self.data = sandbox, model, data
        self._seconds, self.meter = seconds, Meter(progress)

    def _call(self, job: str, *arguments: Any) -> Any:
        try:
            with self.sandbox.watched(self.meter.at_stage):
                return self.sandbox.call(f"{_JOBS}:{job}", (self.model, self.data), *arguments, seconds=self._seconds)
        except Died as died:
            raise MutfuzzError(f"{self.model.path}: while it was loaded and run without the compiler, {died}") from None

    @cached_property
    def facts(self) -> dict[str, Any]:
        self.meter.begin(f"loading {self.model.path}")
        return dict(self._call("describe"))

    def check(self, config: Config, sample: int | None = None, skipped: Iterable[str] = ()) -> Result:
        if self.facts["invalid"]:
            return Result.of(config, Outcome(Verdict.INVALID, REFERENCE, message=self.facts["invalid"]))
        total = self.facts["samples"] if sample is None else None
        self.meter.begin(config.flags(), total, is_a_configuration=True)
        with self.sandbox.watched(self.meter.at_stage):
            result: Result | Outcome = self.sandbox.judge(
                f"{_JOBS}:check",
                (self.model, self.data),
                config,
                sample,
                frozenset(skipped),
                seconds=self._seconds,
                progress=self.meter.at_sample,
                config=config,
            )
        self.meter.end()
        result = Result.of(config, result) if isinstance(result, Outcome) else result
        result.device = self.sandbox.device(config)
        is_poisoned = result.device == Device.GPU and result.verdict == Verdict.INCONCLUSIVE
        if result.verdict == Verdict.CRASH or is_poisoned:  # the next configuration must not inherit the damage
            self.sandbox.refresh()
        return result

    def layers(self, result: Result) -> list[Layer]:
        self.meter.begin("comparing layer by layer")
        with dropping("no error by depth", MutfuzzError):
            return list(self._call("layers", result.config, result.worst_sample))
        return []

    def as_crash(self, config: Config | None = None, sample: int | None = None, *, exported: bool = False) -> bytes:
        self.meter.begin("capturing the model")
        return bytes(self._call("as_crash", config, sample, exported))
