"""SIGKILL a campaign's processes at random moments, and check after each that nothing is lost or damaged."""

import argparse
import contextlib
import random
import subprocess
import tempfile
import time
from collections import Counter
from pathlib import Path

import psutil

from benchmarks.common import MUTFUZZ, status_of
from mutfuzz.corpus.store import Corpus
from mutfuzz.inputs import crashfile


def fail(message: str) -> None:
    raise SystemExit(f"FAILED: {message}")


def progress(work: Path) -> tuple[int, ...]:
    status = status_of(work)
    return status.tests, status.findings, status.pending


def is_alive(process: psutil.Process) -> bool:
    with contextlib.suppress(psutil.Error):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=50)
    rng, victims, stored, tests = random.Random(0), Counter[str](), set[str](), 0
    with tempfile.TemporaryDirectory() as scratch, Path(scratch, "log").open("ab") as log:
        work, corpus = Path(scratch, "work"), Path(scratch, "corpus")
        # The fx route fails most often, so that many kills land in minimization and in writes.
        flags = ["--workdir", work, "--corpus", corpus, "--jobs", "1", "--model", "resnet18", "--route", "fx"]
        campaign = None
        for _ in range(parser.parse_args().kills):
            campaign = campaign or psutil.Popen([*MUTFUZZ, "fuzz", *flags], stdout=subprocess.DEVNULL, stderr=log)
            if rng.random() < 0.75:  # else the moment may fall in start-up
                before = progress(work)
                while progress(work) == before and campaign.poll() is None:
                    time.sleep(0.2)
            time.sleep(rng.uniform(0.5, 5))
            if campaign.poll() is not None:
                fail(f"the campaign ended by itself after {dict(victims)}:\n{Path(log.name).read_text()[-1500:]}")
            family = [campaign, *campaign.children(recursive=True)]
            depth = min(rng.choice([0, 0, 1, 2, 3, 3]), len(family) - 1)
            victims[("coordinator", "worker", "warm TVM process", "test process")[min(depth, 3)]] += 1
            with contextlib.suppress(psutil.NoSuchProcess):
                family[depth].kill()
            if not depth:
                campaign.wait()
                campaign, deadline = None, time.monotonic() + 10
                while any(map(is_alive, family)):
                    if time.monotonic() > deadline:
                        fail("a worker was left behind")
                    time.sleep(0.05)
            findings = Corpus(corpus, fail).findings()
            for finding in findings:
                crashfile.loads(Path(finding.path, "crash.pt").read_bytes())
                if "SIGKILL" in finding.message:
                    fail(f"a kill became the finding {finding.id}")
            if not stored <= {finding.id for finding in findings} or status_of(work).tests < tests:
                fail("a finding or a count was lost")
            stored, tests = {finding.id for finding in findings}, status_of(work).tests
        if campaign:
            campaign.terminate()
            campaign.wait()
        status = status_of(work)
    print(
        f"{dict(victims)}: {len(stored)} findings, {tests} tests, none lost; {status.internal_errors} internal errors"
    )


if __name__ == "__main__":
    main()
