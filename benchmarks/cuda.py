"""The emulator: whole networks, and a campaign's verdicts, cost and wrong results.

The campaign keeps its corpus in `benchmarks/out/cuda`, where each wrong result has its kernel in `finding.json`.
"""

import argparse
import contextlib
import shutil
import statistics
import tempfile
import warnings
from collections import Counter
from collections.abc import Callable
from pathlib import Path

import torch

from benchmarks.common import OUT, table, timed
from benchmarks.planted import NETWORKS
from mutfuzz.campaign.pool import LocalPool
from mutfuzz.campaign.run import run_campaign
from mutfuzz.campaign.settings import Settings, load_settings
from mutfuzz.campaign.tasks import Setup, Task, TaskResult, Tested
from mutfuzz.inputs import crashfile
from mutfuzz.model.verdict import Device, Verdict
from mutfuzz.mutate.recipe import seed_spec
from mutfuzz.mutate.seeds import build_seed

# A test with one of these verdicts has compiled. So has one that crashes as it runs; leaving it out lowers the share.
COMPILED = (Verdict.PASS, Verdict.WRONG_RESULT, Verdict.INCONCLUSIVE, Verdict.NOT_RUN)


def networks(routes: list[str]) -> None:
    print(table(["network", "route", "level", "verdict", "check", "message"], []))
    with tempfile.TemporaryDirectory() as scratch:
        for name in NETWORKS:
            path = Path(scratch, name)
            path.write_bytes(crashfile.dumps(crashfile.Crash(build_seed(seed_spec(name)))))
            for route in routes:
                for level in (0, 2):
                    flags = ["--route", route, "--opt", level, "--target", "cuda", "--device", "emulated"]
                    report, seconds = timed("check", path, *flags)
                    (result,) = report["results"]
                    row = [name, route, str(level), result["verdict"], f"{seconds:.0f} s", repr(result["message"])]
                    print(f"| {' | '.join(row)} |", flush=True)  # each takes minutes


class RecordingPool(LocalPool):
    def __init__(self, setup: Setup, tests: list[Tested]) -> None:
        super().__init__(setup, jobs=1)
        self.tests = tests

    def collect(self, seconds: float) -> list[tuple[Task, TaskResult | None]]:
        ended = super().collect(seconds)
        self.tests += [test for _, result in ended if result for test in result.tested if test.verdict]
        return ended


def _costs(label: str, tests: list[Tested]) -> list[object]:
    cpu, emulated = ([t.seconds for t in tests if t.device == device] for device in (Device.CPU, Device.EMULATED))
    row: list[object] = [label, len(cpu), len(emulated)]
    for average in (statistics.mean, statistics.median):
        row.append(f"{average(emulated):.2f} s / {average(cpu):.2f} s = {average(emulated) / average(cpu):.1f}")
    return row


def campaign(time: str, seed: int, targets: list[str]) -> None:
    folder, tests = OUT / "cuda", list[Tested]()
    with contextlib.suppress(FileNotFoundError):
        shutil.rmtree(folder)
    options = {"time": time, "seed": seed, "target": targets, "device": "emulated"}
    settings = load_settings(None, {**options, "corpus": folder / "corpus", "workdir": folder / "work"})

    def pool(_: Settings, setup: Setup, __: Callable[[str], None]) -> RecordingPool:
        return RecordingPool(setup, tests)

    result = run_campaign(settings, make_pool=pool)
    verdicts = Counter(str(test.verdict) for test in tests if test.device == Device.EMULATED)
    judged, compiled = verdicts[Verdict.PASS] + verdicts[Verdict.WRONG_RESULT], sum(verdicts[v] for v in COMPILED)
    print(f"{result.cpu_seconds:.0f} CPU-seconds; emulated: {dict(verdicts)}; not run: {result.not_run}")
    print(f"pass or wrong-result: {judged} of {compiled} that compile, {judged / compiled:.1%}")
    print(
        "inconclusive:",
        Counter(t.message for t in tests if t.device != Device.CPU and t.verdict == Verdict.INCONCLUSIVE),
    )
    if "cpu" in targets:
        windows = [test for test in tests if not test.recipe.whole]
        passing = [test for test in windows if test.verdict == Verdict.PASS]
        rows = [_costs("all tests", tests), _costs("windows", windows), _costs("windows that pass", passing)]
        print(table(["", "on the CPU", "emulated", "mean cost", "median cost"], rows))
    own = [[f.id, f.verdict, f.culprit or f.stage, f.title] for f in result.new if f.cuda_only]
    print(f"{len(result.new)} findings; those that only CUDA has:")
    print(table(["id", "verdict", "culprit", "finding"], own))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="*", default=["networks", "campaign"])
    parser.add_argument("--route", action="append", help="for the networks; onnx and export by default")
    parser.add_argument("--target", action="append", help="for the campaign; cuda and cpu by default")
    parser.add_argument("--time", default="20m")
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    if "networks" in arguments.part:
        networks(arguments.route or ["onnx", "export"])
    if "campaign" in arguments.part:
        campaign(arguments.time, arguments.seed, arguments.target or ["cuda", "cpu"])


if __name__ == "__main__":
    main()
