"""The schedules that MetaSchedule could have picked, or did."""

import logging
import statistics
from collections.abc import Iterator, Mapping
from typing import Any

import tvm
import tvm_ffi
from tvm import s_tir, tirx
from tvm.s_tir import meta_schedule as ms

from mutfuzz.backends.monitor import Monitor
from mutfuzz.backends.tvm import intrinsics, steps
from mutfuzz.support.errors import MutfuzzError, brief

_log = logging.getLogger(__name__)

_CANDIDATES = 4  # for one kernel, before it is left to the default schedule
_FAILED_SECONDS = 1e9  # a candidate that did not run is recorded with more than this


def shape_of(kernel: Any) -> int:
    """Equal for kernels that differ only in names and attributes."""
    return int(tvm_ffi.structural_hash(tirx.PrimFunc(kernel.params, kernel.body)))


def records(folder: str, kind: str) -> dict[int, Any]:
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
    return {shape_of(r.workload.mod["main"]): r.trace for r in sorted(usable, key=seconds, reverse=True)}


def is_tunable(kernel: Any) -> bool:
    shapes = [getattr(getattr(parameter, "ty", None), "shape", [None]) for parameter in kernel.params]
    return all(isinstance(size, tirx.IntImm) for shape in shapes for size in shape)


def candidates(kernel: Any, target: Mapping[str, Any], seed: int, monitor: Monitor) -> Iterator[Any]:
    """Schedules as tuning draws them. An error of a schedule rule ends tuning, so that is raised."""
    stage = monitor.stage
    monitor.enter(steps.DESIGN_SPACE)
    # A `TuneContext` imports them, though no target's `tuning_spec` makes it look one up.
    with intrinsics.only_those_asked_for():
        context = ms.TuneContext(
            kernel,
            target=tvm.target.Target(dict(target)),
            space_generator="post-order-apply",
            search_strategy=ms.search_strategy.ReplayTrace(max_fail_count=10),
            rand_state=seed,
            num_threads=1,
            logger=_log,
        )
    design_spaces = context.generate_design_space()
    monitor.enter(stage)
    context.pre_tuning(max_trials=_CANDIDATES, num_trials_per_iter=1, design_spaces=design_spaces)
    for _ in range(_CANDIDATES):
        yield from (candidate.sch for candidate in context.generate_measure_candidates() or ())


def applied(trace: Any, kernel: Any) -> Any:
    """The schedule that a trace gives, which is one of TVM's or the same as JSON."""
    if "tensorize" in str(trace).lower():
        __import__(intrinsics.PACKAGE)
    schedule = s_tir.Schedule(tvm.IRModule({"main": kernel}), seed=1)
    if isinstance(trace, list):
        s_tir.Trace.apply_json_to_schedule(trace, schedule)
    else:
        trace.apply_to_schedule(schedule, remove_postproc=False)
    return schedule
