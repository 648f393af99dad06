"""How many times the tests of one worker do two workers give?

Two real campaigns, of one worker and of two, go through the same mutants from a copy of the shipped corpus, and
minimize what fails. A shared machine's speed drifts, so they take turns of a few seconds: whichever is behind
runs, and the other is frozen. Each is timed from its 200th test, when its workers are warm.
"""

import argparse
import contextlib
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import psutil

from benchmarks.common import MUTFUZZ, ROOT, status_of, table
from mutfuzz.campaign.state import Status

# Without guidance, the mutants follow from the seed alone.
FLAGS = "--seed 1 --unguided --model mobilenet_v3_small --route onnx --opt 0 --target cpu --whole-share 0"
WARM_TESTS, TURN_SECONDS = 200, 4.0


class Campaign:
    def __init__(self, folder: Path, jobs: int) -> None:
        self.jobs, self._folder = jobs, folder
        places = ["--workdir", folder, "--corpus", shutil.copytree(ROOT / "corpus", folder / "corpus")]
        command = [*MUTFUZZ, "fuzz", "--json", "--jobs", jobs, *places, *FLAGS.split()]
        self.process = subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL)
        self._frozen: set[psutil.Process] = set()
        self.seconds, self.status = 0.0, Status()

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

    def turn(self) -> None:
        start = time.monotonic()
        self.thaw()
        time.sleep(TURN_SECONDS)
        if self.process.poll() is not None:
            raise SystemExit(f"the campaign of {self.jobs} ended with status {self.process.returncode}")
        self.status = status_of(self._folder)
        self._freeze()
        self.seconds += time.monotonic() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tests", type=int, default=2000, help="that each campaign is timed over")
    goal = WARM_TESTS + parser.parse_args().tests
    with tempfile.TemporaryDirectory() as scratch, contextlib.ExitStack() as stack:
        campaigns, starts = [], []
        for jobs in (1, 2):
            campaign = Campaign(Path(scratch, str(jobs)), jobs)
            for step in (campaign.process.wait, campaign.process.terminate, campaign.thaw):  # run last to first
                stack.callback(step)
            while campaign.status.tests < WARM_TESTS:
                campaign.turn()
            campaigns.append(campaign)
            starts.append((campaign.seconds, campaign.status))
        while (behind := min(campaigns, key=lambda campaign: campaign.status.tests)).status.tests < goal:
            behind.turn()
    rows: list[list[object]] = []
    rates = []
    for campaign, (before, first) in zip(campaigns, starts, strict=True):
        last, seconds = campaign.status, campaign.seconds - before
        tests, cpu = last.tests - first.tests, last.cpu_seconds - first.cpu_seconds
        minimizing = last.cpu_seconds_by_activity.get("minimize", 0) - first.cpu_seconds_by_activity.get("minimize", 0)
        rates.append(tests / seconds)
        rows.append([campaign.jobs, tests, f"{rates[-1]:.2f}", f"{cpu / seconds:.2f}", f"{minimizing / cpu:.0%}"])
    print(table(["workers", "tests", "tests a second", "cores busy", "minimizing"], rows))
    print(f"\ntwo workers give {rates[1] / rates[0]:.2f} times the tests of one")


if __name__ == "__main__":
    main()
