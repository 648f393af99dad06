"""The calls that together give every argument of an operator a value other than its default."""

import functools

from mutfuzz.dialects.torch.catalog import SPECS
from mutfuzz.mutate.native import asks as native
from mutfuzz.mutate.recipe import Ask

SPELLINGS = (*SPECS, *sorted(native.SPELLINGS))


def is_native(spelling: str) -> bool:
    return spelling in native.SPELLINGS


@functools.cache
def asks(spelling: str) -> tuple[Ask, ...]:
    """The first asks for nothing in particular, and the last for a large size."""
    found = native.asks(spelling) if is_native(spelling) else _of_torch(spelling)
    return (*found, Ask(found[0].version, is_large=True))


def _of_torch(spelling: str) -> list[Ask]:
    found = []
    for version, spec in enumerate(SPECS[spelling]):
        found.append(Ask(version))
        for argument, domain in spec.optional.items():
            modes = [] if callable(domain) else [value for value in dict.fromkeys(domain) if isinstance(value, str)]
            has_only_modes = not callable(domain) and set(modes) == set(domain)
            found += [Ask(version, argument, mode) for mode in modes] if has_only_modes else [Ask(version, argument)]
    return found
