"""Findings for each CPU-hour from an empty corpus, what each idea is worth, and NNSmith beside it.

All parts take about two hours on two cores. Each keeps its campaign in `benchmarks/out`, and the table has a
row for every campaign there.
"""

import argparse
import contextlib
import json
import shutil
import subprocess
import sys

from benchmarks import lines
from benchmarks.common import OUT, table, timed
from mutfuzz.campaign.state import FILE, State
from mutfuzz.report.plots import over_time

# The flags of the ten-minute parts. Seed 1 is the start of the hour.
SHORT = {
    "seed-2": "--jobs 2 --seed 2",
    "seed-3": "--jobs 2 --seed 3",
    "whole-only": "--jobs 2 --seed 1 --whole-share 1",
    "unguided": "--jobs 2 --seed 1 --unguided",
    "onnx-fused": "--jobs 1 --seed 1 --route onnx --opt 2 --target cpu --whole-share 0",
}
PARTS = ["hour", *SHORT]
PEER = OUT / "nnsmith.json"
COLUMNS = ["campaign", "CPU-minutes", "findings at 10 min", "findings", "tests per CPU-hour", "valid", "minimizing"]


def run(part: str, scale: float) -> None:
    if part == "hour":
        subprocess.run([sys.executable, "-m", "benchmarks.soak", "--minutes", str(60 * scale)], check=True)
        return
    workdir = OUT / part
    shutil.rmtree(workdir, ignore_errors=True)
    with contextlib.ExitStack() as others:
        if part == "onnx-fused":  # NNSmith has the other core, so both meet the same machine
            command = [sys.executable, "-m", "benchmarks.peer", "--seconds", str(600 * scale)]
            others.enter_context(subprocess.Popen(command, stdout=others.enter_context(PEER.open("w"))))
        timed("fuzz", "--time", 600 * scale, "--workdir", workdir, "--corpus", workdir / "corpus", *SHORT[part].split())


def summarize(part: str) -> tuple[list[object], list[tuple[float, float]]]:
    with contextlib.closing(State(OUT / part, write=False)) as state:
        status, features, found = state.status(), state.features(), list(state.found().values())
    cpu = status.cpu_seconds_by_activity
    shares = [
        1 - status.verdicts.get("invalid", 0) / status.tests,
        cpu.get("minimize", 0) / status.cpu_seconds,
        1 - (cpu["exporter"] + cpu["compiler"]) / cpu["fuzz"],
        *lines.shares(features),
    ]
    row = [part, f"{status.cpu_seconds / 60:.0f}", sum(seconds <= 600 for seconds in found), status.findings]
    row += [f"{status.tests / status.cpu_seconds * 3600:,.0f}", *(f"{share:.1%}" for share in shares)]
    return row, [(0, 0), *((seconds, i) for i, seconds in enumerate(found, 1)), (status.seconds, len(found))]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="*", choices=PARTS, default=PARTS, help="the parts to run; none to sum up")
    parser.add_argument("--scale", type=float, default=1, help="multiplies every duration")
    chosen = parser.parse_args()
    OUT.mkdir(exist_ok=True)
    for part in chosen.only:
        run(part, chosen.scale)
    summaries = {part: summarize(part) for part in PARTS if (OUT / part / FILE).exists()}
    print(table([*COLUMNS, "outside exporters and TVM", *lines.GROUPS], [row for row, _ in summaries.values()]))
    curves = {part: curve for part, (_, curve) in summaries.items()}
    (OUT / "findings.svg").write_bytes(over_time(curves, "distinct findings"))
    if PEER.exists():
        peer = json.loads(PEER.read_text().splitlines()[-1])
        print(f"\nNNSmith: {peer['tests'] / peer['cpu_seconds'] * 3600:,.0f} tests per CPU-hour; {peer['reports']}")


if __name__ == "__main__":
    main()
