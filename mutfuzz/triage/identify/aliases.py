"""The ids that earlier releases gave to the same mistakes, which may be in filed issues and in users' notes."""

import functools
import json
from pathlib import Path


@functools.cache
def _table() -> dict[str, list[str]]:
    return dict(json.loads(Path(__file__).with_name("aliases.json").read_bytes()))


def former_ids(finding_id: str) -> list[str]:
    return list(_table().get(finding_id, ()))
