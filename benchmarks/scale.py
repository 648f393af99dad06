"""How commands scale with the corpus, and where the coordinator saturates."""

import argparse
import contextlib
import random
import shutil
import tempfile
import time
from pathlib import Path

from benchmarks.common import ROOT, table, timed
from benchmarks.simulated import SimulatedPool
from mutfuzz.campaign.run import run_campaign
from mutfuzz.campaign.settings import Settings
from mutfuzz.campaign.state import State, Status
from mutfuzz.corpus.store import Corpus


def fill(folder: Path, findings: int, tests: int) -> None:
    """Copies of one finding under new ids, and a campaign that has recorded them."""
    (sample,) = Corpus(ROOT / "tests/fixtures/v1/corpus").findings()
    text, rng = Path(sample.path, "finding.json").read_text(), random.Random(0)
    with contextlib.closing(State(folder / "work", write=True)) as state, state.transaction():
        for i in range(findings):
            home = shutil.copytree(sample.path, folder / "corpus" / f"{i:010x}")
            (home / "finding.json").write_text(text.replace(sample.id, home.name))
            state.meet(home.name, True, i)
        for i in range(tests):
            state.is_new_test(rng.getrandbits(63), i)
        state.put("status", Status(tests=tests, findings=findings).model_dump())


def commands(scratch: Path) -> None:
    times = []
    for findings in (1000, 10_000):
        folder = scratch / str(findings)
        fill(folder, findings, findings * 100)
        settings = Settings(workdir=folder / "work", corpus=folder / "corpus", tests=1)

        def resume(settings: Settings = settings) -> float:
            start = time.monotonic()
            run_campaign(settings, make_pool=lambda *_: SimulatedPool())
            return time.monotonic() - start

        listing = min(timed("list", "--corpus", folder / "corpus")[1] for _ in range(3))
        status = min(timed("status", "--workdir", folder / "work")[1] for _ in range(3))
        start_up = min(timed("list", "--corpus", folder / "nothing")[1] for _ in range(3))
        times.append([listing, status, start_up + min(resume() for _ in range(3))])
    names = ("`list`", "`status`", "resuming, up to the first result of a worker that costs nothing")
    rows: list[list[object]] = [
        [n, f"{a:.2f} s", f"{b:.2f} s", f"{b / a:.1f}"] for n, a, b in zip(names, *times, strict=True)
    ]
    print(table(["", "1,000 findings, 100,000 tests", "10,000 findings, 1,000,000 tests", "ratio"], rows))


def saturation(scratch: Path) -> None:
    shutil.copytree(ROOT / "corpus", scratch / "known")
    settings = Settings(workdir=scratch / "saturated", corpus=scratch / "known", time=15)
    start = time.process_time()
    result = run_campaign(settings, make_pool=lambda *_: SimulatedPool(200))
    print(
        f"the coordinator books {result.tests / (time.process_time() - start):,.0f} tests for each second of its core"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="*", default=["commands", "saturation"])
    chosen = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if "commands" in chosen.part:
            commands(Path(scratch))
        if "saturation" in chosen.part:
            saturation(Path(scratch))


if __name__ == "__main__":
    main()
