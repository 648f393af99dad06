"""One long campaign: do the coordinator's memory and the cost of an ordinary test stay level?

Each figure is a median over a sixth of the run: the one centred on a sixth of the way in, and the last.
A probe is twelve unmutated windows on the `onnx` route at level 0; both sixths have the same probes. A shared
machine's speed drifts by more than the change to be seen, so each window is also run, right before or after, by a
new worker that does nothing else.
"""

import argparse
import json
import pickle
import shutil
import statistics
import sys
import time
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial

import psutil

from benchmarks.common import OUT, table
from mutfuzz.campaign.pool import LocalPool
from mutfuzz.campaign.run import run_campaign
from mutfuzz.campaign.settings import Settings
from mutfuzz.campaign.tasks import Fuzz, Knowledge, Lost, Plan, Setup, Task, TaskResult
from mutfuzz.campaign.worker import Slot
from mutfuzz.model.config import Config
from mutfuzz.mutate.recipe import Recipe

WINDOWS = ((1 / 12, 3 / 12), (10 / 12, 1))  # shares of the run
PROBE_SECONDS = 30  # from one to the next, within a window
NOTHING = pickle.dumps(Knowledge())
MEMORY, COST, CONTROL, RATIO = NAMES = (
    "The coordinator's memory, MB",
    "An ordinary test, CPU ms",
    "The same test in a new worker, CPU ms",
    "The first over the second, in each probe",
)


def ordinary(probe: int) -> list[Plan]:
    """Other windows for each probe of a sixth, so that neither worker has them in a cache."""
    return [
        Plan(Recipe(seed, 6 * probe + number), (Config("onnx"),), avoid=True)
        for seed in ("resnet18", "mobilenet_v3_small")
        for number in range(6)
    ]


def cost(slot: Slot, plan: Plan, knowledge: bytes) -> float:
    slot.submit(Fuzz((plan,), knowledge))
    result = slot.result()
    assert result and not result.error
    return result.cpu_seconds * 1000


class Watched(LocalPool):
    """Two workers. When a probe is due, the next one that falls free is lent to it, so two cores stay busy."""

    def __init__(self, setup: Setup, seconds: float, samples: dict[str, list[tuple[float, float]]]) -> None:
        super().__init__(setup, 2)
        self._setup, self._start, self._seconds, self._samples = setup, time.monotonic(), seconds, samples
        self._probes = max(1, round(seconds / 6 / PROBE_SECONDS))  # in each window
        self._due = [a + (b - a) * i / self._probes for a, b in WINDOWS for i in range(self._probes)]
        self._thread = ThreadPoolExecutor(1)
        self._control: Slot | None = None
        self._lent: Future[Slot] | None = None
        self._knowledge = NOTHING

    def _progress(self) -> float:
        return (time.monotonic() - self._start) / self._seconds

    def _probe(self, slot: Slot) -> Slot:
        if self._control is None:
            self._control = Slot(self._setup)
            for plan in ordinary(self._probes):  # to warm it
                cost(self._control, plan, NOTHING)
        sides, totals = [(slot, self._knowledge), (self._control, NOTHING)], [0.0, 0.0]
        plans = ordinary(len(self._due) % self._probes)
        for i, plan in enumerate(plans):
            for side in (i % 2, 1 - i % 2):
                totals[side] += cost(sides[side][0], plan, sides[side][1]) / len(plans)
        for name, value in zip((COST, CONTROL, RATIO), (*totals, totals[0] / totals[1]), strict=True):
            self._samples[name].append((self._progress(), value))
        if len(self._due) % self._probes == 0:  # each window has a new one
            self._control.close()
            self._control = None
        return slot

    def is_free(self, uses_gpu: bool = False) -> bool:
        return len(self._busy) < len(self._slots)

    def submit(self, task: Task) -> None:
        self._knowledge = getattr(task, "knowledge", NOTHING)
        super().submit(task)

    def collect(self, seconds: float) -> list[tuple[Task, TaskResult | Lost]]:
        ended, now, memory = super().collect(seconds), self._progress(), self._samples[MEMORY]
        if self._lent and self._lent.done():
            self._slots.append(self._lent.result())
            self._lent = None
        elif not self._lent and self._due and now >= self._due[0] and self.is_free():
            del self._due[0]
            slot = next(slot for slot in self._slots if slot not in self._busy)
            self._slots.remove(slot)
            self._lent = self._thread.submit(self._probe, slot)
        if not memory or (now - memory[-1][0]) * self._seconds > 5:
            memory.append((now, psutil.Process().memory_info().rss / 2**20))
        return ended

    def close(self) -> None:
        self._slots += [self._lent.result()] if self._lent else []
        self._slots += [self._control] if self._control else []
        self._thread.shutdown()
        super().close()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=60)
    parser.add_argument("--name", default="hour", help="of its folder in benchmarks/out")
    chosen = parser.parse_args()
    out, seconds = OUT / chosen.name, chosen.minutes * 60
    shutil.rmtree(out, ignore_errors=True)
    samples: dict[str, list[tuple[float, float]]] = {name: [] for name in NAMES}
    settings = Settings(time=seconds, seed=1, workdir=out, corpus=out / "corpus")
    say = partial(print, file=sys.stderr)
    run_campaign(settings, say, make_pool=lambda _, setup, __: Watched(setup, seconds, samples))
    (out / "samples.json").write_text(json.dumps(samples))
    rows: list[list[object]] = []
    for name, points in samples.items():
        windows = [[value for at, value in points if a <= at <= b] for a, b in WINDOWS]
        if not all(windows):
            raise SystemExit(f"{chosen.minutes:g} minutes are too few for a probe in each window")
        early, late = map(statistics.median, windows)
        rows.append([name, f"{early:.4g}", f"{late:.4g}", f"{late / early - 1:+.1%}"])
    print(table(["", "early", "at the end", "change"], rows), end="\n\n")


if __name__ == "__main__":
    main()
