"""The compilers other than TVM: the main seeds unmutated, and a campaign from an empty corpus."""

import argparse
import tempfile
from pathlib import Path

from benchmarks.common import OUT, campaign, opened, table, timed
from mutfuzz.backends.registry import BUILT_IN
from mutfuzz.corpus.ranking import ranked
from mutfuzz.corpus.store import Corpus
from mutfuzz.inputs import crashfile
from mutfuzz.model.verdict import Verdict
from mutfuzz.mutate.recipe import seed_spec
from mutfuzz.mutate.seeds import build_seed

_SEEDS = ("resnet18", "mobilenet_v3_small", "densenet121")


def seeds(backend: str) -> None:
    rows: list[list[object]] = []
    with tempfile.TemporaryDirectory() as folder:
        for name in _SEEDS:
            path = Path(folder, f"{name}.pt")
            path.write_bytes(crashfile.dumps(crashfile.Crash(build_seed(seed_spec(name)))))
            result, seconds = timed("check", path, "--backend", backend, "--opt", 2)
            rows.append([name, result["verdict"], f"{seconds:.0f} s"])
    print(table(["seed", backend, "`check` takes"], rows))


def report(folder: Path) -> None:
    with opened(folder) as state:
        status = state.status()
    findings = ranked(Corpus(folder / "corpus").findings())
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
    parser.add_argument("part", nargs="*", default=["seeds", "campaign", "report"])
    parser.add_argument("--minutes", type=float, default=20)
    parser.add_argument("--jobs", type=int, default=2)
    parser.add_argument("--seed", type=int, default=1)
    chosen = parser.parse_args()
    folder = OUT / chosen.backend
    if "seeds" in chosen.part:
        seeds(chosen.backend)
    if "campaign" in chosen.part:
        campaign(folder, chosen.minutes, "--backend", chosen.backend, "--jobs", chosen.jobs, "--seed", chosen.seed)
    if "report" in chosen.part:
        report(folder)


if __name__ == "__main__":
    main()
