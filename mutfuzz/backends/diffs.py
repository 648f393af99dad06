"""What a step has changed in a module."""

import difflib


def diff_of(before: list[str], after: list[str], step: str) -> str:
    return "\n".join(difflib.unified_diff(before, after, f"before {step}", f"after {step}", n=1, lineterm=""))
