"""Running a kernel's loops as they are written, with no lowering and no machine code.

Raises NotImplementedError for a kernel that would take too long.
"""

import functools
import itertools
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from types import CodeType
from typing import Any

import ml_dtypes  # noqa: F401 (it makes "bfloat16" a NumPy type)
import numpy as np

from mutfuzz.dialects.tvmscript.tir import numbers as arithmetic
from mutfuzz.dialects.tvmscript.tir import tree
from mutfuzz.dialects.tvmscript.tir.memory import Cells, Index, OwnedCells, Reshaped, Threads
from mutfuzz.dialects.tvmscript.tir.numbers import Numbers, Wide
from mutfuzz.dialects.tvmscript.tir.translation import Translator
from mutfuzz.dialects.tvmscript.tir.tree import Buffer, Expr, Kernel
from mutfuzz.model.literals import Array

MOST_ITERATIONS = 300_000
UNWRITTEN = 77  # what an output holds before the kernel runs. Zero would hide a sum that nothing starts.
_ODD_INTEGER = 113
_HELPERS = ("divide", "floor_divide", "truncating_divide", "truncating_remainder", "reinterpret")
_PLAIN_NAMES = {name: getattr(arithmetic, name) for name in _HELPERS} | {"Reshaped": Reshaped}


def size_of(size: Expr, symbols: Mapping[str, Any]) -> Any:
    """The value of an expression that reads no buffer. Raises NameError if it has a symbol that is not given."""
    if isinstance(size, tree.Const):
        return size.value
    translator = Translator()
    text, names = translator.expression(size), _names(symbols, Numbers())
    return eval(text, names | {name: eval(definition, names) for name, definition in translator.helpers.items()})


def shape_of(shape: Iterable[Expr], symbols: Mapping[str, Any]) -> Index:
    return tuple(size_of(size, symbols) for size in shape)


def _names(symbols: Mapping[str, Any], numbers: Numbers) -> dict[str, Any]:
    return _PLAIN_NAMES | {f"v_{name}": value for name, value in symbols.items()} | {"numbers": numbers}


def symbols_of(parameters: Sequence[Buffer], arguments: Sequence[Any]) -> dict[str, Any]:
    """What these arguments make of symbolic sizes, and of parameters that are numbers."""
    symbols = {}
    for parameter, argument in zip(parameters, arguments, strict=True):
        if parameter.is_scalar:
            symbols[parameter.name] = argument.item()
        for size, length in zip(parameter.shape, argument.shape, strict=True):
            if isinstance(size, tree.Var):
                symbols[size.name] = length
    return symbols


def iterations(body: tree.Body, symbols: Mapping[str, Any]) -> int:
    """About how many times its innermost statements run. A loop whose extent varies counts once."""
    total = 0
    for statement in body:
        if isinstance(statement, tree.For):
            is_fixed = all(var.name in symbols for var in tree.parts(statement.extent, tree.Var))
            is_known = is_fixed and not tree.parts(statement.extent, tree.Load)
            total += (size_of(statement.extent, symbols) if is_known else 1) * iterations(statement.body, symbols)
        else:
            total += iterations(statement.body, symbols) if isinstance(statement, tree.Block) else 1
    return total


@functools.lru_cache(maxsize=16)
def _code(kernel: Kernel, backwards: bool) -> CodeType:
    translator = Translator(backwards=backwards)
    lines = list(map(translator.allocation, kernel.buffers))
    for position, statement in enumerate(kernel.body):
        lines += [*translator.body((statement,)), f"after({position})"]
    helpers = [f"{name} = {definition}" for name, definition in translator.helpers.items()]
    text = "\n".join([*helpers, "def run():", *(f" {line}" for line in [*lines, "pass"]), "run()"])
    try:
        return compile(text, "<kernel>", "exec")
    except (SyntaxError, RecursionError, MemoryError):
        raise NotImplementedError("loops that are nested so deeply") from None


@dataclass
class Machine:
    """One run of a kernel."""

    numbers: Numbers = field(default_factory=Numbers)
    poison: float = math.nan  # what memory holds that nothing has written
    is_strict: bool = False  # see `Cells`
    backwards: bool = False  # see `Translator`
    threads: Threads | None = None  # with them, `AcrossThreads` is raised where threads would need to work together
    after: Callable[[int], None] = lambda position: None  # is called after each of the kernel's outermost statements
    buffers: dict[str, Cells] = field(default_factory=dict, init=False)  # the latest of each name
    _iterations: int = field(default=0, init=False)

    def run(self, kernel: Kernel, arguments: Sequence[Array]) -> None:
        """Raises ValueError for an argument that the kernel does not take, and `OutsideABuffer`."""
        symbols = symbols_of(kernel.parameters, arguments)
        for parameter, argument in zip(kernel.parameters, arguments, strict=True):
            if argument.shape != (shape := shape_of(parameter.shape, symbols)):
                raise ValueError(f"{parameter.name} has the shape {argument.shape}, and the kernel takes {shape}")
        if max(iterations(kernel.body, symbols), sum(x.size for x in arguments)) > MOST_ITERATIONS:
            raise NotImplementedError(f"more than {MOST_ITERATIONS:,} iterations")
        names = _names(symbols, self.numbers)
        for parameter, argument in zip(kernel.parameters, arguments, strict=True):
            names[f"b_{parameter.name}"] = self._allocate(parameter.name, parameter.dtype, argument.shape, "global")
            self.buffers[parameter.name].fill(argument)
        threads = (self.threads or Threads()).each
        with np.errstate(all="ignore"):
            exec(_code(kernel, self.backwards), names | self._names | {"threads": threads})
        for cells in self.buffers.values():
            cells.require_writes_inside()

    @property
    def _names(self) -> dict[str, Any]:
        return {"allocate": self._allocate, "grid": self._grid, "after": self.after}

    def contents(self, buffer: Buffer) -> Array:
        is_wide = isinstance(self.numbers, Wide) and "float" in buffer.dtype
        with np.errstate(all="ignore"):
            return self.buffers[buffer.name].array("float64" if is_wide else buffer.dtype, UNWRITTEN)

    def _allocate(self, name: str, dtype: str, shape: Index, scope: str) -> Cells:
        if name in self.buffers:
            self.buffers[name].require_writes_inside()
        odd = _ODD_INTEGER - (self.poison < 0)
        poison = self.poison if "float" in dtype else odd % 2 if dtype == "bool" else odd
        cells = self.buffers[name] = (OwnedCells if self.threads else Cells)(name, shape, poison, self.is_strict)
        if self.threads and isinstance(cells, OwnedCells):
            cells.watch(self.threads, scope)
        return cells

    def _grid(self, *ranges: range) -> Iterable[Index]:
        self._iterations += math.prod(map(len, ranges))
        if self._iterations > 4 * MOST_ITERATIONS:
            raise NotImplementedError(f"more than {MOST_ITERATIONS:,} iterations")
        return itertools.product(*ranges)
