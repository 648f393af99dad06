"""For each primitive that keeps a kernel's result, a random call of it, as a line of a trace. Most are refused."""

import random
from collections import Counter
from collections.abc import Callable
from functools import cached_property
from typing import Any

import tvm_ffi
from tvm import s_tir, tirx

from mutfuzz.dialects.tvmscript.tir.source import literal

# The others of `traces.PRIMITIVES` are never drawn.
LEFT_OUT = {
    "annotate_buffer_access": "the caller must guarantee the region",
    "read_at": "it has no documented preconditions",
    "tensorize": "it needs an intrinsic of the hardware",
    "unsafe_hide_buffer_access": "it switches checks off",
    "unsafe_set_dtype": "it changes the result",
    "write_at": "it has no documented preconditions",
}
_FACTORS = (2, 2, 3, 4, 4, 8)
_PRAGMAS = (("pragma_auto_unroll_max_step", 16), ("pragma_unroll_explicit", 1), ("pragma_loop_partition_hint", 1))


def blocks_of(kernel: Any) -> list[str]:
    """The names that belong to one block each."""
    names: list[str] = []
    tvm_ffi.structural_walk(kernel.body, (s_tir.SBlock, lambda block: names.append(str.__str__(block.name_hint))))
    return [name for name, count in Counter(names).items() if count == 1 and name != "root"]


class Place:
    """A random block of a schedule. Its methods raise IndexError or ValueError if it has no such part."""

    def __init__(self, schedule: Any, blocks: list[str], rng: random.Random, scopes: tuple[str, ...]) -> None:
        self.schedule, self.blocks, self.rng = schedule, blocks, rng
        self.name, self.scope = rng.choice(blocks), literal(rng.choice(scopes))
        self.block, self.factor = f"sch.get_sblock({literal(self.name)})", rng.choice(_FACTORS)

    @cached_property
    def _handle(self) -> Any:
        return self.schedule.get_sblock(self.name)

    @cached_property
    def statement(self) -> Any:
        return self.schedule.get(self._handle)

    def _loops_of(self, name: str) -> list[str]:
        return [f"sch.get_loops({literal(name)})[{i}]" for i in range(len(self.schedule.get_loops(name)))]

    @cached_property
    def loops(self) -> list[str]:
        return self._loops_of(self.name)

    def loop(self) -> str:
        return self.rng.choice(self.loops)

    def neighbour(self, *, is_consumer: bool) -> str:
        find = self.schedule.get_consumers if is_consumer else self.schedule.get_producers
        return str.__str__(self.schedule.get(self.rng.choice(list(find(self._handle)))).name_hint)

    def loop_of_a_neighbour(self, *, is_consumer: bool) -> str:
        return self.rng.choice(self._loops_of(self.neighbour(is_consumer=is_consumer)))

    def read(self) -> int:
        return self.rng.randrange(len(self.statement.reads))

    def access(self) -> tuple[str, int]:
        return ("write", 0) if self.rng.random() < 0.5 else ("read", self.read())

    def region(self, access: tuple[str, int]) -> Any:
        return (self.statement.writes if access[0] == "write" else self.statement.reads)[access[1]]

    def own_buffer(self, access: tuple[str, int]) -> Any:
        """Changing a parameter would change how the kernel is called."""
        buffer, (kernel,) = self.region(access).source, self.schedule.mod.functions.values()
        if any(buffer.same_as(parameter) for parameter in kernel.params):
            raise ValueError("it is a parameter")
        return buffer

    def index_map(self, count: int, used: list[int] | None = None) -> str:
        """One that is injective: the axes in another order, perhaps with one of them split."""
        axes = [f"i{axis}" for axis in (range(count) if used is None else used)]
        if self.rng.random() < 0.6:
            axis = axes.pop(self.rng.randrange(len(axes)))
            axes += [f"{axis} // {self.factor}", f"{axis} % {self.factor}"]
        self.rng.shuffle(axes)
        return f"lambda {', '.join(f'i{axis}' for axis in range(count))}: [{', '.join(axes)}]"


def _split(at: Place) -> str:
    factors = at.rng.choice([[None, at.factor], [at.factor, None], [None, at.factor], [2, None, at.factor]])
    return f"{at.loop()}, {factors}{at.rng.choice(['', '', ', preserve_unit_iters=False'])}"


def _fuse(at: Place) -> str:
    start = at.rng.randrange(len(at.loops) - 1)
    return ", ".join(at.loops[start : start + at.rng.choice([2, 2, 3])])


def _merge(at: Place) -> str:
    depth = at.rng.randrange(len(at.loops))
    own = at.schedule.get(at.schedule.get_loops(at.name)[depth])
    other = at.rng.choice(at.blocks)
    if at.schedule.get(at.schedule.get_loops(other)[depth]).same_as(own):
        raise ValueError("it is one loop")
    return f"{at.loops[depth]}, sch.get_loops({literal(other)})[{depth}]"


def _placed(at: Place, *, is_consumer: bool) -> str:
    keeps_units = at.rng.choice(["", ", preserve_unit_loops=True"])
    return f"{at.block}, {at.loop_of_a_neighbour(is_consumer=is_consumer)}{keeps_units}"


def _reindexed_cache(at: Place, access: tuple[str, int]) -> str:
    found: list[Any] = []
    for span in at.region(access).region:
        tvm_ffi.structural_walk(span.min, (tirx.Var, found.append))
    axes = at.statement.iter_vars
    used = [position for position, axis in enumerate(axes) if any(axis.var.same_as(var) for var in found)]
    return f"{at.block}, {access[1]}, {at.scope}, {at.index_map(len(axes), used)}"


def _layout(at: Place) -> str:
    kind, index = access = at.access()
    padding = at.rng.choice(["", ", pad_value=0"])
    return f'{at.block}, ("{kind}", {index}), {at.index_map(len(at.own_buffer(access).ty.shape))}{padding}'


def _alignment(at: Place) -> str:
    axis = at.rng.randrange(len(at.own_buffer(("write", 0)).ty.shape))
    return f"{at.block}, 0, {axis}, {at.factor}, {at.rng.randrange(at.factor)}"


def _annotation(at: Place) -> str:
    key, value = at.rng.choice(_PRAGMAS)
    return f'{at.loop()}, "{key}", {value}'


def _virtual_thread(at: Place) -> str:
    """Two loops on one axis would have to agree in their extents, which is for the caller to see to."""
    if any("vthread" in line for trace in at.schedule.traces.values() for line in trace):
        raise ValueError("a loop is bound already")
    return f'{at.loop()}, "vthread.x"'


def _axes(at: Place) -> range:
    return range(len(at.statement.iter_vars))


# Each gives the arguments of a call.
MOVES: dict[str, Callable[[Place], str]] = {
    "add_unit_loop": lambda at: at.rng.choice([at.block, *at.loops]),
    "annotate": _annotation,
    "bind": _virtual_thread,  # `drawing` binds a GPU's threads
    "blockize": Place.loop,
    "cache_index": lambda at: f"{at.block}, {at.scope}, cse_thresh={at.rng.randrange(3)}",
    "cache_inplace": lambda at: f"{at.block}, {at.read()}, {at.scope}",
    "cache_read": lambda at: f"{at.block}, {at.read()}, {at.scope}",
    "cache_write": lambda at: f"{at.block}, 0, {at.scope}",
    "compute_at": lambda at: _placed(at, is_consumer=True),
    "compute_inline": lambda at: at.block,
    "decompose_padding": lambda at: f"{at.block}, {at.loop()}",
    "decompose_reduction": lambda at: f"{at.block}, {at.loop()}",
    "fuse": _fuse,
    "fuse_reduction_epilogue": lambda at: f"{at.block}, sch.get_sblock({literal(at.neighbour(is_consumer=True))})",
    "loop_partition": lambda at: f"{at.loop()}, [{at.factor}, None]",
    "merge": _merge,
    "pad_einsum": lambda at: f"{at.block}, {[at.rng.choice([1, 1, 2, 4]) for _ in _axes(at)]}",
    "parallel": Place.loop,
    "reindex": lambda at: '{}, ("{}", {})'.format(at.block, *at.access()),
    "reindex_cache_read": lambda at: _reindexed_cache(at, ("read", at.read())),
    "reindex_cache_write": lambda at: _reindexed_cache(at, ("write", 0)),
    "reorder": lambda at: ", ".join(at.rng.sample(at.loops, min(len(at.loops), at.rng.choice([2, 3, 4])))),
    "reorder_block_iter_var": lambda at: f"{at.block}, {at.rng.sample(_axes(at), len(_axes(at)))}",
    "reverse_compute_at": lambda at: _placed(at, is_consumer=False),
    "reverse_compute_inline": lambda at: at.block,
    "rfactor": lambda at: f"{at.loop()}, {at.rng.choice([0, -1, 1])}",
    "rolling_buffer": lambda at: f"{at.block}, 0",
    "set_scope": lambda at: f"{at.block}, 0, {at.scope}",
    "split": _split,
    "storage_align": _alignment,
    "transform_block_layout": lambda at: f"{at.block}, {at.index_map(len(_axes(at)))}",
    "transform_layout": _layout,
    "unannotate": lambda at: f'{at.loop()}, "{at.rng.choice(_PRAGMAS)[0]}"',
    "unroll": Place.loop,
    "vectorize": lambda at: at.rng.choice(at.loops[-2:]),
}
# Real schedules are mostly made of these, and they prepare the loops that the others need.
WEIGHTS = dict.fromkeys(MOVES, 1.0) | {"split": 3.0, "compute_at": 3.0, "reverse_compute_at": 2.5, "fuse": 1.5}
WEIGHTS |= {"reorder": 1.5, "vectorize": 1.5, "unannotate": 0.3, "add_unit_loop": 0.5, "parallel": 0.5}
# These leave each thread of a GPU with the work and the memory that it had.
WITHIN_A_THREAD = ("split", "fuse", "unroll", "vectorize", "annotate", "storage_align", "reorder_block_iter_var")
