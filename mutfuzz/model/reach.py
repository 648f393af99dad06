"""Which parts of a compiler a campaign has tested."""

from collections.abc import Collection, Mapping

from pydantic import BaseModel

CONVERTER, LEGALIZER, FIRED, PRIMITIVE, TARGET = "converter:", "legalizer:", "pass:", "primitive:", "target:"
# For each kind of part, the start of the feature by which a test says that it has reached one.
KINDS = {
    "converters": CONVERTER,
    "legalizers": LEGALIZER,
    "passes": FIRED,
    "rules": FIRED,
    "primitives": PRIMITIVE,
    "targets": TARGET,
}
OF_A_PART = tuple(dict.fromkeys(KINDS.values()))


class Reach(BaseModel):
    reached: int
    total: int
    missed: list[str]


def reach_of(parts: Mapping[str, Collection[str]], features: Collection[str]) -> dict[str, Reach]:
    """By the kind of part."""
    reach = {}
    for kind, start in KINDS.items():
        if names := parts.get(kind):
            missed = sorted(name for name in names if start + name not in features)
            reach[kind] = Reach(reached=len(names) - len(missed), total=len(names), missed=missed)
    return reach
