"""One long campaign: do the coordinator's memory and the cost of an ordinary test stay level?

Once a minute a worker gets the same twelve ordinary tests: unmutated windows on the `onnx` route at level 0.
Each figure is a median over a sixth of the run: the one centred on a sixth of the way in, and the last.
"""

import argparse
import json
import shutil
import statistics
import sys
import time
import timeit
from functools import partial

import psutil

from benchmarks.common import OUT, table
from mutfuzz.campaign.coordinator import run_campaign
from mutfuzz.campaign.pool import LocalPool
from mutfuzz.campaign.settings import Settings
from mutfuzz.campaign.tasks import Fuzz, Plan, Result, Task
from mutfuzz.config import Config
from mutfuzz.mutate.recipe import Recipe

ORDINARY = tuple(
    Plan(Recipe(seed, number), (Config("onnx"),), avoid=True)
    for seed in ("resnet18", "mobilenet_v3_small")
    for number in range(6)
)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=60)
    parser.add_argument("--name", default="hour", help="of its folder in benchmarks/out")
    chosen = parser.parse_args()
    out = OUT / chosen.name
    shutil.rmtree(out, ignore_errors=True)
    start, seconds = time.monotonic(), chosen.minutes * 60
    samples: dict[str, list[tuple[float, float]]] = {
        "coordinator's memory, MB": [],
        "ordinary test, CPU ms": [],
        "a fixed loop that shows the machine's own drift, CPU ms": [],
    }
    memory, cost, control = samples.values()

    class Watched(LocalPool):
        probes = 0

        def submit(self, task: Task) -> None:
            if isinstance(task, Fuzz) and time.monotonic() - start > (self.probes + 1) * seconds / 60:
                self.probes += 1
                super().submit(Fuzz(ORDINARY, task.knowledge))
            else:
                super().submit(task)

        def collect(self, wait: float) -> list[tuple[Task, Result | None]]:
            ended, now = super().collect(wait), time.monotonic() - start
            for task, result in ended:
                if result and isinstance(task, Fuzz) and task.plans is ORDINARY:
                    cost.append((now, result.cpu_seconds * 1000 / len(ORDINARY)))
            if not memory or now - memory[-1][0] > 5:
                memory.append((now, psutil.Process().memory_info().rss / 2**20))
                control.append(
                    (now, timeit.timeit("sorted(map(str, range(50_000)))", timer=time.process_time, number=2) * 1000)
                )
            return ended

    settings = Settings(time=seconds, seed=1, workdir=out, corpus=out / "corpus")
    run_campaign(settings, partial(print, file=sys.stderr), make_pool=lambda _, setup, __: Watched(setup, 2))
    (out / "samples.json").write_text(json.dumps(samples))
    rows: list[list[object]] = []
    for name, points in samples.items():
        early, late = (statistics.median(v for t, v in points if a <= t / seconds * 12 <= a + 2) for a in (1, 10))
        rows.append([name, f"{early:.1f}", f"{late:.1f}", f"{late / early - 1:+.1%}"])
    print(table(["", "early", "at the end", "change"], rows), end="\n\n")


if __name__ == "__main__":
    main()
