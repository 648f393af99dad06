"""Finds, minimizes and reports defects in Apache TVM.

The public API is the names below. Everything in the subpackages may change between releases.
"""

from typing import TYPE_CHECKING, Any

from mutfuzz.support import telemetry

if TYPE_CHECKING:
    from mutfuzz.api import (
        CheckResult,
        Finding,
        FuzzResult,
        MinimizeResult,
        MutfuzzError,
        Verdict,
        check,
        fuzz,
        minimize,
    )

__all__ = [
    "CheckResult",
    "Finding",
    "FuzzResult",
    "MinimizeResult",
    "MutfuzzError",
    "Verdict",
    "check",
    "fuzz",
    "minimize",
]

telemetry.turn_off()  # before any module of this package can import a dependency


def __getattr__(name: str) -> Any:
    """Imported on first use: every worker process passes through this file."""
    if name not in __all__:
        raise AttributeError(f"module 'mutfuzz' has no attribute {name!r}")
    import importlib

    return getattr(importlib.import_module("mutfuzz.api"), name)
