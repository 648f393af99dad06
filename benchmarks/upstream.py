"""A default campaign on TVM 0.26, and how many of its findings the installed TVM has fixed.

The old release is downloaded into `benchmarks/out`, and put ahead of the installed one for the campaign alone.
"""

import argparse
import os
import subprocess
import sys
from collections import Counter
from unittest import mock

from benchmarks.common import OUT, campaign, table, timed
from mutfuzz.corpus.store import Corpus

_OLD = ("apache-tvm==0.26.*", "apache-tvm-ffi==0.1.13.*")
_PACKAGES, _FOLDER = OUT / "tvm-0.26", OUT / "upstream"


def hunt(minutes: float, jobs: int, seed: int) -> None:
    if not _PACKAGES.exists():
        subprocess.run([sys.executable, "-m", "pip", "install", "--no-deps", "--target", _PACKAGES, *_OLD], check=True)
    with mock.patch.dict(os.environ, PYTHONPATH=str(_PACKAGES)):
        campaign(_FOLDER, minutes, "--jobs", jobs, "--seed", seed)


def report() -> None:
    """Only a script that now runs to its end counts: one that fails in another way, or is refused, does not."""
    corpus = Corpus(_FOLDER / "corpus")
    replayed = {row["id"]: row["results"][0] for row in timed("replay", "--corpus", corpus.root)[0]}
    fixed = corpus.find_all(name for name, result in replayed.items() if result["verdict"] == "pass")
    print(table(["id", "culprit", "finding"], [[f.id, f.culprit, f.title] for f in fixed]))
    print(f"{len(fixed)} of {len(replayed)} are fixed:", dict(Counter(r["change"] for r in replayed.values())))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="*", default=["campaign", "report"])
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--jobs", type=int, default=2)
    parser.add_argument("--seed", type=int, default=1)
    chosen = parser.parse_args()
    if "campaign" in chosen.part:
        hunt(chosen.minutes, chosen.jobs, chosen.seed)
    if "report" in chosen.part:
        report()


if __name__ == "__main__":
    main()
