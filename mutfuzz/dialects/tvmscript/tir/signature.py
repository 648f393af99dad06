"""How a kernel is called: which of its parameters take inputs, and which hold its results afterwards."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from mutfuzz.dialects.tvmscript.tir import loops, tree
from mutfuzz.dialects.tvmscript.tir.loops import Machine
from mutfuzz.dialects.tvmscript.tir.numbers import Numbers
from mutfuzz.dialects.tvmscript.tir.tree import Buffer, Kernel
from mutfuzz.model.literals import Array

POISON = 30001.0  # finite, since a maximum may drop a NaN


@dataclass(frozen=True)
class Signature:
    parameters: tuple[Buffer, ...]
    inputs: tuple[int, ...]  # positions
    outputs: tuple[int, ...]  # a buffer that is updated is an input too

    @classmethod
    def of(cls, kernel: Kernel, given: Collection[str] = ()) -> "Signature":
        """A buffer is no input if the kernel writes it before it reads it, unless its contents are `given`."""
        names, written = [parameter.name for parameter in kernel.parameters], tree.written_by(kernel)
        overwritten = {name for name in written if _first_use(kernel.body, name) is tree.Store} - set(given)
        inputs = tuple(position for position, name in enumerate(names) if name not in overwritten)
        return cls(kernel.parameters, inputs, tuple(position for position, name in enumerate(names) if name in written))

    def arguments(self, inputs: Sequence[Array]) -> list[Array]:
        """One for each parameter. Raises NameError if the inputs leave the size of an output open."""
        given = dict(zip(self.inputs, inputs, strict=True))
        symbols = loops.symbols_of([self.parameters[position] for position in given], inputs)
        return [
            given[position]
            if position in given
            else np.full(loops.shape_of(parameter.shape, symbols), loops.UNWRITTEN, parameter.dtype)
            for position, parameter in enumerate(self.parameters)
        ]

    def run(self, kernel: Kernel, inputs: Sequence[Array], machine: Machine) -> list[Array]:
        machine.run(kernel, self.arguments(inputs))
        return [machine.contents(kernel.parameters[position]) for position in self.outputs]

    def run_as_reference(self, kernel: Kernel, inputs: Sequence[Array], numbers: Numbers) -> list[Array]:
        """Raises ValueError or `OutsideABuffer` for a kernel whose result is not defined."""
        machine = Machine(numbers, POISON, is_strict=True)
        outputs = self.run(kernel, inputs, machine)
        if type(numbers) is Numbers and any(cells.has_given_poison for cells in machine.buffers.values()):
            others = self.run(kernel, inputs, Machine(numbers, -POISON, is_strict=True))
            if [y.tobytes() for y in outputs] != [y.tobytes() for y in others]:
                raise ValueError("its result depends on elements of a buffer that nothing has written")
        return outputs


def _first_use(body: tree.Body, buffer: str) -> type | None:
    """`Load` or `Store`, in the order in which they run."""
    for statement in body:
        use: type | None
        match statement:
            case tree.Block(init=init, body=inner):
                use = _first_use((*init, *inner), buffer)
            case tree.For(body=inner):
                use = _first_use(inner, buffer)
            case tree.If(then=then, otherwise=otherwise):
                use = _first_use((*then, *otherwise), buffer)
            case _ if any(load.buffer == buffer for load in tree.parts(statement, tree.Load)):
                use = tree.Load
            case _:
                use = tree.Store if buffer in tree.written_by(statement) else None
        if use:
            return use
    return None
