"""A kernel as plain data. A stored one is checked as it is read, since its names end up in generated Python."""

from __future__ import annotations

import keyword
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, is_dataclass, replace
from typing import Annotated, Any, Literal, TypeVar

from pydantic import AfterValidator, Field, StringConstraints

T = TypeVar("T")

BINARY = "Add Sub Mul Div Mod FloorDiv FloorMod Min Max LShift RShift BitwiseAnd BitwiseOr BitwiseXor And Or".split()
COMPARISONS = "EQ NE LT LE GT GE".split()
FUNCTIONS = (
    "acos acosh asin asinh atan atan2 atanh ceil copysign cos cosh erf exp exp2 fabs floor fma fmod hypot isfinite "
    "isinf isnan log log10 log1p log2 nearbyint pow round rsqrt sigmoid sin sinh sqrt tan tanh trunc"
).split()
_OTHERS = "Not BitwiseNot Cast Select Ramp Broadcast if_then_else reinterpret".split()
_OPERATIONS = frozenset({*BINARY, *COMPARISONS, *FUNCTIONS, *_OTHERS})
DTYPES = r"bool|bfloat16|float(16|32|64)|u?int(8|16|32|64)"
# Loop variables, block axes and local values are numbered. The rest are what a script defines or imports.
_RESERVED = r"[ivt]\d+|[IRT]|Module|cls|main|np|tvm|relax|range|float|sch|mod|target|expected|actual|result|.*_handle"


def _operation(name: str) -> str:
    if name not in _OPERATIONS:
        raise ValueError(f"{name!r} is no operation of a kernel")
    return name


def _key(name: str) -> str:
    if "import" in name:
        raise ValueError(f"{name!r} would bring code of its own into a kernel")
    return name


Name = Annotated[str, StringConstraints(pattern=r"^[A-Za-z][A-Za-z0-9_]*$")]
Dtype = Annotated[str, StringConstraints(pattern=rf"^({DTYPES})$")]
Key = Annotated[str, AfterValidator(_key)]
Settings = tuple[tuple[Key, bool | int | float | str], ...]  # annotations of a loop or block, or a kernel's attributes


@dataclass(frozen=True)
class Const:
    dtype: Dtype
    value: int | float
    tag: Literal["const"] = "const"


@dataclass(frozen=True)
class Var:
    dtype: Dtype
    name: Name
    tag: Literal["var"] = "var"


@dataclass(frozen=True)
class Load:
    dtype: Dtype
    buffer: Name
    indices: tuple[Expr, ...]
    tag: Literal["load"] = "load"


@dataclass(frozen=True)
class Op:
    dtype: Dtype
    operation: Annotated[str, AfterValidator(_operation)]
    operands: tuple[Expr, ...]
    tag: Literal["op"] = "op"


@dataclass(frozen=True)
class Let:
    dtype: Dtype
    var: Var
    value: Expr
    body: Expr
    tag: Literal["let"] = "let"


@dataclass(frozen=True)
class Buffer:
    name: Name
    dtype: Dtype
    shape: tuple[Expr, ...]
    scope: str = "global"
    is_scalar: bool = False  # a parameter that is a number, which a `Var` of its name reads


@dataclass(frozen=True)
class Store:
    buffer: Name
    indices: tuple[Expr, ...]
    value: Expr
    tag: Literal["store"] = "store"


@dataclass(frozen=True)
class Bind:
    var: Var
    value: Expr
    tag: Literal["bind"] = "bind"


@dataclass(frozen=True)
class Allocate:
    buffer: Buffer
    tag: Literal["allocate"] = "allocate"


@dataclass(frozen=True)
class View:
    """Another shape for a buffer's memory. Only lowering makes these, so none is ever stored."""

    buffer: Buffer
    base: str
    offset: Expr


@dataclass(frozen=True)
class If:
    condition: Expr
    then: Body
    otherwise: Body = ()
    tag: Literal["if"] = "if"


@dataclass(frozen=True)
class For:
    var: Var
    start: Expr
    extent: Expr
    body: Body
    kind: Literal["serial", "parallel", "vectorized", "unroll", "thread_binding"] = "serial"
    thread: str = ""
    annotations: Settings = ()
    tag: Literal["for"] = "for"


@dataclass(frozen=True)
class Axis:
    var: Var
    kind: Literal["spatial", "reduce", "scan", "opaque"]
    start: Expr
    extent: Expr
    value: Expr


@dataclass(frozen=True)
class Block:
    """The regions that it reads and writes are left out. TVM's parser infers them again."""

    name: str
    axes: tuple[Axis, ...]
    body: Body
    init: Body = ()
    predicate: Expr | None = None
    buffers: tuple[Buffer, ...] = ()
    annotations: Settings = ()
    tag: Literal["block"] = "block"


Expr = Annotated[Const | Var | Load | Op | Let, Field(discriminator="tag")]
Statement = Annotated[Store | Bind | Allocate | If | For | Block, Field(discriminator="tag")]
Body = tuple[Statement, ...]


@dataclass(frozen=True)
class Kernel:
    parameters: tuple[Buffer, ...]
    body: Body
    buffers: tuple[Buffer, ...] = ()  # those of its root block
    attributes: Settings = ()


def identifier(text: str) -> str:
    """A name that a script can give to a buffer, a value or a size. A name that it can is left as it is."""
    name = re.sub(r"[^A-Za-z0-9_]", "_", text)
    name = name if name[:1].isalpha() else f"x{name}"
    return f"{name}_" if keyword.iskeyword(name) or re.fullmatch(_RESERVED, name) else name


def unique(name: str, taken: set[str]) -> str:
    """Add the name to `taken`, with a number after it if it is there already."""
    numbered = (f"{name}_{number}" if number else name for number in range(len(taken) + 1))
    free = next(candidate for candidate in numbered if candidate not in taken)
    taken.add(free)
    return free


def walk(tree: Any) -> Iterator[Any]:
    """Every part of a tree, each before its own parts."""
    if isinstance(tree, tuple):
        for item in tree:
            yield from walk(item)
    elif is_dataclass(tree):
        yield tree
        for value in vars(tree).values():
            if not isinstance(value, str):
                yield from walk(value)


def parts(tree: Any, kind: type[T]) -> list[T]:
    return [part for part in walk(tree) if isinstance(part, kind)]


def rewritten(tree: T, change: Callable[[Any], Any]) -> T:
    """The tree with `change` applied to every part, each after its own parts."""
    changed: Any = tree
    if isinstance(tree, tuple):
        changed = tuple(rewritten(item, change) for item in tree)
    elif is_dataclass(tree):
        changed = change(replace(changed, **{key: rewritten(value, change) for key, value in vars(tree).items()}))
    return changed  # type: ignore[no-any-return]


def renamed(tree: T, names: Mapping[str, str]) -> T:
    """With other names for some buffers and variables."""

    def change(part: Any) -> Any:
        if isinstance(part, Var | Buffer):
            return replace(part, name=names.get(part.name, part.name))
        if isinstance(part, Load | Store):
            return replace(part, buffer=names.get(part.buffer, part.buffer))
        return part

    return rewritten(tree, change)


def symbols_in(tree: Any) -> list[Var]:
    """The variables that no loop, block or binding defines: symbolic sizes, and parameters that are numbers."""
    return list(dict.fromkeys(var for var in parts(tree, Var) if not re.fullmatch(r"[ivt]\d+", var.name)))


def written_by(tree: Any) -> list[str]:
    return list(dict.fromkeys(store.buffer for store in parts(tree, Store)))


def is_bound_to_threads(tree: Any) -> bool:
    return any(loop.thread for loop in parts(tree, For))
