"""Keeping private findings out of git, also those that a release stored before it knew of any."""

import json
from pathlib import Path
from typing import Any

from mutfuzz.mutate.recipe import builtin_seeds
from mutfuzz.support.files import ignore_in_git
from mutfuzz.support.log import dropping

_FIRST_SCREENED_VERSION = 3


def with_privacy(document: dict[str, Any]) -> dict[str, Any]:
    """A stored finding with `private` and `screened`. An older one is a user's unless its history says otherwise."""
    if document["version"] >= _FIRST_SCREENED_VERSION:
        return document
    origin, *mutations = document.get("history") or [""]
    is_of_a_seed = str(origin).partition(",")[0].removeprefix("seed ") in builtin_seeds()
    has_other_parts = any("from another seed" in mutation for mutation in mutations)
    return {"private": has_other_parts or not is_of_a_seed, "screened": False} | document


def hide(folder: Path) -> None:
    """The rule lies in the folder itself, so it holds wherever that is moved or copied."""
    ignore_in_git(folder, "*")


def hide_private_findings(root: Path) -> None:
    """Also those that were merged into others."""
    for file in root.rglob("finding.json"):
        with dropping(f"{file} is not a finding", OSError, ValueError, LookupError, TypeError):
            if with_privacy(json.loads(file.read_bytes()))["private"]:
                hide(file.parent)
