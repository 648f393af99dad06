"""A Relax module or a kernel under test."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from mutfuzz.dialects.axes import Axes
from mutfuzz.dialects.base import Declared, Exact, Subject
from mutfuzz.dialects.noise import Arithmetic, Noise, Rounding
from mutfuzz.dialects.tvmscript import source
from mutfuzz.dialects.tvmscript.relax import graph
from mutfuzz.dialects.tvmscript.tir import loops, stages, tree
from mutfuzz.dialects.tvmscript.tir.numbers import Filled, Jittered, Numbers, Wide
from mutfuzz.dialects.tvmscript.tir.signature import Signature
from mutfuzz.dialects.tvmscript.tir.tree import Buffer, Kernel
from mutfuzz.dialects.undefined import Filler
from mutfuzz.model.calls import Callee
from mutfuzz.model.config import SCRIPT_ROUTE
from mutfuzz.model.edit import prune
from mutfuzz.model.graph import Model
from mutfuzz.model.literals import Array, to_array, to_tensor
from mutfuzz.support.errors import Rejected, rejecting
from mutfuzz.support.log import dropping


@dataclass(frozen=True)
class Program:
    """What the compiler gets."""

    mod: Any  # an `IRModule` with a function `main`
    signature: Signature | None  # if that is a kernel


@dataclass
class Meaning:
    """What a model computes. The subjects that differ only in their inputs share one."""

    parameters: tuple[Buffer, ...]  # of the inputs
    signature: Signature | None = None  # of a kernel
    kernel: Kernel | None = None
    model: Model | None = None  # the graph of a Relax function, or the stages of a kernel
    beyond: str = ""  # what the interpreters cannot run, once they have met it
    plainly: Callable[[Sequence[Array]], list[Array]] | None = None  # what stands in for them then


@dataclass(eq=False)
class ScriptSubject(Subject):
    """`net` is the user's module as it came, or None for one that is written out from its graph."""

    meaning: Meaning = field(default_factory=lambda: Meaning(()))

    @classmethod
    def of(cls, model: Model) -> "ScriptSubject":
        inputs = tuple(model.inputs.values())
        if not stages.is_a_kernel(model):
            return cls(None, inputs, meaning=Meaning((), model=model))
        assembly = stages.assembled(model)
        parameters = assembly.kernel.parameters[: len(inputs)]
        return cls(None, inputs, meaning=Meaning(parameters, assembly.signature, assembly.kernel, model))

    @property
    def reference(self) -> str:
        if self.meaning.beyond:
            return "TVM with no pass or schedule"
        return "the interpreter of loops" if self.meaning.signature else "the interpreter of Relax"

    @property
    def is_its_own_reference(self) -> bool:
        return bool(self.meaning.beyond)

    @property
    def reference_note(self) -> str:
        if self.meaning.beyond:
            return (
                f"The reference is the same module on {self.reference}: mutfuzz cannot interpret {self.meaning.beyond}."
            )
        return f"The reference is mutfuzz's own, {self.reference}, which shares no code with TVM."

    @property
    def routes(self) -> tuple[str, ...]:
        return (SCRIPT_ROUTE,)

    @property
    def usual_options(self) -> Mapping[str, tuple[Any, ...]]:
        """Levels differ in graph passes, and those leave a single kernel as it is."""
        return {"dynamic": (any(self.axes),), **({"opt": (0,)} if self.meaning.signature else {})}

    @cached_property
    def axes(self) -> Axes:
        if not self.meaning.parameters:
            return self.symbols or [{} for _ in self.inputs]
        shapes = (enumerate(parameter.shape) for parameter in self.meaning.parameters)
        return [{axis: size.name for axis, size in shape if isinstance(size, tree.Var)} for shape in shapes]

    def original(self, axes: Axes | None) -> Program:
        from mutfuzz.dialects.tvmscript import parsing

        mod = self.net or parsing.parse(source.script_of(self._model(self.inputs), is_symbolic=axes is not None))
        return Program(mod, self.meaning.signature)

    def _model(self, inputs: Sequence[Tensor]) -> Model:
        if not (model := self.meaning.model):
            raise Rejected(f"it has {self.meaning.beyond or 'a kernel that is lowered already'}")
        return replace(model, inputs=dict(zip(model.inputs, inputs, strict=True)))

    def _capture(self) -> Model:
        return prune(self._model(self.inputs))

    def interpreted(self, inputs: Sequence[Tensor], numbers: Numbers | None = None) -> list[Tensor]:
        """Raises NotImplementedError for what the interpreters cannot run."""
        numbers = numbers or Numbers()
        kernel, signature = self.meaning.kernel, self.meaning.signature
        if kernel and signature:
            return list(map(to_tensor, signature.run_as_reference(kernel, list(map(to_array, inputs)), numbers)))
        model = self._model(inputs)
        values = graph.Run(numbers).values(model)
        return [values[name] for name in model.outputs]

    def _compiled(self, inputs: Sequence[Tensor]) -> list[Tensor]:
        """No outputs if TVM fails so. That is then for the test to show."""
        from mutfuzz.dialects.tvmscript import parsing

        with dropping("TVM fails with no pass or schedule", Rejected), rejecting():
            if not self.meaning.plainly:
                program = self.original(self.axes)
                self.meaning.plainly = parsing.compiled_plainly(program.mod, program.signature)
            return list(map(to_tensor, self.meaning.plainly(list(map(to_array, inputs)))))
        return []

    @rejecting()
    def _outputs(self, inputs: Sequence[Tensor], numbers: Numbers) -> list[Tensor]:
        def run(arguments: Sequence[Tensor]) -> list[Tensor]:
            self._require_declared(arguments)
            if not self.meaning.beyond:
                try:
                    return self.interpreted(arguments, numbers)
                except NotImplementedError as error:
                    self.meaning.beyond = str(error)
            if not isinstance(numbers, Jittered):
                return self._compiled(arguments)
            terms = max((size for x in arguments for size in x.shape), default=1)
            arithmetic = Arithmetic(Rounding.ALWAYS, max(terms, 1), is_one_signed=True)
            return numbers.noise.apply(arithmetic, self._compiled, self._compiled, list(arguments)) or []

        return self.observer(Callee(run), inputs)

    def _require_declared(self, inputs: Sequence[Tensor]) -> None:
        parameters = self.meaning.parameters
        symbols = loops.symbols_of(parameters, inputs) if parameters else {}
        for parameter, x in zip(parameters, inputs, strict=False):
            if tuple(x.shape) != (shape := loops.shape_of(parameter.shape, symbols)):
                raise Rejected(f"{parameter.name} has the shape {tuple(x.shape)}, and the model takes {shape}")

    def run(self, inputs: Sequence[Tensor]) -> list[Tensor]:
        return self._outputs(inputs, Numbers())

    def exact(self, outputs: list[Tensor]) -> Exact:
        wide = Wide()
        with dropping("no float64 run", Rejected):
            outputs = outputs if self.meaning.beyond else self._outputs(self.inputs, wide)
        return Exact(outputs, wide.largest, wide.epsilon)

    def jittered(self, noise: Noise) -> list[Tensor]:
        return self._outputs(self.inputs, Jittered(noise))

    def filled(self, filler: Filler) -> list[Tensor]:
        return self._outputs([filler.without_nan(x) for x in self.inputs], Filled(filler))

    @property
    def declared(self) -> Declared:
        return [
            (tuple(getattr(size, "value", None) for size in parameter.shape), getattr(torch, parameter.dtype))
            for parameter in self.meaning.parameters
        ]

    @property
    def has_fixed_shapes(self) -> bool:
        return True

    @property
    def input_names(self) -> list[str]:
        return [parameter.name for parameter in self.meaning.parameters]
