"""Which operators and arguments occur in real networks. `benchmarks/usage.py` counts them, and writes `usage.json`."""

import functools
import json
from collections.abc import Collection
from pathlib import Path

CENSUS = Path(__file__).with_name("usage.json")
# Any network can be cast to these types, and a call that names no mode has the usual one.
_USUAL_ANYWHERE = frozenset({"float16", "bfloat16", "mode=default"})


@functools.cache
def _traits_by_family() -> dict[str, frozenset[str]]:
    return {family: frozenset(traits) for family, traits in json.loads(CENSUS.read_bytes()).items()}


def is_ordinary(families: Collection[str], traits: frozenset[str]) -> bool:
    """Whether real networks have all of these operators, and one of them with each of these traits.

    No families stand for any operator.
    """
    census = _traits_by_family()
    if not set(families) <= census.keys():
        return False
    return traits <= _USUAL_ANYWHERE.union(*(census[family] for family in families or census))
