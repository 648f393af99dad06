"""How many planted slips a campaign finds: with `--base` in changes of a few each, or unaimed with all at once.

Only slips that some test of the library shows are planted. A finding belongs to the slip whose line its minimal model
runs, if that model succeeds on the installed TVM. Results are written as they come, and a run goes on from there.
"""

import argparse
import json
import os
import shutil
import subprocess
import tempfile
import time
import warnings
from dataclasses import asdict, replace
from pathlib import Path

import torch

from benchmarks.common import MUTFUZZ, OUT, opened, table
from benchmarks.slips import rounds
from benchmarks.slips.edits import TVM, Slip, plant
from benchmarks.slips.library import library
from mutfuzz.corpus.screening import minimal_of
from mutfuzz.corpus.store import Corpus
from mutfuzz.model.config import ROUTES
from mutfuzz.runner.sandbox import Sandbox

_DRAWN, _LIBRARY = 40, 1800  # slips for each seed, of which about half show; and tests to show them


def showing(out: Path, seed: int) -> list[Slip]:
    path = out / "showing" / f"{seed}.json"
    if not path.exists():
        with Sandbox([f"{route}?" for route in ROUTES]) as clean:
            tests = library(out / "library", clean, _LIBRARY)
        path.parent.mkdir(exist_ok=True)
        path.write_text(json.dumps([asdict(slip) for slip in rounds.showing(tests, seed, _DRAWN)]))
    return [Slip(**fields) for fields in json.loads(path.read_text())]


def harmless(slips: list[Slip]) -> list[Slip]:
    """In place of each shifted constant, the old one plus zero."""
    shifted = (slip for slip in slips if slip.kind == "shifted constant")
    olds = {slip: (TVM / slip.file).read_text().splitlines()[slip.line - 1][slip.start : slip.end] for slip in shifted}
    return [replace(slip, kind="plus zero", text=f"({old} + 0)") for slip, old in olds.items()]


def campaign(folder: Path, slips: list[Slip], flags: list[str]) -> dict:
    """Run as a user would, from an empty corpus."""
    shutil.rmtree(folder, ignore_errors=True)
    with tempfile.TemporaryDirectory() as planted:
        plant(slips, Path(planted))
        command = [*MUTFUZZ, "fuzz", "--json", "--workdir", folder, "--corpus", folder / "corpus", *flags]
        env = os.environ | {"PYTHONPATH": os.pathsep.join([planted, os.environ.get("PYTHONPATH", "")])}
        start = time.monotonic()
        done = subprocess.run(command, stdout=subprocess.PIPE, env=env, check=False)
    return json.loads(done.stdout) | {"wall": time.monotonic() - start, "exit": done.returncode}


def owners(folder: Path, slips: list[Slip]) -> dict[str, str | None]:
    """The slip of each finding. None is for one that the installed TVM has too."""
    found = {}
    with Sandbox(["export?"]) as clean, rounds.sandbox_with(slips, ["export?"]) as planted:
        for finding in Corpus(folder / "corpus").findings():
            slip = rounds.owner_of(minimal_of(finding).model, finding.config, slips, planted, clean)
            found[finding.id] = slip and slip.name
    return found


def measure(folder: Path, slips: list[Slip], flags: list[str]) -> list[object]:
    path = folder.with_suffix(".json")
    if not path.exists():
        result = campaign(folder, slips, flags)
        path.write_text(json.dumps(result | {"owners": owners(folder, slips)}))
    result = json.loads(path.read_text())
    with opened(folder) as state:
        first = {result["owners"].get(name): seconds for name, seconds in reversed(state.found().items())}
    first.pop(None, None)
    for slip in (slip for slip in slips if slip.name not in first and slip.kind != "plus zero"):
        print(f"missed: {slip.name}, in {slip.function}", flush=True)
    others = sum(slip is None for slip in result["owners"].values())
    times = round(max(first.values(), default=0)), round(result["wall"])
    return [folder.name, len(slips), len(first), len(result["owners"]), others, result["tests"], *times, result["exit"]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, action="append", help="of a set of slips; 301 unless given")
    parser.add_argument("--unaimed", action="store_true", help="plant each set at once, and give no --base")
    parser.add_argument("--slips", type=int, default=4, help="in each change")
    parser.add_argument("--changes", type=int, default=5, help="the most from each set")
    parser.add_argument("--time", help="of each campaign; 5m, or 20m if it is unaimed")
    parser.add_argument("--out", type=Path, default=OUT / "slips")
    chosen = parser.parse_args()
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    rows = []
    for seed in chosen.seed or [301]:
        slips, flags = showing(chosen.out, seed), ["--seed", str(seed), "--jobs", "2"]
        if chosen.unaimed:
            rows.append(measure(chosen.out / f"unaimed-{seed}", slips, [*flags, "--time", chosen.time or "20m"]))
            continue
        aimed = [*flags, "--time", chosen.time or "5m", "--base", str(TVM)]
        for number in range(min(chosen.changes, len(slips) // chosen.slips)):
            change = slips[number * chosen.slips : (number + 1) * chosen.slips]
            rows.append(measure(chosen.out / f"change-{seed}-{number}", change, aimed))
        rows.append(measure(chosen.out / f"harmless-{seed}", harmless(slips), aimed))
    columns = ["run", "edits", "found", "findings", "of no slip", "tests", "last one found at, s", "wall, s", "exit"]
    print(table(columns, rows))


if __name__ == "__main__":
    main()
