"""Mutants that the installed TVM gets right, each with the lines of TVM that it runs."""

import pickle
import random
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from benchmarks.slips.edits import area_of
from mutfuzz.backends.monitor import Monitor
from mutfuzz.campaign.mix import MixedSearch
from mutfuzz.campaign.settings import Settings
from mutfuzz.dialects.any import subject_of
from mutfuzz.inputs import crashfile
from mutfuzz.inputs.crashfile import Crash
from mutfuzz.model.config import Config
from mutfuzz.model.graph import Model
from mutfuzz.model.verdict import Outcome, Verdict
from mutfuzz.mutate.mutant import Mutator
from mutfuzz.runner.sandbox import Sandbox
from mutfuzz.runner.trial import Trial
from mutfuzz.support.errors import Rejected

Line = tuple[str, int]  # a file, relative to TVM's package, and a line's number
_NATIVE_SHARE, _CUDA_SHARE = 0.25, 0.1
_MOST_BYTES = 200_000  # larger mutants reach nothing more, and take longer to reduce


@dataclass(frozen=True)
class Test:
    crash: bytes
    lines: frozenset[Line]


def traced(monitor: Monitor, model: Model, config: Config) -> tuple[Outcome, frozenset[Line]]:
    """A job for the sandbox: one test from scratch, and the lines that it runs where slips are planted."""
    files: dict[str, str | None] = {}
    reached = set()

    def on_line(frame, event, _):
        reached.add((files[frame.f_code.co_filename], frame.f_lineno))
        return on_line

    def on_call(frame, event, _):
        path = frame.f_code.co_filename
        if path not in files:
            relative = path.partition("/tvm/")[2]
            files[path] = relative if area_of(relative) else None
        return on_line if files[path] else None

    trial = Trial(subject_of(model))
    try:
        trial.export(config, monitor)  # tracing would slow the exporter down
    except Exception:  # noqa: BLE001 (the test says why)
        return trial.test(config, monitor), frozenset()
    sys.settrace(on_call)
    try:
        outcome = trial.test(config, monitor)
    finally:
        sys.settrace(None)
    return outcome, frozenset(reached)


def _drawn(first: int) -> Iterator[tuple[int, Crash]]:
    """Mutants as an unguided campaign draws them, by their numbers."""
    settings = Settings(guided=False)
    search, mutator = MixedSearch.of(settings), Mutator(settings.seeds())
    for number in range(first, sys.maxsize):
        rng = random.Random(number)
        chance = rng.random()
        planner = search.native if chance < _NATIVE_SHARE else search
        plan = planner.plan(rng, "cuda" if chance > 1 - _CUDA_SHARE else "window", 3)
        config = rng.choice(plan.configs)
        try:
            mutant = mutator.make(plan.recipe)
        except Rejected:
            continue
        if not config.is_tuned:  # MetaSchedule is slow, and has no Python in which to plant a slip
            yield number, Crash(mutant.model, config)


def library(folder: Path, sandbox: Sandbox, size: int) -> list[Test]:
    """Tests are kept in `folder` as they are made, so that a later run makes only those that are missing."""
    folder.mkdir(parents=True, exist_ok=True)
    numbers = sorted(int(path.stem) for path in folder.glob("*.pickle"))
    mutants = _drawn(numbers[-1] + 1 if numbers else 0)
    while len(numbers) < size:
        number, crash = next(mutants)
        data = crashfile.dumps(crash)
        if len(data) > _MOST_BYTES:
            continue
        answer = sandbox.judge(traced, crash.model, crash.config, seconds=20, config=crash.config, is_patient=False)
        if isinstance(answer, tuple) and answer[0].verdict == Verdict.PASS:
            (folder / f"{number}.pickle").write_bytes(pickle.dumps(Test(data, answer[1])))
            numbers.append(number)
        elif isinstance(answer, tuple):
            sandbox.distrust(answer[0], crash.config)
    return [pickle.loads((folder / f"{number}.pickle").read_bytes()) for number in numbers[:size]]
