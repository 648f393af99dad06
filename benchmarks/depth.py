"""Wrong results behind the importers in an hour from an empty corpus, and NNSmith beside mutfuzz at equal settings.

Each part keeps its campaign in `benchmarks/out`.
"""

import argparse
import json
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path

from benchmarks.common import OUT, campaign, opened, table, timed
from mutfuzz.campaign.state import Status
from mutfuzz.corpus.store import Corpus
from mutfuzz.model.verdict import Component, Verdict

BELOW_THE_GRAPH = (Component.SCHEDULE, Component.LOWERING, Component.CODEGEN, Component.RUNTIME)
# What `benchmarks.peer` does: the ONNX importer and the fused pipeline, compiled in full.
AS_THE_PEER = "--route onnx --opt 2 --target cpu --stock --llvm-opt 3 --asserts --no-guard --whole-share 0".split()


def _state(folder: Path) -> tuple[Status, dict[str, float]]:
    with opened(folder) as state:
        return state.status(), state.found()


def report(folder: Path) -> None:
    (status, found), findings = _state(folder), Corpus(folder / "corpus").findings()
    silent = sorted((f for f in findings if f.is_deep and f.verdict == Verdict.WRONG_RESULT), key=lambda f: found[f.id])
    figures = {
        "CPU-minutes": round(status.cpu_seconds / 60),
        "tests": status.tests,
        "findings": len(findings),
        "deep wrong results": len(silent),
        "of those in ten minutes": sum(found[f.id] <= 600 for f in silent),
        "below the graph": sum(f.component in BELOW_THE_GRAPH for f in findings),
        "CPU-seconds to minimize one": f"{status.cpu_seconds_by_activity['minimize'] / len(findings):.1f}",
    }
    print(table(list(figures), [list(figures.values())]), dict(Counter(str(f.component) for f in findings)), sep="\n")
    print(table(["minute", "id", "finding"], [[f"{found[f.id] / 60:.0f}", f.id, f.title] for f in silent]))
    print("fired:", dict(Counter(status.passes_fired).most_common()))


def _defects_behind(reports: Path) -> int:
    """NNSmith neither reduces nor groups its reports, so mutfuzz does that for it, outside its time."""
    for model in sorted(reports.glob("*.onnx")):
        timed("minimize", model, "--input", model.with_suffix(".npz"), "--opt", 2, "--corpus", reports / "corpus")
    return len(Corpus(reports / "corpus").findings()) if (reports / "corpus").exists() else 0


def peer(minutes: float, seed: int) -> None:
    ours, theirs = OUT / "beside-nnsmith", OUT / "nnsmith"
    shutil.rmtree(theirs, ignore_errors=True)
    command = [sys.executable, "-m", "benchmarks.peer", "--seconds", str(60 * minutes), "--reports", str(theirs)]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as nnsmith:
        campaign(ours, minutes, "--jobs", 1, "--seed", seed, *AS_THE_PEER)
        other = json.loads(nnsmith.communicate()[0].splitlines()[-1])
    status, _ = _state(ours)
    rows: list[list[object]] = [
        [
            "mutfuzz",
            round(status.cpu_seconds),
            round(status.cpu_seconds_by_activity["fuzz"]),
            status.tests,
            status.findings,
        ],
        ["NNSmith", round(other["cpu_seconds"]), round(other["cpu_seconds"]), other["tests"], _defects_behind(theirs)],
    ]
    print(table(["", "CPU-seconds", "of those testing", "tests", "distinct defects"], rows), other["reports"], sep="\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="*", default=["hour", "report", "peer"])
    parser.add_argument("--scale", type=float, default=1, help="multiplies every duration")
    parser.add_argument("--seed", type=int, default=1)
    chosen = parser.parse_args()
    if "hour" in chosen.part:
        campaign(OUT / "depth", 60 * chosen.scale, "--jobs", 2, "--seed", chosen.seed)
    if "report" in chosen.part:
        report(OUT / "depth")
    if "peer" in chosen.part:
        peer(10 * chosen.scale, chosen.seed)


if __name__ == "__main__":
    main()
