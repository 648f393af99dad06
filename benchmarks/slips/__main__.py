"""Plants seeded one-line slips in a copy of TVM, and scores the ids and sources that triage gives their failures.

Each seed is a round of slips that are planted together. Results are written as they come, and a run goes on from
where the last one stopped. Delete `rounds` in the output folder after a change to reduction or explanation.
"""

import argparse
import json
import warnings
from pathlib import Path

import torch

from benchmarks.common import OUT, table
from benchmarks.slips import rounds
from benchmarks.slips.library import Test, library
from benchmarks.slips.score import score
from mutfuzz.model.config import ROUTES
from mutfuzz.runner.sandbox import Sandbox


def run_round(path: Path, tests: list[Test], seed: int, count: int, clean: Sandbox) -> list[dict]:
    """`path` holds the records by the slip that was tried."""
    slips, done = rounds.drawn(tests, seed, count), json.loads(path.read_text()) if path.exists() else {}
    if waiting := [slip for slip in slips if slip.name not in done]:
        with rounds.sandbox_with(slips) as planted:
            for slip in waiting:
                done[slip.name] = list(rounds.records(slip, slips, tests, planted, clean))
                path.write_text(json.dumps(done))
                print(f"{slip.name}: {len(done[slip.name])} failures", flush=True)
    return [record for records in done.values() for record in records]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, action="append", help="of a round; 201 to 204 unless given")
    parser.add_argument("--slips", type=int, default=24, help="in each round")
    parser.add_argument("--library", type=int, default=600, help="how many succeeding mutants to choose tests from")
    parser.add_argument("--out", type=Path, default=OUT / "slips")
    chosen = parser.parse_args()
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    (chosen.out / "rounds").mkdir(parents=True, exist_ok=True)
    rows = []
    with Sandbox([f"{route}?" for route in ROUTES]) as clean:
        tests = library(chosen.out / "library", clean, chosen.library)
        for seed in chosen.seed or (201, 202, 203, 204):
            result = score(run_round(chosen.out / "rounds" / f"{seed}.json", tests, seed, chosen.slips, clean))
            ids = sum(map(len, result.signatures.values()))
            right = [result.right_sources, result.right_lines]
            rows.append([seed, len(result.signatures), result.failures, ids, len(result.shared), *right])
    rows.append(["all", *map(sum, list(zip(*rows, strict=True))[1:])])
    print(
        table(
            [
                "round",
                "slips that showed",
                "failures",
                "ids",
                "ids of two slips",
                "right function",
                "line in the first three",
            ],
            rows,
        )
    )


if __name__ == "__main__":
    main()
