"""How much a failure matters, and which of two failures of one mistake stands for it."""

import re
from collections.abc import Collection
from enum import StrEnum
from typing import NamedTuple

from mutfuzz.model.config import Config
from mutfuzz.model.graph import family
from mutfuzz.model.kinds import EXTENTS, GEOMETRY, STAPLES
from mutfuzz.model.verdict import Device, Symptom, Verdict

_OTHER_DTYPE = re.compile(r"bool|(b?float|u?int)\d+\w*")  # a pattern names every dtype but float32
_WRONG_OUTPUTS = (Symptom.VALUES, Symptom.SHAPE, Symptom.DTYPE)


class Severity(StrEnum):
    """The worst comes first."""

    HIGH = "high"
    MEDIUM = "medium"
    LOW = "low"

    @property
    def rank(self) -> int:
        return list(Severity).index(self)


def severity_of(
    symptom: Symptom,
    config: Config,
    device: Device,
    operators: Collection[str],
    traits: frozenset[str],
    shows_damage: bool,
) -> Severity:
    """`traits` are the arguments and dtypes that the failure needs."""
    traits -= {"mode=default", "bias", "groups"}
    is_wrong = symptom in _WRONG_OUTPUTS or symptom.is_damage or symptom.is_effect
    is_ordinary = set(map(family, operators)) <= STAPLES and traits <= EXTENTS | GEOMETRY
    is_unfused_for_a_device = device != Device.CPU and config.opt == 0  # users get it fused unasked
    if is_unfused_for_a_device or not config.is_stock:
        return Severity.MEDIUM if is_wrong else Severity.LOW
    if is_wrong or shows_damage or symptom == Symptom.DIED or is_ordinary:
        return Severity.HIGH
    return Severity.LOW if any(map(_OTHER_DTYPE.fullmatch, traits)) else Severity.MEDIUM


class Standing(NamedTuple):
    """Of two failures of one mistake, the one with the lesser standing is kept: the worse, and then the smaller."""

    is_noticed: bool  # it raises or hangs, where a wrong result goes unseen
    severity: int
    operators: float

    @classmethod
    def of(cls, verdict: Verdict, severity: Severity, operators: float) -> "Standing":
        return cls(verdict in (Verdict.CRASH, Verdict.TIMEOUT), severity.rank, operators)

    def is_worse_than(self, other: "Standing") -> bool:
        return (self.is_noticed, self.severity) < (other.is_noticed, other.severity)
