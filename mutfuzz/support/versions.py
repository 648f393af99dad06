"""Which of two builds of a package is the older."""

import re

from packaging.version import InvalidVersion, Version


def version_of(build: str) -> Version:
    """Return the version by which a build is ordered, so that 0.28.dev5 comes before 0.28.0.

    What follows a `+` is ignored, as builds of one version are equally old. A version that does not follow PEP 440
    counts as the numbers that it starts with, or as 0 if there are none.
    """
    public_part = build.partition("+")[0]
    try:
        return Version(public_part)
    except InvalidVersion:
        numbers = re.match(r"[0-9]+(\.[0-9]+)*", public_part)
        return Version(numbers[0] if numbers else "0")
