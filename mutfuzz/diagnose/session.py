"""One user's model in the sandbox, and the questions that can be put to it."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

from mutfuzz.backends.monitor import IllFormed, Monitor, Probe, Step
from mutfuzz.diagnose.meter import Meter, Progress
from mutfuzz.diagnose.remote import jobs
from mutfuzz.diagnose.results import Result
from mutfuzz.inputs.source import DataSource, ModelSource
from mutfuzz.model.config import Config
from mutfuzz.model.evidence import Blame
from mutfuzz.model.verdict import REFERENCE, Device, Layer, Outcome, Verdict
from mutfuzz.runner.sandbox import Answer, Arguments, Died, Sandbox
from mutfuzz.support.errors import MutfuzzError
from mutfuzz.support.log import dropping


class Session:
    def __init__(
        self, sandbox: Sandbox, model: ModelSource, data: DataSource | None, seconds: float, progress: Progress
    ) -> None:
        self.sandbox, self.model, self.data = sandbox, model, data
        self._case = model, data
        self._seconds, self.meter = seconds, Meter(progress)

    def _call(self, job: Callable[[Monitor, *Arguments], Answer], *arguments: *Arguments) -> Answer:
        try:
            with self.sandbox.watched(self.meter.at_stage):
                return self.sandbox.call(job, *arguments, seconds=self._seconds)
        except Died as died:
            raise MutfuzzError(f"{self.model.path}: while it was loaded and run without the compiler, {died}") from None

    @cached_property
    def facts(self) -> dict[str, Any]:
        self.meter.begin(f"loading {self.model.path}")
        return self._call(jobs.describe, self._case)

    def check(
        self,
        config: Config,
        sample: int | None = None,
        probe: Probe | None = None,
        on_event: Callable[[Step | IllFormed], None] = lambda _: None,
    ) -> Result:
        """Judge the model on all of its data, or on the batch that holds `sample`. A traced test has events."""

        def on_progress(news: int | Step | IllFormed) -> None:
            if isinstance(news, int):
                self.meter.at_sample(news)
            else:
                on_event(news)

        if self.facts["invalid"]:
            return Result.of(config, Outcome(Verdict.INVALID, REFERENCE, message=self.facts["invalid"]))
        total = self.facts["samples"] if sample is None else None
        self.meter.begin(config.flags(), total, is_a_configuration=True)
        with self.sandbox.watched(self.meter.at_stage):
            result = self.sandbox.judge(
                jobs.check,
                self._case,
                config,
                sample,
                probe or Probe(),
                seconds=self._seconds,
                progress=on_progress,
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
            return self._call(jobs.layers, self._case, result.config, result.worst_sample)
        return []

    def examine_schedule(self, result: Result) -> Blame | None:
        self.meter.begin("interpreting the scheduled loops")
        with dropping("the examination died", MutfuzzError):
            return self._call(jobs.examine_schedule, self._case, result.config, Outcome(result.verdict, result.stage))
        return None

    def as_crash(self, config: Config | None = None, sample: int | None = None, *, exported: bool = False) -> bytes:
        self.meter.begin("capturing the model")
        return self._call(jobs.as_crash, self._case, config, sample, exported)
