"""One round: plant some slips at once, find failures of each, and gather the evidence about every one of them."""

import contextlib
import os
import random
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from benchmarks.slips.edits import AREAS, TVM, Slip, area_of, plant, slips_in
from benchmarks.slips.library import Test, traced
from mutfuzz.inputs import crashfile
from mutfuzz.model.config import ROUTES, Config
from mutfuzz.model.graph import Model
from mutfuzz.runner.sandbox import OutOfTime, Sandbox
from mutfuzz.triage.explain.cause import explain
from mutfuzz.triage.explain.details import trigger_of
from mutfuzz.triage.explain.lines import suspect_lines
from mutfuzz.triage.minimize import is_clear
from mutfuzz.triage.reduce import order
from mutfuzz.triage.reduce.problem import Prober, Problem

_WARMED = tuple(f"{route}?" for route in ROUTES)
_AREA_SHARES = dict(zip(AREAS, (6, 5, 3, 3, 1, 2), strict=True))
_LEAST_TESTS = 3  # that run a slip's line: fewer could hardly give it several ids
_MOST_SHARE = 0.12  # of all tests: a slip that most tests run would hide the other slips
_MOST_TRIES, _MOST_FAILURES = 7, 3  # for each slip
_MOST_SECONDS = 120  # for one failure: a slip may make the compiler loop, and then every test takes long


def drawn(tests: list[Test], seed: int, count: int, least_tests: int = _LEAST_TESTS) -> list[Slip]:
    """Slips in different functions. An area is drawn first, then a function of it, and then an edit."""
    runs = Counter(line for test in tests for line in test.lines)
    candidates: dict[str, dict[tuple[str, str], list[Slip]]] = {area: {} for area in AREAS}
    for file in sorted({file for file, _ in runs}):
        for slip in slips_in((TVM / file).read_text(), file):
            if least_tests <= runs[file, slip.line] <= _MOST_SHARE * len(tests):
                candidates[area_of(file)].setdefault((file, slip.function), []).append(slip)
    rng, slips = random.Random(seed), []
    while len(slips) < count:
        (area,) = rng.choices(list(_AREA_SHARES), list(_AREA_SHARES.values()))
        if functions := candidates[area]:
            slips.append(rng.choice(functions.pop(rng.choice(list(functions)))))
    return slips


@contextlib.contextmanager
def sandbox_with(slips: list[Slip], routes: Sequence[str] = _WARMED) -> Iterator[Sandbox]:
    with tempfile.TemporaryDirectory() as folder:
        plant(slips, Path(folder))
        path = os.pathsep.join([folder, *filter(None, sys.path)])
        with Sandbox(routes, env={"PYTHONPATH": path}) as sandbox:
            yield sandbox


def own_tests(slip: Slip, slips: list[Slip], tests: list[Test]) -> list[Test]:
    """A few tests that run this slip's line, and no other slip's."""
    places = {(other.file, other.line) for other in slips}
    own = [test for test in tests if test.lines & places == {(slip.file, slip.line)}]
    return random.Random(slip.name).sample(own, min(len(own), _MOST_TRIES))


def showing(tests: list[Test], seed: int, count: int) -> list[Slip]:
    """Of so many slips, on lines however rare, those that some test of the library shows."""
    slips = drawn(tests, seed, count, least_tests=1)
    with sandbox_with(slips) as planted:

        def fails(test: Test) -> bool:
            crash = crashfile.loads(test.crash)
            return is_clear(planted.test(crash.model, crash.config, glance=0.5))

        return [slip for slip in slips if any(map(fails, own_tests(slip, slips, tests)))]


def records(slip: Slip, slips: list[Slip], tests: list[Test], planted: Sandbox, clean: Sandbox) -> Iterator[dict]:
    """The evidence about each of a few failures of tests that run this slip's line, and no other slip's.

    The lines are searched for as briefly as in a campaign.
    """
    failures = 0
    for test in own_tests(slip, slips, tests):
        crash, prober = crashfile.loads(test.crash), Prober(planted, time.monotonic() + _MOST_SECONDS)
        try:
            if failures < _MOST_FAILURES and is_clear(outcome := prober.test(crash.model, crash.config)):
                failures += 1
                attempts = 2 if outcome.is_corruption else 1
                yield _record(Problem(prober, crash.model, crash.config, outcome, attempts), slips, clean)
        except OutOfTime:
            print(f"{slip.name}: left out, since one failure took more than {_MOST_SECONDS} seconds", flush=True)
            return


def _record(problem: Problem, slips: list[Slip], clean: Sandbox) -> dict:
    list(order.steps(problem))
    explanation = explain(order.with_lowered(problem))
    owner = owner_of(problem.model, problem.config, slips, problem.prober.sandbox, clean)
    polished = order.polished(problem)
    lines = suspect_lines(polished, explanation, trigger_of(polished, is_brief=True), is_brief=True)
    source = lines[0].source if lines else explanation.location and explanation.location.source
    return {
        "slip": owner and owner.name,
        "function": owner and owner.function,
        "source": source and source.model_dump(),
        "lines": [f"{line.file}:{line.line}" for line in lines],
        "evidence": explanation.evidence.model_dump(mode="json", exclude_defaults=True),
    }


def owner_of(model: Model, config: Config, slips: list[Slip], planted: Sandbox, clean: Sandbox) -> Slip | None:
    """Whose failure reduction has ended in. It is no slip's if it shows without any, or only with several."""
    if clean.test(model, config).verdict.is_finding:
        return None
    lines = set()
    for sandbox in (planted, clean):  # with a slip, its line may be empty, or the process may die
        if isinstance(answer := sandbox.judge(traced, model, config, seconds=60), tuple):
            lines |= answer[1]
    suspects = [slip for slip in slips if (slip.file, slip.line) in lines]
    if len(suspects) == 1:
        return suspects[0]
    failure = planted.test(model, config).failure
    for slip in suspects:
        with sandbox_with([slip], ()) as alone:
            if alone.test(model, config).failure == failure:
                return slip
    return None
