"""Giving a module's kernels the schedules that `--schedule` asks for."""

import functools
import random
import traceback
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import tvm
from tvm import tirx

from mutfuzz.backends.monitor import Monitor
from mutfuzz.backends.tvm import metaschedule, own, schedules, settings, steps, targets, traces
from mutfuzz.backends.tvm.interpreter import calls_in
from mutfuzz.backends.tvm.primitives import drawing, recording
from mutfuzz.backends.tvm.primitives.culprits import Bench, first_line_against
from mutfuzz.backends.tvm.primitives.recording import Recorder
from mutfuzz.backends.tvm.schedules import Origin
from mutfuzz.backends.tvm.traces import Trace
from mutfuzz.inputs.usercode import unattended
from mutfuzz.model.config import Config
from mutfuzz.model.reach import PRIMITIVE
from mutfuzz.model.steering import RIGHT_LOOPS, Steering
from mutfuzz.support.errors import MutfuzzError, Rejected, rejecting
from mutfuzz.support.log import dropping

_MOST_REPAIRS = 4  # of one trace, in which known primitives go wrong


def validate(config: Config) -> None:
    value = config[settings.SCHEDULE]
    if schedules.pinned(value) is None and Origin.of(value) == Origin.DATABASE:
        metaschedule.records(value, targets.of(config).spec(config)["kind"])
    elif schedules.pinned(value) is None and Origin.of(value) == Origin.FUNCTION:
        own.schedule(value, config)


def has_threads(kernel: Any) -> bool:
    return isinstance(kernel, tirx.PrimFunc) and "Idx." in kernel.script()


def kernels_of(mod: Any) -> dict[str, Any]:
    """Those that take a schedule: the model itself if it is one, else those behind `call_tir` that have none yet."""
    if isinstance(mod["main"], tirx.PrimFunc):
        return {"main": mod["main"]}
    called = {
        str(call.args[0].name_hint): mod[call.args[0]] for name, call in calls_in(mod) if name == "relax.call_tir"
    }
    return {name: k for name, k in called.items() if not (k.attrs.get("tirx.is_scheduled") or has_threads(k))}


@dataclass(frozen=True)
class Scheduled:
    original: Any
    kernel: Any
    trace: Callable[[], Trace | None]  # None if some primitive cannot be written down


@dataclass
class Tuner:
    config: Config
    monitor: Monitor
    build: Callable[[Any], None]  # raises for a module of kernels that does not compile
    steering: Steering | None = None
    bench: Callable[[Any], Bench] = Bench  # for a kernel
    report: Callable[[Mapping[str, Trace]], None] = lambda _: None  # gets the traces so far, before each primitive
    applied: dict[str, Scheduled] = field(default_factory=dict)

    @property
    def _value(self) -> str:
        return self.config[settings.SCHEDULE]

    @property
    def _is_for_a_gpu(self) -> bool:
        return targets.of(self.config).default_schedule is not None

    def __call__(self, mod: Any) -> Any:
        mod, kernels, origin = mod.clone(), kernels_of(mod), Origin.of(self._value)
        is_pinned = schedules.pinned(self._value) is not None
        if origin == Origin.FUNCTION and not is_pinned:
            self.applied = self._by_the_function(kernels)
        else:
            firsts = {name: next(self._candidates(name, kernel), None) for name, kernel in kernels.items()}
            self.applied = {name: scheduled for name, scheduled in firsts.items() if scheduled}
        self.monitor.enter(steps.tuning(self.config).name)
        if origin == Origin.DATABASE and not (is_pinned or self.applied):
            raise NotImplementedError(
                f"{self._value} has no record for any kernel of this model, on this route and level"
            )
        for name, scheduled in self.applied.items():
            self._require_callable(scheduled)
            mod[name] = scheduled.kernel.with_attr("tirx.is_scheduled", True)
        return mod

    def _require_callable(self, scheduled: Scheduled) -> None:
        parameters = zip(scheduled.original.params, scheduled.kernel.params, strict=True)
        if not all(before.same_as(after) for before, after in parameters):
            raise NotImplementedError("the schedule changes the layout of a parameter, so its caller must change too")
        if self._is_for_a_gpu and not has_threads(scheduled.kernel):
            raise NotImplementedError("the schedule binds no loop to a thread, so a GPU cannot run it")
        if self._is_for_a_gpu and Origin.of(self._value) in (Origin.PRIMITIVES, Origin.FUNCTION):
            with dropping("its threads cannot be followed", Rejected), rejecting():
                bench = self.bench(scheduled.original)
                if (need := bench.need_of_cooperation(scheduled.kernel)) and bench.is_right(scheduled.kernel):
                    self.monitor.misuse = self.monitor.misuse or f"with this schedule, {need}"

    def _announce(self, schedule: Recorder, primitive: str) -> None:
        self.report(schedule.traces)
        self.monitor.announce(f"{schedules.STAGE}{primitive}")

    def _recorded(self, name: str, original: Any, schedule: Recorder) -> Scheduled:
        if Origin.of(self._value) in (Origin.PRIMITIVES, Origin.FUNCTION):
            self.monitor.misuse = self.monitor.misuse or schedule.misuse
        trace = schedule.traces.get(name, [])
        self.monitor.features.update(PRIMITIVE + traces.primitive(line) for line in trace)
        return Scheduled(original, schedule.mod[name], lambda: trace if schedule.is_whole else None)

    def _replayed(self, name: str, kernel: Any, trace: Trace) -> Iterator[Scheduled]:
        trace = trace if self._is_for_a_gpu else recording.without_threads(trace)
        schedule = recording.replayed(trace, name, kernel, self._announce)
        if schedule.traces.get(name):
            yield self._recorded(name, kernel, schedule)

    def _of_tvms(self, name: str, kernel: Any, schedule: Any) -> Scheduled:
        def trace() -> Trace:
            return recording.replayed(recording.lines_of(schedule, name), name, kernel).traces.get(name, [])

        return Scheduled(kernel, schedule.mod["main"], trace)

    def _candidates(self, name: str, kernel: Any) -> Iterator[Scheduled]:
        origin = Origin.of(self._value)
        if (pinned := schedules.pinned(self._value)) is not None:
            # Reduction changes what is fused, and so the kernels' names. Their blocks keep theirs.
            for trace in [pinned[name]] if name in pinned else pinned.values():
                if not schedules.is_of_format_2(trace):
                    yield from self._replayed(name, kernel, trace)
                elif name in pinned:
                    with dropping("it is for other loops", Rejected), rejecting():
                        yield self._of_tvms(name, kernel, metaschedule.applied(traces.as_tvms_json(trace), kernel))
        elif origin == Origin.PRIMITIVES:
            yield from self._replayed(name, kernel, self._drawn(name, kernel))
        elif origin == Origin.TUNING and metaschedule.is_tunable(kernel):
            spec, seed = targets.of(self.config).tuning_spec, schedules.seed(self._value)
            for candidate in metaschedule.candidates(kernel, spec, seed, self.monitor):
                with dropping("tuning would discard this candidate", Rejected), rejecting():
                    schedule = metaschedule.applied(candidate.trace, kernel)
                    self.build(tvm.IRModule({"main": schedule.mod["main"].with_attr("global_symbol", "main")}))
                    yield self._of_tvms(name, kernel, schedule)
        elif origin == Origin.DATABASE and (record := self._database.get(metaschedule.shape_of(kernel))) is not None:
            yield self._of_tvms(name, kernel, metaschedule.applied(record, kernel))

    @functools.cached_property
    def _database(self) -> dict[int, Any]:
        return metaschedule.records(self._value, targets.of(self.config).spec(self.config)["kind"])

    def _drawn(self, name: str, kernel: Any) -> Trace:
        """In a campaign, the interpreter looks at it, and takes out the primitives that are known to be wrong."""
        rng, target = random.Random(f"{schedules.seed(self._value)}:{name}"), targets.of(self.config)

        def of_metaschedule() -> Trace:
            drawn = metaschedule.candidates(kernel, target.tuning_spec, rng.randrange(1, 2**30), Monitor())
            return recording.lines_of(next(drawn), name) if metaschedule.is_tunable(kernel) else []

        def of_dlight() -> Trace:
            return drawing.dlights_trace(name, kernel, dict(steps.ANY_GPU))

        fatal = self.steering.fatal if self.steering else ()
        drawer = drawing.Drawer(
            name, kernel, rng, self._is_for_a_gpu, [of_metaschedule, of_dlight], self._announce, fatal
        )
        trace = drawer.draw()
        with dropping("the loops cannot be interpreted", Rejected, NotImplementedError):
            if self.steering and self.bench(kernel).is_right(drawer.scheduled, is_thorough=False):
                self.monitor.features.update([RIGHT_LOOPS] if trace else [])
            elif self.steering:
                return self._steered(name, kernel, trace)
        return trace

    def _steered(self, name: str, kernel: Any, trace: Trace) -> Trace:
        """The trace without the known primitives that make its loops wrong. It ends with any other that does."""
        assert self.steering
        is_right = functools.partial(self.bench(kernel).is_right, is_thorough=False)
        for _ in range(_MOST_REPAIRS):
            if (position := first_line_against(is_right, name, kernel, trace)) is None:
                return trace
            if traces.primitive(trace[position]) not in self.steering.wrong:
                return trace if self._is_for_a_gpu else trace[: position + 1]
            rest = trace[:position] + trace[position + 1 :]
            trace = recording.replayed(rest, name, kernel, self._announce).traces.get(name, [])
        return []

    def _by_the_function(self, kernels: Mapping[str, Any]) -> dict[str, Scheduled]:
        """It gets all kernels in one schedule. If it raises on that, it gets each alone, and may refuse some."""
        function, path = own.schedule(self._value, self.config), own.path_of(self._value, self.config, "--schedule")
        groups = [kernels, *({name: kernel} for name, kernel in kernels.items() if len(kernels) > 1)]
        applied, refusals = dict[str, Scheduled](), []
        for group in filter(None, groups):
            schedule = Recorder(tvm.IRModule(dict(group)), self._announce)
            try:
                with unattended(path):
                    function(schedule)
            except MutfuzzError:
                raise
            except Exception as error:  # noqa: BLE001 (it is the refusal)
                lines = [f.lineno for f in traceback.extract_tb(error.__traceback__) if f.filename == str(path)]
                cause = " ".join(str(error).strip().rpartition("Error message: ")[2].split())[:300]
                refusals.append(f"{path.name}{f', line {lines[-1]}' if lines else ''}: {type(error).__name__}: {cause}")
                continue
            changed = (name for name, kernel in group.items() if not schedule.mod[name].same_as(kernel))
            applied |= {name: self._recorded(name, group[name], schedule) for name in changed}
            if group is kernels:
                break
        if not applied:
            cause = f"the schedule is refused at {refusals[-1]}" if refusals else f"{self._value} changes no kernel"
            raise NotImplementedError(cause)
        return applied
