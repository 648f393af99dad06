"""How often each pass of this folder fires in `fuzz --pass`, and how soon its mistake is found."""

import argparse
from pathlib import Path

from benchmarks.common import OUT, campaign, findings_of, opened, table


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=3)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--out", type=Path, default=OUT / "passes")
    chosen = parser.parse_args()
    rows = []
    for path in sorted(Path(__file__).parent.glob("[a-z]*.py")):
        folder = chosen.out / path.stem
        status = campaign(folder, chosen.minutes, "--pass", f"{path}:Rewrite", "--seed", chosen.seed, "--jobs", 2)
        with opened(folder) as state:
            first = next((round(seconds) for seconds in state.found().values()), "never")
        (tally,) = status.rewrites
        rows.append([path.stem, tally.tests, tally.rewrote, tally.wrong, first])
        print(rows[-1], *(finding.title for finding in findings_of(folder)), sep="\n  ", flush=True)
    print(table(["pass", "tests", "rewrote", "wrong", "found at, s"], rows))


if __name__ == "__main__":
    main()
