"""SIGKILL a campaign's processes at random moments, and check after each that nothing is lost or damaged."""

import argparse
import contextlib
import random
import subprocess
import time
from collections import Counter
from pathlib import Path

import psutil

from benchmarks.common import MUTFUZZ, OUT, append, rows_of, status_of
from mutfuzz.corpus.store import Corpus
from mutfuzz.inputs import crashfile

FOLDER = OUT / "kills"
WORK, CORPUS, LOG, KILLS = FOLDER / "work", FOLDER / "corpus", FOLDER / "log", FOLDER / "kills.jsonl"
# The fx route fails most often, so that many kills land in minimization and in writes.
FLAGS = ["--workdir", str(WORK), "--corpus", str(CORPUS), "--jobs", "1", "--model", "resnet18", "--route", "fx"]
VICTIMS = ("coordinator", "worker", "warm TVM process", "test process")


def fail(message: str) -> None:
    raise SystemExit(f"FAILED: {message}")


def progress() -> tuple[int, ...]:
    status = status_of(WORK)
    return status.tests, status.findings, status.pending


def is_alive(process: psutil.Process) -> bool:
    with contextlib.suppress(psutil.Error):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def started() -> psutil.Popen:
    with LOG.open("ab") as log:
        return psutil.Popen([*MUTFUZZ, "fuzz", *FLAGS], stdout=subprocess.DEVNULL, stderr=log)


def kill_one(campaign: psutil.Popen, rng: random.Random) -> str:
    """Wait for a random moment, kill a process of the campaign, and say which."""
    if rng.random() < 0.75:  # else the moment may fall in start-up
        before = progress()
        while progress() == before and campaign.poll() is None:
            time.sleep(0.2)
    time.sleep(rng.uniform(0.5, 5))
    if campaign.poll() is not None:
        fail(f"the campaign ended by itself:\n{LOG.read_text()[-1500:]}")
    family = [campaign, *campaign.children(recursive=True)]
    depth = min(rng.choice([0, 0, 1, 2, 3, 3]), len(family) - 1)
    with contextlib.suppress(psutil.NoSuchProcess):
        family[depth].kill()
    if not depth:
        campaign.wait()
        deadline = time.monotonic() + 10
        while any(map(is_alive, family)):
            if time.monotonic() > deadline:
                fail("a worker was left behind")
            time.sleep(0.05)
    return VICTIMS[depth]


def whole_findings() -> list[str]:
    findings = Corpus(CORPUS, fail).findings()
    for finding in findings:
        crashfile.loads(Path(finding.path, "crash.pt").read_bytes())
        if "SIGKILL" in finding.message:
            fail(f"a kill became the finding {finding.id}")
    return [finding.id for finding in findings]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=50)
    goal = parser.parse_args().kills
    FOLDER.mkdir(parents=True, exist_ok=True)
    campaign = started()
    try:
        while len(done := rows_of(KILLS)) < goal:
            victim = kill_one(campaign, random.Random(len(done)))
            findings, tests = whole_findings(), status_of(WORK).tests
            if done and (set(done[-1]["findings"]) - set(findings) or tests < done[-1]["tests"]):
                fail("a finding or a count was lost")
            append(KILLS, {"victim": victim, "findings": findings, "tests": tests})
            if victim == "coordinator":
                campaign = started()
    finally:
        with contextlib.suppress(psutil.NoSuchProcess):
            campaign.terminate()
        campaign.wait()
    status, victims = status_of(WORK), Counter(kill["victim"] for kill in done)
    print(f"killed {dict(victims)}")
    print(f"{status.findings} findings and {status.tests} tests, none lost; {status.internal_errors} internal errors")


if __name__ == "__main__":
    main()
