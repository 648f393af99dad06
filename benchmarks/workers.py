"""How many times the tests of one worker do two workers give?

Two real campaigns, of one worker and of two, go through the same mutants from a copy of the shipped corpus, and
minimize what fails. A shared machine's speed drifts, so they take turns of a few seconds: whichever is behind
runs, and the other is frozen. Each is timed once it has run 200 tests, when its workers are warm.
"""

import argparse
import contextlib
import shutil
import subprocess
import time

import psutil

from benchmarks.common import MUTFUZZ, OUT, ROOT, append, rows_of, status_of, table
from mutfuzz.campaign.state import Status

# Without guidance, the mutants follow from the seed alone.
FLAGS = "--seed 1 --unguided --model mobilenet_v3_small --route onnx --opt 0 --target cpu --whole-share 0"
WARM_TESTS, TURN_SECONDS = 200, 4.0


class Campaign:
    def __init__(self, jobs: int) -> None:
        self.jobs, self._folder = jobs, OUT / "workers" / str(jobs)
        corpus = shutil.copytree(ROOT / "corpus", self._folder / "corpus", dirs_exist_ok=True)
        places = ["--workdir", self._folder, "--corpus", corpus]
        command = [*MUTFUZZ, "fuzz", "--json", "--jobs", jobs, *places, *FLAGS.split()]
        self.process = subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL)
        self._frozen: set[psutil.Process] = set()
        self.status = status_of(self._folder)

    def _freeze(self) -> None:
        root = psutil.Process(self.process.pid)
        while running := {root, *root.children(recursive=True)} - self._frozen:  # one may have forked meanwhile
            for process in running:
                with contextlib.suppress(psutil.NoSuchProcess):
                    process.suspend()
            self._frozen |= running

    def thaw(self) -> None:
        while self._frozen:
            with contextlib.suppress(psutil.NoSuchProcess):
                self._frozen.pop().resume()

    def _turn(self) -> dict[str, float]:
        start, before = time.monotonic(), self.status
        self.thaw()
        time.sleep(TURN_SECONDS)
        if self.process.poll() is not None:
            raise SystemExit(f"the campaign of {self.jobs} ended with status {self.process.returncode}")
        self.status = now = status_of(self._folder)
        self._freeze()
        return {
            "seconds": time.monotonic() - start,
            "tests": now.tests - before.tests,
            "cpu": now.cpu_seconds - before.cpu_seconds,
            "minimizing": _minimizing_seconds(now) - _minimizing_seconds(before),
        }

    def warm_up(self) -> None:
        goal = self.status.tests + WARM_TESTS
        while self.status.tests < goal:
            self._turn()

    def timed_turn(self) -> None:
        append(self._folder / "turns.jsonl", self._turn())

    @property
    def timed(self) -> dict[str, float]:
        """The sums over its timed turns, those of earlier runs too."""
        turns = rows_of(self._folder / "turns.jsonl")
        return {key: sum(turn[key] for turn in turns) for key in ("seconds", "tests", "cpu", "minimizing")}


def _minimizing_seconds(status: Status) -> float:
    return status.cpu_seconds_by_activity.get("minimize", 0.0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tests", type=int, default=2000, help="that each campaign is timed over")
    goal, campaigns = parser.parse_args().tests, []
    with contextlib.ExitStack() as stack:
        for jobs in (1, 2):
            campaign = Campaign(jobs)
            for step in (campaign.process.wait, campaign.process.terminate, campaign.thaw):  # run last to first
                stack.callback(step)
            campaign.warm_up()
            campaigns.append(campaign)
        while (behind := min(campaigns, key=lambda campaign: campaign.timed["tests"])).timed["tests"] < goal:
            behind.timed_turn()
    rows: list[list[object]] = []
    rates = []
    for campaign in campaigns:
        timed = campaign.timed
        rates.append(timed["tests"] / timed["seconds"])
        busy, minimizing = timed["cpu"] / timed["seconds"], timed["minimizing"] / timed["cpu"]
        rows.append([campaign.jobs, timed["tests"], f"{rates[-1]:.2f}", f"{busy:.2f}", f"{minimizing:.0%}"])
    print(table(["workers", "tests", "tests a second", "cores busy", "minimizing"], rows))
    print(f"\ntwo workers give {rates[1] / rates[0]:.2f} times the tests of one")


if __name__ == "__main__":
    main()
