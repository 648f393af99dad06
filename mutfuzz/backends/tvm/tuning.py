"""Giving kernels the schedules that MetaSchedule could have picked, or did.

Tuning skips a candidate whose trace does not replay, that a postprocessor refuses, or that does not build, and so
does this. An error of a schedule rule ends tuning, so that is raised.
"""

import contextlib
import functools
import json
import logging
import statistics
import sys
import types
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import tvm
import tvm_ffi
from tvm import s_tir, tirx
from tvm.s_tir import meta_schedule as ms

from mutfuzz.backends.monitor import Monitor
from mutfuzz.backends.tvm import schedules, settings, steps, targets, traces
from mutfuzz.backends.tvm.interpreter import calls_in
from mutfuzz.backends.tvm.traces import Trace
from mutfuzz.model.config import Config
from mutfuzz.support.errors import MutfuzzError, Rejected, brief, rejecting
from mutfuzz.support.log import dropping

_log = logging.getLogger(__name__)
_INTRINSICS = "tvm.s_tir.tensor_intrin"
_CANDIDATES = 4  # for one kernel, before it is left to the default schedule
_FAILED_SECONDS = 1e9  # a candidate that did not run is recorded with more than this


@contextlib.contextmanager
def _without_intrinsics() -> Iterator[None]:
    """A `TuneContext` imports them, which takes a minute. No target's `tuning_spec` makes it look one up."""
    stand_in = types.ModuleType(_INTRINSICS)
    sys.modules.setdefault(_INTRINSICS, stand_in)
    try:
        yield
    finally:
        if sys.modules[_INTRINSICS] is stand_in:
            del sys.modules[_INTRINSICS]


def _plain(trace: Any) -> Trace:
    return traces.from_json(*json.loads(json.dumps(trace.as_json(), default=lambda number: number.value)))


def _shape_of(kernel: Any) -> int:
    """Equal for kernels that differ only in names and attributes."""
    return int(tvm_ffi.structural_hash(tirx.PrimFunc(kernel.params, kernel.body)))


def _records(folder: str, kind: str) -> dict[int, Any]:
    """The trace of each workload's fastest record for this kind of target."""
    try:
        records = ms.database.JSONDatabase(work_dir=folder, allow_missing=False).get_all_tuning_records()
    except Exception as error:
        raise MutfuzzError(f"--schedule: {folder}: TVM cannot read this database: {brief(error)}") from error

    def seconds(record: Any) -> float:
        return statistics.mean(map(float, record.run_secs)) if record.run_secs else _FAILED_SECONDS

    usable = [r for r in records if seconds(r) <= _FAILED_SECONDS and (r.target is None or r.target.kind.name == kind)]
    if not usable:
        raise MutfuzzError(f"--schedule: {folder}: the database has no valid record for a target of kind {kind}")
    return {_shape_of(r.workload.mod["main"]): r.trace for r in sorted(usable, key=seconds, reverse=True)}


def validate(config: Config) -> None:
    value = config[settings.SCHEDULE]
    if schedules.is_database(value):
        _records(value, targets.of(config).spec(config)["kind"])


def _tasks(mod: Any) -> list[Any]:
    """The kernels that tuning takes on: those behind `call_tir`, with fixed sizes and no schedule yet."""
    called = (call.args[0] for operator, call in calls_in(mod) if operator == "relax.call_tir")
    return [name for name in dict.fromkeys(called) if _is_tunable(mod[name])]


def _is_tunable(kernel: Any) -> bool:
    shapes = [getattr(getattr(parameter, "ty", None), "shape", [None]) for parameter in kernel.params]
    is_static = all(isinstance(size, tirx.IntImm) for shape in shapes for size in shape)
    return is_static and not kernel.attrs.get("tirx.is_scheduled") and "threadIdx" not in kernel.script()


def _block_names(kernel: Any) -> set[str]:
    names: set[str] = set()
    tvm_ffi.structural_walk(kernel.body, (s_tir.SBlock, lambda block: names.add(str(block.name_hint))))
    return names


def fitted(trace: Trace, kernel: Any) -> Trace:
    """What is left of a trace if each instruction that does not apply to this kernel is skipped.

    A trace finds loops and blocks by their positions, so replayed strictly it would survive hardly any reduction.
    """
    if not traces.is_printable(trace):
        return traces.within(trace, _block_names(kernel))
    schedule = s_tir.Schedule(tvm.IRModule({"main": kernel}), seed=1, error_render_level="none")
    names: dict[str, Any] = {"sch": schedule}
    for step in trace:
        with dropping("an instruction no longer applies", Rejected), rejecting():
            result = eval(traces.call(step), names)  # its texts are literals
            if step.kind == "GetChildBlocks":
                result = [schedule.get_sblock(schedule.get(block).name_hint) for block in result]
            names.update(zip(step.outputs, result if isinstance(result, Sequence) else [result], strict=False))
    return traces.without(_plain(schedule.trace), ())


@dataclass
class Tuner:
    config: Config
    monitor: Monitor
    build: Callable[[Any], None]  # raises for a module of kernels that does not compile
    applied: dict[str, tuple[Trace, Any]] = field(default_factory=dict)  # with the kernel that each was applied to

    def __call__(self, mod: Any) -> Any:
        mod, value = mod.clone(), self.config[settings.SCHEDULE]
        is_database = schedules.is_database(value)
        for name in _tasks(mod):
            for trace in self._candidates(name.name_hint, mod[name]):
                if is_database:  # its record was measured, so whatever fails now is a defect
                    scheduled = self._scheduled(mod[name], trace)
                elif (scheduled := self._accepted(mod[name], trace)) is None:
                    continue
                self.applied[name.name_hint] = trace, mod[name]
                mod[name] = scheduled.with_attr("tirx.is_scheduled", True)
                break
        if is_database and not self.applied:
            raise NotImplementedError(f"{value} has no record for any kernel of this model, on this route and level")
        return mod

    @functools.cached_property
    def _database(self) -> dict[int, Any]:
        return _records(self.config[settings.SCHEDULE], targets.of(self.config).spec(self.config)["kind"])

    def _candidates(self, name: str, kernel: Any) -> Iterator[Trace]:
        value = self.config[settings.SCHEDULE]
        if (pinned := schedules.pinned(value)) is not None:
            yield from self._fitted(pinned, name, kernel)
        elif seed := schedules.seed(value):
            yield from self._drawn(kernel, seed)
        elif (record := self._database.get(_shape_of(kernel))) is not None:
            yield _plain(record)

    def _fitted(self, pinned: dict[str, Trace], name: str, kernel: Any) -> Iterator[Trace]:
        """Reduction changes what is fused, and so the kernels' names. Their blocks keep theirs."""
        names = _block_names(kernel)
        others = [trace for trace in pinned.values() if traces.blocks(trace) & names - {"root"}]
        for trace in [pinned[name]] if name in pinned else others:
            is_for_a_gpu = any(step.kind == "Bind" for step in trace)
            if (targets.of(self.config).default_schedule or not is_for_a_gpu) and (part := fitted(trace, kernel)):
                yield part

    def _drawn(self, kernel: Any, seed: int) -> Iterator[Trace]:
        self.monitor.enter(steps.DESIGN_SPACE)
        with _without_intrinsics():
            context = ms.TuneContext(
                kernel,
                target=tvm.target.Target(dict(targets.of(self.config).tuning_spec)),
                space_generator="post-order-apply",
                search_strategy=ms.search_strategy.ReplayTrace(max_fail_count=10),
                rand_state=seed,
                num_threads=1,
                logger=_log,
            )
        design_spaces = context.generate_design_space()
        self.monitor.enter(steps.TUNE.name)
        context.pre_tuning(max_trials=_CANDIDATES, num_trials_per_iter=1, design_spaces=design_spaces)
        for _ in range(_CANDIDATES):
            yield from (_plain(candidate.sch.trace) for candidate in context.generate_measure_candidates() or ())

    def _scheduled(self, kernel: Any, trace: Trace) -> Any:
        if any(step.kind == "Tensorize" for step in trace):
            __import__(_INTRINSICS)
        schedule = s_tir.Schedule(tvm.IRModule({"main": kernel}), seed=1)
        s_tir.Trace.apply_json_to_schedule(traces.to_json(trace), schedule)
        return schedule.mod["main"]

    def _accepted(self, kernel: Any, trace: Trace) -> Any:
        with dropping("tuning would discard this candidate", Rejected), rejecting():
            scheduled = self._scheduled(kernel, trace)
            if schedules.seed(self.config[settings.SCHEDULE]):
                self.build(tvm.IRModule({"main": scheduled.with_attr("global_symbol", "main")}))
            return scheduled
        return None
