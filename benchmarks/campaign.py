"""A default campaign from an empty corpus: for hours, against an earlier release, and beside NNSmith."""

import argparse
import contextlib
import json
import os
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

import psutil

from benchmarks.common import (
    MUTFUZZ,
    OUT,
    ROOT,
    append,
    campaign,
    findings_of,
    kept,
    opened,
    rows_of,
    status_of,
    table,
    timed,
)
from mutfuzz.model.finding import Finding
from mutfuzz.model.verdict import Verdict

RELEASE = "43e6bde"
# What `benchmarks.peer` does: the ONNX importer and the fused pipeline, compiled in full.
AS_THE_PEER = "--route onnx --opt 2 --target cpu --stock --llvm-opt 3 --asserts --no-guard --whole-share 0".split()
_SAMPLE_SECONDS, _STEP_MINUTES = 30, 20
_MOST_REPORT_BYTES = 100 << 20


def _megabytes() -> int:
    """Of all processes that this one has started, with shared pages counted once."""
    total = 0
    for process in psutil.Process().children(recursive=True):
        with contextlib.suppress(psutil.Error):
            total += process.memory_full_info().pss
    return total >> 20


def _silent(folder: Path) -> list[Finding]:
    """The wrong results that are blamed on a step behind the importers."""
    return [finding for finding in findings_of(folder) if finding.is_deep and finding.verdict == Verdict.WRONG_RESULT]


def long(folder: Path, minutes: float, seed: int) -> None:
    with ThreadPoolExecutor() as pool:
        running = pool.submit(campaign, folder, minutes, "--jobs", 2, "--seed", seed)
        while wait([running], _SAMPLE_SECONDS).not_done:
            sample = status_of(folder).model_dump(include={"seconds", "tests", "findings", "pending"})
            append(folder / "samples.jsonl", sample | {"megabytes": _megabytes()})
        running.result()
    report(folder)


def report(folder: Path) -> None:
    with opened(folder) as state:
        status, found = state.status(), state.found()
    samples = rows_of(folder / "samples.jsonl")
    silent = sorted(_silent(folder), key=lambda finding: found[finding.id])
    rows: list[list[object]] = []
    for start in range(0, round(status.seconds / 60), _STEP_MINUTES):
        during = [sample for sample in samples if start < sample["seconds"] / 60 <= start + _STEP_MINUTES]
        last, memory = during[-1], sorted(sample["megabytes"] for sample in during)
        wrong = sum(found[finding.id] <= last["seconds"] for finding in silent)
        counts = [last["tests"], last["findings"], wrong, max(sample["pending"] for sample in during)]
        rows.append([f"{last['seconds'] / 60:.1f}", *counts, memory[len(memory) // 2], memory[-1]])
    print(table(["minute", "tests", "findings", "deep wrong results", "most waiting", "median MB", "most MB"], rows))
    print(status.model_dump_json(exclude={"reach", "passes_fired", "worst"}, indent=1))
    print({kind: f"{each.reached} of {each.total}" for kind, each in status.reach.items()})
    print(dict(Counter(str(finding.component) for finding in findings_of(folder))))
    print(table(["minute", "id", "finding"], [[f"{found[f.id] / 60:.0f}", f.id, f.title] for f in silent]))


def _campaign_of_release(folder: Path, minutes: float, seed: int) -> dict:
    source = folder / "source"
    source.mkdir(parents=True, exist_ok=True)
    archive = subprocess.run(["git", "archive", RELEASE], cwd=ROOT, stdout=subprocess.PIPE, check=True).stdout
    subprocess.run(["tar", "-x", "-C", source], input=archive, check=True)
    left = round(60 * minutes - status_of(folder).seconds)
    flags = ["--time", left, "--jobs", 1, "--seed", seed, "--workdir", folder, "--corpus", folder / "corpus", "--json"]
    command, env = [*MUTFUZZ, "fuzz", *map(str, flags)], os.environ | {"PYTHONPATH": str(source)}
    return json.loads(subprocess.run(command, cwd=source, env=env, stdout=subprocess.PIPE, check=True).stdout)


def release(minutes: float, seed: int) -> list[list[object]]:
    """This code and that of `RELEASE` run at the same time, so the machine's drift is the same for both."""
    new, old = OUT / f"beside-release-{seed}", OUT / f"release-{seed}"
    with ThreadPoolExecutor() as pool:
        running = pool.submit(kept, old.with_suffix(".json"), _campaign_of_release, old, minutes, seed)
        new_status = campaign(new, minutes, "--jobs", 1, "--seed", seed).model_dump()
    return [
        [name, status["tests"], status["findings"], len(_silent(folder)), status["pending"]]
        for name, folder, status in (("now", new, new_status), (RELEASE, old, running.result()))
    ]


def _defects_behind(reports: Path) -> int:
    """NNSmith neither reduces nor groups its reports, so mutfuzz does that for it, outside its time.

    A model that is too large for that counts as a defect of its own.
    """
    models = sorted(reports.glob("*.onnx"))
    small = [model for model in models if model.stat().st_size <= _MOST_REPORT_BYTES]
    for model in small:
        command = ["minimize", model, "--input", model.with_suffix(".npz"), "--opt", 2, "--corpus", reports / "corpus"]
        kept(model.with_suffix(".json"), timed, *command)
    return len(findings_of(reports)) + len(models) - len(small)


def peer(minutes: float, seed: int) -> list[list[object]]:
    ours, theirs = OUT / "beside-nnsmith", OUT / "nnsmith"
    command = [sys.executable, "-m", "benchmarks.peer", "--seconds", str(60 * minutes), "--reports", str(theirs)]
    with subprocess.Popen(command) as nnsmith:
        status = campaign(ours, minutes, "--jobs", 1, "--seed", seed, *AS_THE_PEER)
    if nnsmith.returncode:
        raise SystemExit(f"NNSmith ended with status {nnsmith.returncode}; run this again to go on")
    attempts = rows_of(theirs / "attempts.jsonl")
    their_seconds = round(sum(attempt["cpu_seconds"] for attempt in attempts))
    their_tests = sum(attempt["result"] != "not generated" for attempt in attempts)
    testing = round(status.cpu_seconds_by_activity["fuzz"])
    return [
        ["mutfuzz", round(status.cpu_seconds), testing, status.tests, status.findings],
        ["NNSmith", their_seconds, their_seconds, their_tests, _defects_behind(theirs)],
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["long", "report", "release", "peer"], nargs="?", default="long")
    parser.add_argument("--minutes", type=float, help="180 for long, 20 for release and 10 for peer")
    parser.add_argument("--seed", type=int, default=1)
    chosen = parser.parse_args()
    folder = OUT / f"long-{chosen.seed}"
    if chosen.part == "long":
        long(folder, chosen.minutes or 180, chosen.seed)
    elif chosen.part == "report":
        report(folder)
    elif chosen.part == "release":
        rows = release(chosen.minutes or 20, chosen.seed)
        print(table(["", "tests", "findings", "deep wrong results", "waiting"], rows))
    else:
        rows = peer(chosen.minutes or 10, chosen.seed)
        print(table(["", "CPU-seconds", "of those testing", "tests", "distinct defects"], rows))


if __name__ == "__main__":
    main()
