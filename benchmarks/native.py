"""Campaigns on ONNX graphs: what they find beside ONNX's conformance cases, and what they reach of TVM's importer.

`report` compares with the last run of `benchmarks.conformance`, which no campaign sees.
"""

import argparse
import json
from pathlib import Path

from benchmarks import lines
from benchmarks.common import OUT, campaign, opened, table
from mutfuzz.corpus.store import Corpus
from mutfuzz.model.finding import Finding

_FOLDER = OUT / "native"


def _operators(finding: Finding) -> set[str]:
    """Those that the failure needs: no stand-ins, and no constants that only feed another operator."""
    assert finding.evidence
    calls = zip(finding.ops, finding.evidence.written.calls, strict=True)
    special = {name for name, call in calls if not call.is_stand_in}
    return special - {"Constant"} or special


def _alone(findings: list[Finding]) -> set[str]:
    """The operators that have a finding to themselves, or whose converter is named as a finding's culprit."""
    operators = set()
    for finding in findings:
        own = _operators(finding)
        operators |= own if len(own) == 1 else own & {(finding.culprit or "").partition(".")[0]}
    return operators


def _failing_in_conformance() -> set[str]:
    """Only a case of one operator says which is at fault."""
    path = OUT / "conformance.json"
    if not path.exists():
        raise SystemExit(f"{path} is missing; run `make bench BENCH=conformance` first")
    rows = [row for row in json.loads(path.read_text()) if row["grade"] in ("crash", "wrong-result")]
    return {row["operators"][0] for row in rows if len(row["operators"]) == 1}


def report(folder: Path) -> None:
    with opened(folder) as state:
        status, found, features = state.status(), state.found(), state.features()
    findings = [finding for finding in Corpus(folder / "corpus").findings() if finding.minimized]
    failing, ours = _failing_in_conformance(), _alone(findings)
    figures = {
        "CPU-minutes": round(status.cpu_seconds / 60),
        "tests": status.tests,
        "valid": f"{1 - status.verdicts.get('invalid', 0) / status.tests:.1%}",
        "findings": len(findings),
        "culprits": len({finding.culprit for finding in findings} - {None}),
        "operators in ten minutes": len(_alone([finding for finding in findings if found[finding.id] <= 600])),
        "operators": len(ours),
        "of those that fail conformance": f"{len(ours & failing)} of {len(failing)}",
        "`onnx_frontend.py`": f"{lines.shares(features)[0]:.1%}",
    }
    print(table(list(figures), [list(figures.values())]))
    print("missed:", ", ".join(sorted(failing - ours)))


def minilm(minutes: float, seed: int) -> None:
    from huggingface_hub import hf_hub_download

    folder, model = OUT / "native-minilm", hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    result = campaign(folder, minutes, "--model", model, "--jobs", 1, "--seed", seed)
    print({key: result[key] for key in ("tests", "verdicts", "findings", "worker_restarts", "internal_errors")})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="*", default=["campaign", "report", "minilm"])
    parser.add_argument("--scale", type=float, default=1, help="multiplies every duration")
    parser.add_argument("--jobs", type=int, default=2)
    parser.add_argument("--seed", type=int, default=1)
    chosen = parser.parse_args()
    if "campaign" in chosen.part:
        campaign(_FOLDER, 30 * chosen.scale, "--route", "onnx-native", "--jobs", chosen.jobs, "--seed", chosen.seed)
    if "report" in chosen.part:
        report(_FOLDER)
    if "minilm" in chosen.part:
        minilm(3 * chosen.scale, chosen.seed)


if __name__ == "__main__":
    main()
