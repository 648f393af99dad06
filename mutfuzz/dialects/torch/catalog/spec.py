"""The vocabulary in which operators and the domains of their arguments are written down."""

import random
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

Shape = tuple[int, ...]


@dataclass(frozen=True)
class At:
    """Where an operator is being put: the shape of its input, and the arguments drawn so far."""

    rng: random.Random
    shape: Shape
    chosen: dict[str, Any] = field(default_factory=dict)


# A list of values, or a function that draws one. Domains may be loose: PyTorch has the last word on
# what is valid, and a rejected draw is made again.
Domain = Sequence[Any] | Callable[[At], Any]


@dataclass(frozen=True)
class Operand:
    """A drawn argument that is a tensor: `x` itself, an `other` of its shape, or a new constant."""

    kind: str  # x, other, weight, positive, ascending, mask, index, position
    shape: Shape = ()
    bound: int = 0  # indices lie below this
    low: int = 0


X, OTHER = Operand("x"), Operand("other")


@dataclass(frozen=True)
class Spec:
    op: str
    args: tuple[Domain, ...] = ([X],)
    required: Mapping[str, Domain] = field(default_factory=dict)
    optional: Mapping[str, Domain] = field(default_factory=dict)
    # Arguments that follow from the input's shape and the other arguments. Shape repair sets them again.
    fitted: Mapping[str, Callable[[Shape, dict[str, Any]], Any]] = field(default_factory=dict)
    rank: int | None = None
    takes: str = "float"  # float, any, int, bool, positive, unit (between -1 and 1)
    results: tuple[int, ...] | None = None  # of several results, those that PyTorch defines uniquely
    creates: bool = False  # its result is the same for every input, and is joined to the input


def draw(domain: Domain, at: At) -> Any:
    return domain(at) if callable(domain) else at.rng.choice(domain)


def either(*domains: Domain) -> Domain:
    return lambda at: draw(at.rng.choice(domains), at)


def each(count: int, domain: Domain) -> Domain:
    return lambda at: tuple(draw(domain, at) for _ in range(count))


def spatial(count: int, domain: Domain) -> Domain:
    """One value for all spatial axes, or one for each."""
    return either(domain, each(count, domain))


def axis(at: At) -> int:
    return at.rng.randrange(-len(at.shape), len(at.shape))


def axes(at: At) -> tuple[int, ...]:
    rank = len(at.shape)
    picked = at.rng.sample(range(rank), at.rng.randint(1, rank))
    return tuple(a - rank * (at.rng.random() < 0.4) for a in picked)


def divisor(at: At) -> int:
    """A divisor of the number of channels."""
    return at.rng.choice([d for d in range(1, at.shape[1] + 1) if at.shape[1] % d == 0])


def log_uniform(low: float, high: float) -> Domain:
    return lambda at: float(f"{low * (high / low) ** at.rng.random():.2g}")


def weight(shape: Callable[[Shape], Sequence[int]], kind: str = "weight") -> Domain:
    return lambda at: Operand(kind, tuple(shape(at.shape)))


BOOL = [False, True]
EPS = log_uniform(1e-7, 0.5)
SCALAR = [-2, -1.5, -1, -0.5, 0, 0.25, 0.5, 1, 2, 2.5, 3]
POSITIVE = [0.1, 0.5, 1.0, 2.0, 3]
AXIS_OR_AXES = either(axis, axes)
