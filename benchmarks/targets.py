"""OpenCL, WebGPU, Arm and RISC-V: verdicts on whole networks, and what a short campaign finds on each."""

import argparse
from typing import Any

from benchmarks.common import NETWORKS, OUT, campaign, findings_of, kept, table, timed
from mutfuzz.inputs import crashfile
from mutfuzz.mutate.recipe import seed_spec
from mutfuzz.mutate.seeds import build_seed

TARGETS = ("opencl", "webgpu", "aarch64", "riscv64")
HOME = OUT / "targets"


def checked(name: str, target: str) -> dict[str, Any]:
    path = HOME / f"{name}-{target}.pt"
    path.write_bytes(crashfile.dumps(crashfile.Crash(build_seed(seed_spec(name)))))
    report, seconds = timed("check", path, "--route", "onnx", "--opt", 2, "--stock", "--target", target)
    return {**report["results"][0], "seconds": round(seconds)}


def networks(targets: list[str]) -> None:
    rows = []
    for name in NETWORKS:
        for target in targets:
            result = kept(HOME / f"{name}-{target}.json", checked, name, target)
            rows.append([name, target, *(result[key] for key in ("runs_on", "verdict", "seconds", "message"))])
    print(table(["network", "target", "on", "verdict", "seconds", "message"], rows))


def campaigns(targets: list[str], minutes: float, seed: int) -> None:
    """Reduction moves a failure to the CPU or to CUDA if it shows there, so what stays is the targets' own."""
    for target in targets:
        folder = HOME / f"{target}-{seed}"
        status = campaign(folder, minutes, "--target", target, "--seed", seed)
        own = [finding.summary() for finding in findings_of(folder) if finding.target not in ("cpu", "cuda")]
        print(f"\n{target}: {status.tests} tests, {status.verdicts}, {status.findings} findings\n")
        rows = [[each[key] for key in ("id", "verdict", "runs_on", "confirmed_by", "title")] for each in own]
        print(table(["id", "verdict", "on", "confirmed by", "finding"], rows), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="*", default=["networks", "campaigns"])
    parser.add_argument("--target", action="append")
    parser.add_argument("--minutes", type=float, default=5)
    parser.add_argument("--seed", type=int, default=3)
    arguments = parser.parse_args()
    HOME.mkdir(parents=True, exist_ok=True)
    if "networks" in arguments.part:
        networks(arguments.target or list(TARGETS))
    if "campaigns" in arguments.part:
        campaigns(arguments.target or list(TARGETS), arguments.minutes, arguments.seed)


if __name__ == "__main__":
    main()
