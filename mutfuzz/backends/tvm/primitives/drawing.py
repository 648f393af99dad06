"""A random schedule for one kernel: primitives alone, or a real schedule with some changed and some added."""

import random
import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

import tvm
import tvm_ffi
from tvm.s_tir.dlight import gpu

from mutfuzz.backends.tvm import traces
from mutfuzz.backends.tvm.primitives import moves, recording
from mutfuzz.backends.tvm.primitives.recording import Recorder
from mutfuzz.backends.tvm.traces import Trace
from mutfuzz.dialects.tvmscript.tir import loops, reader, tree
from mutfuzz.dialects.tvmscript.tir.source import literal
from mutfuzz.support.errors import Rejected, rejecting
from mutfuzz.support.log import dropping

_LENGTHS = (2, 3, 4, 6, 8, 10)
_TRIES, _MOST_ITERATIONS = 4, 30_000
_PLACES = 4  # that are tried for one primitive
_REAL_SHARE, _REAL_SHARE_ON_A_GPU = 0.25, 0.5
_IF_FATAL = 0.05  # the weight that is left to a primitive which is known to kill the process


@dataclass
class Drawer:
    name: str
    kernel: Any
    rng: random.Random
    has_threads: bool  # it is for a GPU
    real_traces: Sequence[Callable[[], Trace]]  # each gives a schedule that TVM itself could have chosen
    announce: Callable[[Recorder, str], None]
    fatal: Collection[str] = ()
    trace: Trace = field(default_factory=list, init=False)
    _schedule: Recorder = field(init=False)

    def draw(self) -> Trace:
        """One whose loops are few enough to interpret, if that takes only a few tries. Padding can multiply them."""
        for _ in range(_TRIES):
            with dropping("its loops cannot be read", NotImplementedError):
                self._draw()
                if _iterations(self.scheduled) <= max(_MOST_ITERATIONS, 4 * _iterations(self.kernel)):
                    break
        return self.trace

    def _draw(self) -> None:
        start = self._real() if self.rng.random() < (_REAL_SHARE_ON_A_GPU if self.has_threads else _REAL_SHARE) else []
        if start and self.has_threads:
            self._restart(start)
            self._add(self.rng.choice(_LENGTHS[:3]), moves.WITHIN_A_THREAD)
            return
        self._restart(self._mutated(recording.without_threads(start)))
        names = [name for name in moves.MOVES if not (self.has_threads and name in ("parallel", "bind"))]
        self._add(self.rng.choice(_LENGTHS[:3] if start else _LENGTHS), names)
        if self.has_threads:
            self._bind_threads()

    def _real(self) -> Trace:
        """With every check switched on."""
        with dropping("TVM has no schedule for this kernel", Rejected), rejecting():
            lines = self.rng.choice(self.real_traces)()
            self._restart(
                [re.sub(r"(assume_injective_transform|disable_predication)=True", r"\1=False", x) for x in lines]
            )
            return self.trace
        return []

    def _mutated(self, trace: Trace) -> Trace:
        """One line is left out, moved, or given another factor."""
        trace = list(trace)
        for _ in range(self.rng.randrange(3) if trace else 0):
            position, kind = self.rng.randrange(len(trace)), self.rng.random()
            if kind < 0.3 and len(trace) > 1:
                trace = traces.without(trace, {position})
            elif kind < 0.5:
                trace.insert(self.rng.randrange(len(trace)), trace.pop(position))
            elif splits := [i for i, line in enumerate(trace) if traces.primitive(line) == "split"]:
                position = self.rng.choice(splits)
                loop, _, factors = trace[position].rpartition(", [")
                others = [self.rng.choice([1, 2, 3, 4]) for _ in range(factors.partition("]")[0].count(","))]
                trace[position] = f"{loop}, {[None, *others]})"
        return trace

    def _restart(self, trace: Trace) -> None:
        self._schedule = recording.replayed(trace, self.name, self.kernel, self.announce)
        self.trace = list(self._schedule.traces.get(self.name, ()))

    @property
    def scheduled(self) -> Any:
        return self._schedule.mod[self.name]

    def _applies(self, line: str) -> bool:
        """Add the line to the trace, if TVM takes it, if it changes the kernel, and if it is no misuse."""
        schedule, before = self._schedule, self.scheduled
        try:
            schedule.run(line, {})
        except Exception:  # noqa: BLE001 (it is the refusal)
            if not self.scheduled.same_as(before):  # the primitive has stopped halfway
                self._restart(self.trace)
            return False
        if schedule.misuse:
            self._restart(self.trace)
            return False
        if tvm_ffi.structural_equal(before, self.scheduled):
            schedule.traces[self.name].pop()
            return False
        self.trace = list(schedule.traces[self.name])
        return True

    def _add(self, count: int, names: Sequence[str]) -> None:
        weights = [moves.WEIGHTS[name] * (_IF_FATAL if name in self.fatal else 1) for name in names]
        goal, scopes = len(self.trace) + count, ("global",) if self.has_threads else ("global", "global", "local")
        blocks = moves.blocks_of(self.scheduled)
        for name in self.rng.choices(names, weights, k=3 * count):
            for _ in range(_PLACES if blocks and len(self.trace) < goal else 0):
                try:
                    arguments = moves.MOVES[name](moves.Place(self._schedule, blocks, self.rng, scopes))
                except (IndexError, ValueError, RuntimeError):  # TVM's own errors are of the last kind
                    continue
                if self._applies(f"sch.{name}({arguments})"):
                    blocks = moves.blocks_of(self.scheduled)
                    break

    def _bind_threads(self) -> None:
        """Each outermost loop becomes a launch. A buffer that one launch has to itself becomes its threads' own."""
        kernel, named = reader.read(self.scheduled), moves.blocks_of(self.scheduled)
        for nest in kernel.body:
            blocks = [block for block in tree.parts(nest, tree.Block) if block.name in named]
            if not blocks:
                continue
            around = f"sch.get_loops({literal(blocks[0].name)})"
            if self.rng.random() < 0.5:
                self._applies(f"sch.fuse({around}[0], {around}[1])")
            is_split = self._applies(f"sch.split({around}[0], [None, {self.rng.choice([2, 3, 4, 8])}])")
            if self._applies(f'sch.bind({around}[0], "blockIdx.x")'):
                self._applies(f'sch.bind({around}[{int(is_split)}], "threadIdx.x")')
            else:
                outermost = (
                    f"{around}[0]" if isinstance(nest, tree.For) else f"sch.get_sblock({literal(blocks[0].name)})"
                )
                self._applies(f"sch.add_unit_loop({outermost})")
                self._applies(f'sch.bind({around}[0], "threadIdx.x")')
            elsewhere = {load.buffer for other in kernel.body if other is not nest for load in _accesses(other)}
            for block in blocks:
                if elsewhere.isdisjoint(tree.written_by(block)):
                    self._applies(f'sch.set_scope(sch.get_sblock({literal(block.name)}), 0, "local")')


def _iterations(kernel: Any) -> int:
    return loops.iterations(reader.read(kernel).body, {})


def _accesses(nest: object) -> list[tree.Load | tree.Store]:
    return [part for part in tree.walk(nest) if isinstance(part, tree.Load | tree.Store)]


def dlights_trace(name: str, kernel: Any, target: Any) -> Trace:
    """That of the first rule which takes the kernel, as a GPU's pipeline has them."""
    for rule in (gpu.Matmul(), gpu.GEMV(), gpu.Reduction(), gpu.GeneralReduction(), gpu.Fallback()):
        if (found := rule.apply(kernel, tvm.target.Target(target), False)) is not None:
            return recording.lines_of(found[0] if isinstance(found, list) else found, name)
    return []
