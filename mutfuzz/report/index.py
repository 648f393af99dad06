"""The corpus's index in Markdown. It never takes the place of a page that a person wrote or edited."""

import re
from collections.abc import Sequence
from pathlib import Path

from mutfuzz.backends import registry
from mutfuzz.corpus.ranking import ranked
from mutfuzz.model.finding import Finding
from mutfuzz.report.markdown import inline
from mutfuzz.support.files import digest, write_file
from mutfuzz.support.versions import version_of

NAMES = ("README.md", "FINDINGS.md")
_SEAL = "\n<!-- mutfuzz rewrites this page while its digest is {} -->\n"
# Earlier releases wrote no digest.
_UNSEALED = re.compile(
    r"# Findings\n\n\d+ findings\. `mutfuzz replay --record` writes this page\.\n\n\| id \|.*\n(\| --- )+\|\n"
    r"(\| \[(\w{10})\]\(\3/repro\.py\) \|.*\|\n)*"
)


def _text(findings: Sequence[Finding]) -> str:
    versions = sorted(
        {version for finding in findings for version in finding.versions}, key=lambda v: (version_of(v), v)
    )
    compilers = " or ".join(sorted({registry.named(finding.backend).about.title for finding in findings}))
    rows = [
        ["id", "severity", "finding", "component", *(f"{compilers} {inline(version)}" for version in versions)],
        ["---"] * (4 + len(versions)),
    ]
    for f in ranked(findings):
        verdicts = (inline(f.versions.get(version, "")) for version in versions)
        rows.append([f"[{f.id}]({f.id}/repro.py)", f.severity, inline(f.title), f.component, *verdicts])
    table = "\n".join(f"| {' | '.join(row)} |" for row in rows)
    return f"# Findings\n\n{len(findings)} findings. `mutfuzz replay --record` writes this page.\n\n{table}\n"


def _sealed(text: str) -> str:
    return text + _SEAL.format(digest(text.encode()))


def is_index(path: Path) -> bool:
    """Whether the file is as mutfuzz wrote it."""
    text = path.read_text(encoding="utf-8", errors="replace") if path.is_file() else ""
    return text == _sealed(text.rpartition("\n<!--")[0]) or bool(_UNSEALED.fullmatch(text))


def write_index(corpus: Path, findings: Sequence[Finding]) -> Path | None:
    """Gives the page, or None if each of its names is taken. Private findings are not listed."""
    paths = (corpus / name for name in NAMES)
    path = next((path for path in paths if is_index(path) or not path.exists()), None)
    if path:
        write_file(path, _sealed(_text([finding for finding in findings if not finding.private])).encode())
    return path
