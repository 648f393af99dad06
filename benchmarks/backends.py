"""The compilers other than TVM: a campaign from an empty corpus."""

import argparse
from pathlib import Path

from benchmarks.common import OUT, campaign, findings_of, status_of, table
from mutfuzz.backends.registry import BUILT_IN
from mutfuzz.model.verdict import Verdict


def report(folder: Path) -> None:
    status, findings = status_of(folder), findings_of(folder)
    own = [finding for finding in findings if finding.verdict != Verdict.EXPORTER_BUG]
    figures = {
        "CPU-minutes": round(status.cpu_seconds / 60),
        "tests per CPU-hour": round(status.tests / status.cpu_seconds * 3600),
        "findings": len(own),
        "wrong results": sum(finding.verdict == Verdict.WRONG_RESULT for finding in own),
        "exporters' besides": len(findings) - len(own),
    }
    print(table(list(figures), [list(figures.values())]), status.verdicts, sep="\n")
    print(table(["id", "finding"], [[finding.id, finding.title] for finding in own]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("backend", choices=BUILT_IN[1:])
    parser.add_argument("part", nargs="*", default=["campaign", "report"])
    parser.add_argument("--minutes", type=float, default=20)
    parser.add_argument("--jobs", type=int, default=2)
    parser.add_argument("--seed", type=int, default=1)
    chosen = parser.parse_args()
    folder = OUT / chosen.backend
    if "campaign" in chosen.part:
        campaign(folder, chosen.minutes, "--backend", chosen.backend, "--jobs", chosen.jobs, "--seed", chosen.seed)
    if "report" in chosen.part:
        report(folder)


if __name__ == "__main__":
    main()
