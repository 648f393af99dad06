"""A whole backend outside mutfuzz: a compiler with a fault in every step, which no release of TVM can mend."""

from mutfuzz.backends.base import About, Tracker
from mutfuzz.oracle.promises import Nan, Promises

_ISSUE = '{% extends "issue.md" %}{% block end %}### Toy versions\n\n{{ self.environment() }}{% endblock %}'

ABOUT = About(
    "Toy",
    "pytest",
    ("tests.toy.machine",),
    Tracker("toy/toy", lambda finding: "[toy]", _ISSUE),
    promises=Promises(writes=True, aliases=True, gradients=True, nan=Nan.KEPT),
)
