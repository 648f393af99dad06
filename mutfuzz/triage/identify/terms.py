"""The words in which a signature names operators, their arguments and their data."""

import re

from mutfuzz.model.evidence import Aspect, Cause, Evidence, Spot
from mutfuzz.model.kinds import ACCESSES, EXTENTS, GEOMETRY, MIXED, NEGATIVE


def any_rank(text: str) -> str:
    return re.sub(r"[123][dD]", "Nd", text)


def named(cause: Cause, aspect: Aspect) -> frozenset[str]:
    return frozenset(condition.name for condition in cause.conditions if condition.aspect == aspect)


def arguments(cause: Cause) -> list[str]:
    """The arguments that tell one mistake from another. Those that say where or how much never do."""
    if spellings := named(cause, Aspect.SPELLING):  # who misreads one spelling's arguments misreads any of them
        return sorted(spellings)
    return sorted(named(cause, Aspect.ARGUMENT) - EXTENTS - GEOMETRY - {NEGATIVE, "bias"})


def data(cause: Cause) -> list[str]:
    """The kinds of dtype, large values, odd shapes and symbolic sizes that the failure needs."""
    dtypes = {_kind_of_dtype(name) for name in named(cause, Aspect.DTYPE)}
    values = named(cause, Aspect.VALUES) - {NEGATIVE}  # the sign of a number is often chance
    return sorted(dtypes | values | named(cause, Aspect.SHAPE) | named(cause, Aspect.SYMBOLIC))


def _kind_of_dtype(name: str) -> str:
    if name == MIXED:
        return name
    return "other float" if "float" in name else "integer"


def kind_of(spot: Spot) -> str:
    """To a pass, all elementwise operators are alike."""
    return "elementwise" if spot.is_elementwise else any_rank(spot.operator)


def operators(evidence: Evidence) -> list[str]:
    """What stands for a place that is not known: the operators that no other could replace."""
    calls = (evidence.lowered or evidence.written).calls
    special = [call for call in calls if not call.is_stand_in]
    is_about_memory = evidence.written.symptom.is_effect or any(call.in_place for call in evidence.written.calls)
    if is_about_memory:  # what is written, and through which view, is chance
        special = [call for call in special if not call.is_elementwise and call.family not in ACCESSES]
    return sorted({call.family for call in special})
