"""The files that `export` writes. People edit them before they send them, and an edit is never overwritten."""

import re
from dataclasses import replace
from pathlib import Path

from mutfuzz.report.issue import BODY_LIMIT, TITLE_LIMIT, Issue
from mutfuzz.support.errors import MutfuzzError
from mutfuzz.support.files import digest, write_file


def write_draft(path: Path, data: bytes, finding_id: str) -> bool:
    """False if the file has been edited, and so stays. A hidden file beside it says what was written, and for whom."""
    receipt = path.with_name(f".{path.name}.written")
    if path.exists() and (present := path.read_bytes()) != data:
        owner, _, written = (receipt.read_text(errors="replace") if receipt.exists() else "").partition(" ")
        if written != digest(present):
            if finding_id not in (owner or present.decode(errors="replace")) and finding_id not in path.name:
                raise MutfuzzError(
                    f"{path}: it is not about {finding_id}, and not as mutfuzz wrote it; pass another --out"
                )
            return False
    write_file(path, data)
    write_file(receipt, f"{finding_id} {digest(data)}".encode())
    return True


def as_edited(issue: Issue, path: Path) -> Issue:
    """The issue as its file has it now. The first line is the title."""
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise MutfuzzError(f"{path}: save it as UTF-8") from None
    if text == issue.markdown:
        return issue
    heading, _, body = text.lstrip().partition("\n")
    if not (match := re.fullmatch(r"#\s+(\S.*?)\s*", heading)):
        raise MutfuzzError(f"{path}: its first line must be the title, as in `# A title`")
    title, body = re.sub(r"\\([^\w\s])", r"\1", match[1]), body.lstrip("\n")
    if len(title) > TITLE_LIMIT or len(body) > BODY_LIMIT:
        raise MutfuzzError(f"{path}: GitHub takes {TITLE_LIMIT} characters in a title, and {BODY_LIMIT:,} in a body")
    return replace(issue, title=title, body=body)
