"""The words in which a signature names operators, their arguments and their types."""

import re

from mutfuzz.model.evidence import Call
from mutfuzz.model.finding import ANY_OPERATOR
from mutfuzz.model.kinds import EXTENTS, GEOMETRY, PRODUCTS, SORTS
from mutfuzz.triage.identify.case import Case


def telling(arguments: frozenset[str]) -> frozenset[str]:
    """Sizes never identify a defect, and padding or dilation only if no other argument does."""
    return arguments - EXTENTS - GEOMETRY or arguments - EXTENTS


def kind_of(call: Call) -> str:
    """Operators that a compiler types and emits alike."""
    return "elementwise" if call.is_elementwise else "products" if call.family in PRODUCTS else call.family


def types_of(calls: list[Call]) -> set[str]:
    return {re.sub(r"^u?int\d+$", "integer", condition) for call in calls for condition in call.conditions}


def spelled(case: Case, call: Call) -> str:
    """An operator with its essential arguments."""
    name, traits = ANY_OPERATOR if call.is_stand_in else call.family, call.essential | call.selectors
    keywords = call.keywords - {"inplace"}
    if call.is_elementwise and not call.is_stand_in and traits & keywords:
        name = kind_of(call)  # those that share an argument share its converter
    elif case.keeps_spelling and not call.is_layer and (traits & keywords or keywords - EXTENTS):
        traits = frozenset({"keyword"})  # a converter that reads its arguments by position misses every keyword alike
    elif case.keeps_spelling and traits & keywords:
        traits = frozenset({"argument"})  # and one that does not look at its layer misses every argument
    elif name in SORTS and not traits - EXTENTS and call.conditions:
        name = "sort"  # all of them rest on one routine for each dtype
    # Required arguments cannot be left out, so what is essential of them is learnt from the user's terms.
    named = frozenset().union(*(telling(written.essential) for written in case.evidence.written.calls))
    traits |= (named & call.parameters - {"weight", "bias"}) | call.switched_on
    if len(case.special) > 1:
        traits -= GEOMETRY  # it only makes the sizes fit the next operator
    return f"{name}({', '.join(sorted(telling(traits)))})"
