"""Mutations that grow the shapes which optimizers match, varied in the ways that `Grower` knows."""

from collections.abc import Callable
from functools import partial

from mutfuzz.mutate.draft import Draft
from mutfuzz.mutate.patterns import dataflow, fusions, kernels, products
from mutfuzz.mutate.patterns.grower import Grower
from mutfuzz.mutate.site import Site

GraphPattern = Callable[[Grower], list[str]]  # gives its results, the main one first


def _grow(pattern: GraphPattern, site: Site[Draft]) -> str:
    grower = Grower(site)
    grower.attach(pattern(grower))
    return f"grow {pattern.__name__.replace('_', ' ')}: {', '.join(node.label for node in grower.grown)}"


_PATTERNS: tuple[GraphPattern, ...] = (*products.PATTERNS, *dataflow.PATTERNS, *kernels.PATTERNS, *fusions.PATTERNS)
BY_NAME: dict[str, Callable[[Site[Draft]], str]] = {pattern.__name__: partial(_grow, pattern) for pattern in _PATTERNS}
