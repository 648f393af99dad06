"""Whether packing and interpreting let a planted slip through.

A worker tests what a campaign would draw for the CPU, on a TVM with slips. Each test that succeeded by a short cut is
then run again, alone and as machine code. A slip is lost if only such a second run shows it.
"""

import argparse
import pickle
import random
import warnings
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import torch

from benchmarks.common import OUT, kept, table
from benchmarks.slips import rounds
from benchmarks.slips.edits import Slip
from benchmarks.slips.library import library, traced
from mutfuzz.campaign.mix import MixedSearch
from mutfuzz.campaign.settings import Settings
from mutfuzz.campaign.tasks import Fuzz, Setup, Tested
from mutfuzz.campaign.watchdog import Pulse
from mutfuzz.campaign.work import Worker
from mutfuzz.model.config import ROUTES, Config
from mutfuzz.model.graph import Model
from mutfuzz.mutate.recipe import QUICK_SEEDS, seed_spec
from mutfuzz.runner.channel import Slate
from mutfuzz.runner.sandbox import Limits, Sandbox
from mutfuzz.triage.known.knowledge import Knowledge
from mutfuzz.triage.minimize import is_clear

_SLIPS, _LIBRARY = 60, 600


def tests_of(worker: Worker, seed: int, count: int) -> Iterator[Tested]:
    """Schedules of single kernels are left out, since no slip is planted in their C++."""
    search, rng = MixedSearch.of(Settings()), random.Random(seed)
    search.seeds = search.native.seeds = list(QUICK_SEEDS)
    search.on_kernels.backend = ""
    while count > 0:
        for tested in worker.run(Fuzz(tuple(search.plans(rng, "window", 100)), pickle.dumps(Knowledge()))).tested:
            search.learn(tested, [])
            count -= bool(tested.verdict)
            yield tested


def slips_run_by(model: Model, config: Config, slips: list[Slip], clean: Sandbox) -> set[str]:
    """Those on the lines that a test runs on the installed TVM; none if it fails there too."""
    answer = clean.judge(traced, model, config, seconds=20, config=config, is_patient=False)
    if not isinstance(answer, tuple) or answer[0].verdict.is_finding:
        return set()
    return {slip.name for slip in slips if (slip.file, slip.line) in answer[1]}


def measure(folder: Path, seed: int, count: int) -> dict[str, int]:
    shown, let_through, counts = set(), set(), Counter[str]()
    with Sandbox([f"{route}?" for route in ROUTES]) as clean:
        slips = rounds.drawn(library(folder / "library", clean, _LIBRARY), seed, _SLIPS, least_tests=1)
        with rounds.sandbox_with(slips) as planted:
            setup = Setup({name: seed_spec(name) for name in QUICK_SEEDS}, Limits(), ROUTES)
            worker = Worker(setup, planted, Pulse(Slate()))
            for tested in tests_of(worker, seed, count):
                is_short = (tested.is_packed or tested.is_interpreted) and not tested.failure
                counts.update({"tests": bool(tested.verdict), "by a short cut": is_short})
                if not (is_short or tested.failure):
                    continue
                model = worker.mutator.make(tested.recipe).model
                if is_short and not is_clear(planted.test(model, tested.config)):
                    continue
                run = slips_run_by(model, tested.config, slips, clean)
                counts["of those, fail by a slip when compiled alone"] += is_short and bool(run)
                if is_short:
                    let_through |= run
                elif len(run) == 1:
                    shown |= run
    print("lost:", *sorted(let_through - shown), sep="\n")
    return {**counts, "slips shown": len(shown), "slips lost": len(let_through - shown)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=401)
    parser.add_argument("--tests", type=int, default=5000)
    parser.add_argument("--out", type=Path, default=OUT / "slips")
    chosen = parser.parse_args()
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    result = kept(chosen.out / f"shortcuts-{chosen.seed}.json", measure, chosen.out, chosen.seed, chosen.tests)
    print(table(list(result), [list(result.values())]))


if __name__ == "__main__":
    main()
