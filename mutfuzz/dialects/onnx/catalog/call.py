"""One call of an operator, while it is drawn: the vocabulary in which rules say what schemas do not."""

import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx.defs import OpSchema
from onnx.helper import get_attribute_value

from mutfuzz.dialects.onnx.catalog.attributes import free_value, takes_negative

Shape = tuple[int, ...]
Array = NDArray[Any]

ANY_RANK = (0, 1, 1, 2, 2, 2, 3, 3, 3, 4, 4, 5)
WITH_AXES = ANY_RANK[1:]
_SIZES = (1, 2, 2, 3, 3, 3, 4, 4, 5, 6)
_OPTIONAL_SHARE = 0.45
_EMPTY_SHARE = 0.03
# The types that NumPy and PyTorch both have, by ONNX's names, with how often each is drawn.
_DTYPES = {
    "float": 12.0,
    "float16": 0.5,
    "double": 0.5,
    "int64": 1.2,
    "int32": 1.2,
    "int16": 0.1,
    "int8": 0.3,
    "uint8": 0.3,
    "uint16": 0.1,
    "uint32": 0.15,
    "uint64": 0.1,
    "bool": 1.0,
}
_INDEX_DTYPES = {"int64": 30.0, "int32": 8.0}


class Domain(Enum):
    """The numbers that may stand in an operand's place."""

    EXACT = auto()  # only those that were drawn
    ANY = auto()
    POSITIVE = auto()
    UNIT = auto()  # between -1 and 1
    ABOVE_ONE = auto()


class Kind(Enum):
    TENSOR = auto()
    SEQUENCE = auto()
    OPTIONAL = auto()


@dataclass(frozen=True)
class Operand:
    name: str
    arrays: tuple[Array, ...]  # one, unless it is a sequence or an empty optional
    domain: Domain = Domain.EXACT
    kind: Kind = Kind.TENSOR


@dataclass(frozen=True)
class Offer:
    """The value that the operator is to read, if it can."""

    shape: Shape
    dtype: str


def _numpy(name: str) -> np.dtype[Any]:
    return np.dtype("float32" if name == "float" else name)


class Call:
    """Arguments go by their names in the schema, whether this version has them as attributes or as inputs."""

    def __init__(self, schema: OpSchema, rng: random.Random, offer: Offer | None) -> None:
        self.schema, self.rng, self._offer = schema, rng, offer
        self.generator = np.random.default_rng(rng.getrandbits(32))
        self.attributes: dict[str, Any] = {}
        self.operands: dict[int, Operand] = {}
        self.outputs = 0  # drawn at the end, unless a rule sets it
        self.free: list[str] = []  # the attributes that could have any other value of their domain
        self._decided: set[str] = set()
        self._types: dict[str, np.dtype[Any]] = {}
        self._positions = {formal.name.lower(): i for i, formal in enumerate(schema.inputs)}

    def chance(self, share: float = 0.5) -> bool:
        return self.rng.random() < share

    def has(self, name: str) -> bool:
        return name in self.schema.attributes or name.lower() in self._positions

    def departs_in(self, name: str) -> bool:
        """Whether the call has this input, or this attribute with another value than its default."""
        if name not in self.schema.attributes:
            return self._position(name) in self.operands
        stated = self.schema.attributes[name].default_value
        default: Any = get_attribute_value(stated) if stated.name else None
        value: Any = self.attributes.get(name, default)
        return not np.array_equal(value.encode() if isinstance(value, str) else value, default)

    def size(self) -> int:
        return self.rng.choice(_SIZES)

    def shape(self, ranks: Sequence[int] = ANY_RANK, *, may_be_empty: bool = False) -> Shape:
        """For the first operand: the one on offer, if its rank will do."""
        if self._offer and len(self._offer.shape) in ranks:
            return self._offer.shape
        shape = [self.size() for _ in range(self.rng.choice(ranks))]
        if shape and may_be_empty and self.chance(_EMPTY_SHARE):
            shape[self.rng.randrange(len(shape))] = 0
        return tuple(shape)

    def images(self, ranks: Sequence[int]) -> Shape:
        """A batch, channels, and spatial axes that leave room for a window."""
        if self._offer and len(self._offer.shape) in ranks:
            return self._offer.shape
        spatial = self.rng.choice(ranks) - 2
        lengths = [self.rng.randint(2, 8 if spatial < 3 else 4) for _ in range(spatial)]
        return (self.rng.choice([1, 1, 2]), self.rng.choice([1, 2, 3, 4]), *lengths)

    def broadcastable(self, shape: Shape) -> Shape:
        if self.chance():
            return shape
        kept = shape[self.rng.randint(0, len(shape)) :] if self.chance(0.6) else shape
        return tuple(1 if self.chance(0.3) else size for size in kept)

    def signed(self, index: int, length: int, name: str = "axis") -> int:
        """An axis or an index, now and then counted from the end."""
        return index - length if takes_negative(self.schema, name) and self.chance(0.4) else index

    def axis(self, rank: int, default: int | None = None) -> int:
        """Sets `axis`, or leaves it at its default. Gives it as counted from the start."""
        if default is not None and -rank <= default < rank and self.chance(0.3):
            self.omit("axis")
            return default % rank
        axis = self.rng.randrange(rank)
        self.give("axis", self.signed(axis, rank))
        return axis

    def some_axes(self, rank: int) -> list[int]:
        axes = self.rng.sample(range(rank), self.rng.randint(1, rank))
        return sorted(axes) if self.chance() else axes

    def signed_axes(self, axes: Sequence[int], rank: int) -> list[int]:
        return [self.signed(axis, rank, "axes") for axis in axes]

    def dtype(self, position: int = 0, *, is_index: bool = False) -> np.dtype[Any]:
        """Of an input. One draw binds every input that shares its type constraint."""
        formals = self.schema.inputs
        variable = formals[min(position, len(formals) - 1)].type_str
        if variable not in self._types:
            constraints = {c.type_param_str: c.allowed_type_strs for c in self.schema.type_constraints}
            allowed = {text.strip(")").rpartition("(")[2] for text in constraints.get(variable, [variable])}
            weights = _DTYPES | _INDEX_DTYPES if is_index else _DTYPES
            shares = {_numpy(name): share for name, share in weights.items() if name in allowed}
            usual = [np.dtype(self._offer.dtype)] if self._offer and not position else list(self._types.values())[:1]
            keeps = usual and usual[0] in shares and not is_index and self.chance(0.85)
            self._types[variable] = usual[0] if keeps else self.rng.choices(list(shares), list(shares.values()))[0]
        return self._types[variable]

    def numbers(self, shape: Shape, dtype: np.dtype[Any], domain: Domain = Domain.ANY) -> Array:
        """Now and then in steps of a half, which gives ties, zeros, and the points at which rounding differs."""
        if dtype.kind == "b":
            return np.asarray(self.generator.random(shape) < 0.5)
        if dtype.kind in "iu" and domain == Domain.ANY and self.chance(0.08):  # no double tells the large ones apart
            limits = np.iinfo(dtype)
            start = self.rng.choice([limits.max - 7, limits.min, limits.max // 64])
            return np.asarray(self.generator.integers(start, start + 7, shape, dtype, endpoint=True), dtype)
        if dtype.kind != "f":
            least = 1 if domain != Domain.ANY else 0 if dtype.kind == "u" else -7
            return np.asarray(self.generator.integers(least, 8, shape), dtype)
        values = self.generator.standard_normal(shape) * self.rng.choice([1, 1, 2, 4])
        values = np.round(values * 2) / 2 + 0.0 if self.chance(0.25) else values
        within = {
            Domain.POSITIVE: np.abs(values) + 0.25,
            Domain.ABOVE_ONE: np.abs(values) + 1.25,
            Domain.UNIT: np.tanh(values) * 0.95,
        }
        return np.asarray(within.get(domain, values), dtype)

    def tensor(self, name: str | int, shape: Shape, domain: Domain = Domain.ANY) -> None:
        """An input that may hold any numbers of a domain."""
        position = self._position(name)
        self._put(position, (self.numbers(shape, self.dtype(position), domain),), domain)

    def data(
        self, ranks: Sequence[int] = ANY_RANK, domain: Domain = Domain.ANY, *, may_be_empty: bool = False
    ) -> Shape:
        """The first input."""
        shape = self.shape(ranks, may_be_empty=may_be_empty)
        self.tensor(0, shape, domain)
        return shape

    def container(self, name: str | int, shapes: Sequence[Shape], kind: Kind) -> np.dtype[Any]:
        position = self._position(name)
        dtype = self.dtype(position)
        self._put(position, tuple(self.numbers(shape, dtype) for shape in shapes), Domain.ANY, kind)
        return dtype

    def give(self, name: str | int, value: Any, dtype: np.dtype[Any] | None = None) -> None:
        """These very values."""
        if isinstance(name, str) and name in self.schema.attributes:
            self._decided.add(name)
            self.attributes[name] = value
            return
        position, array = self._position(name), np.asarray(value)
        dtype = dtype or self.dtype(position, is_index=array.dtype.kind == "i")
        self._put(position, (array.astype(dtype),), Domain.EXACT)

    def maybe(self, name: str, value: Any, share: float = 0.5) -> bool:
        """For an argument that is optional, or that some versions lack. True if it was given."""
        self.omit(name)
        if is_given := self.has(name) and self.chance(share):
            self.give(name, value)
        return is_given

    def omit(self, *names: str) -> None:
        self._decided.update(names)

    def complete(self) -> None:
        """Draw what the rule left open."""
        rank = next((array.ndim for operand in self.operands.values() for array in operand.arrays), 0)
        for name, attribute in sorted(self.schema.attributes.items()):
            if name not in self._decided and (value := free_value(self.schema, name, rank, self.rng)) is not None:
                self.free.append(name)
                if attribute.required or self.chance(0.75 if name == "mode" else _OPTIONAL_SHARE):
                    self.attributes[name] = value
        least, most = self.schema.min_output, len(self.schema.outputs)
        self.outputs = self.outputs or self.rng.randint(max(least, 1), max(least, most))

    def _position(self, name: str | int) -> int:
        return name if isinstance(name, int) else self._positions[name.lower()]

    def _put(self, position: int, arrays: tuple[Array, ...], domain: Domain, kind: Kind = Kind.TENSOR) -> None:
        formal = self.schema.inputs[min(position, len(self.schema.inputs) - 1)]
        self.operands[position] = Operand(formal.name.lower(), arrays, domain, kind)


Rule = Callable[[Call], None]


def for_each(names: str, rule: Rule) -> dict[str, Rule]:
    return dict.fromkeys(names.split(), rule)
