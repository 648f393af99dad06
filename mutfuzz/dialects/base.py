"""What a dialect supplies. Every method that runs a model raises `Rejected` if the dialect's runtime refuses it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Self

import torch
from torch import Tensor

from mutfuzz.dialects.axes import Axes, free_axes
from mutfuzz.dialects.noise import Noise
from mutfuzz.dialects.undefined import Filler
from mutfuzz.model import edit
from mutfuzz.model.calls import Callee, Differentiable, Observer
from mutfuzz.model.config import Config
from mutfuzz.model.graph import Model, Node, Ref, Values

Declared = list[tuple[tuple[int | None, ...], torch.dtype]]  # for each input; None is a symbolic size


@dataclass(frozen=True)
class Exact:
    """A run with as little rounding as the dialect can manage, and what came up on the way."""

    outputs: list[Tensor]
    largest: float = 0.0  # of all intermediate values
    epsilon: float = 0.0  # of the coarsest type that the model computes with
    quantized: bool = False
    has_ties: bool = False  # an operator may give equal values in any order


@dataclass(frozen=True)
class Prologue:
    """The start of a script, which builds a model and leaves its right result in `expected`."""

    paragraphs: list[list[str]]
    tensors: list[str]  # for each input, an expression for it as a tensor
    arrays: list[str]  # and as a NumPy array


@dataclass(eq=False)
class Subject(ABC):
    """A model in the form that exporters take. A user's is tested as it came; its graph is made only on demand."""

    net: Any
    inputs: tuple[Tensor, ...]
    notes: list[str] = field(default_factory=list)
    config: Config | None = None  # the one that a `crash.pt` failed in
    history: tuple[str, ...] = ()
    has_two_runtimes: ClassVar[bool] = False  # which may disagree about a model
    symbols: Axes | None = None  # the input axes that its file declares symbolic
    observer: Observer = Callee.outputs  # what every run of it does, and gives
    keeps_state: bool | None = None  # whether a call changes the network itself; None before the first
    wants_gradients: bool = False  # an example input has `requires_grad`

    @property
    @abstractmethod
    def reference(self) -> str:
        """What runs it."""

    @property
    def is_its_own_reference(self) -> bool:
        """Whether the compiler under test runs it, unoptimized, since nothing else can."""
        return False

    @property
    def reference_note(self) -> str:
        """What to tell the user about the reference, if that does not go without saying."""
        return ""

    def on(self, inputs: Sequence[Tensor]) -> Self:
        """The same network with other inputs."""
        return replace(self, inputs=tuple(inputs))

    def observing(self, observer: Observer) -> Self:
        other = self.on(self.inputs)
        other.observer = observer
        return other

    def fresh(self) -> Any:
        """The network as it is before any call, for one who may call it."""
        return self.net

    def original(self, axes: Axes | None) -> Any:
        """The graph that a compiler's importer takes, with these axes symbolic, if no exporter has to make it.

        It is in the form of the one route in `routes`. With None, `fresh` must give a PyTorch module to export.
        """
        return None

    @property
    def differentiable(self) -> Differentiable:
        return None

    @property
    def graph_with_sizes(self) -> Model:
        """For a compiler that reads the model's Python: arithmetic on sizes stays arithmetic."""
        return self.graph

    def second_source(self) -> Self:
        """The same network on the dialect's other runtime alone, if it has two: for when the first is under test."""
        return self

    @cached_property
    def graph(self) -> Model:
        return self._capture()

    @cached_property
    def axes(self) -> Axes:
        return self.symbols or free_axes(self._runner_for, self.inputs)

    @abstractmethod
    def _capture(self) -> Model: ...

    def _runner_for(self, axes: Axes) -> Callable[[Sequence[Tensor]], list[Tensor]]:
        """Runs the network on inputs whose sizes vary along these axes."""
        return self.run

    @abstractmethod
    def run(self, inputs: Sequence[Tensor]) -> list[Tensor]: ...

    @abstractmethod
    def exact(self, outputs: list[Tensor]) -> Exact:
        """`outputs` are those of the plain run."""

    @abstractmethod
    def jittered(self, noise: Noise) -> list[Tensor]:
        """The outputs of a run that rounds differently."""

    @abstractmethod
    def filled(self, filler: Filler) -> list[Tensor]:
        """The outputs of a run that has other values wherever implementations may differ."""

    def dissent(self) -> "tuple[Subject, str] | None":
        """If the dialect has two runtimes that disagree here: the model on the other one, and where they part."""
        return None

    def faulty_layer(self) -> tuple[str, object] | None:
        """The first layer that raises or makes a NaN, with its epsilon if it has one. None if it cannot be named."""
        return None

    def prepare(self, label: str) -> None:  # noqa: B027
        """Make a user's network ready for inference, and note what that took."""

    def settle(self) -> None:  # noqa: B027
        """Whatever is left to prepare once the inputs are known."""

    @property
    @abstractmethod
    def routes(self) -> tuple[str, ...]:
        """The routes that it can take, but for those that would only repeat another."""

    @property
    def declared(self) -> Declared:
        """The inputs that the file itself asks for; none if it does not say."""
        return []

    @property
    def has_fixed_shapes(self) -> bool:
        """Whether `declared` is binding, and no mere example."""
        return False

    @property
    def usual_options(self) -> Mapping[str, tuple[Any, ...]]:
        """The values that it is tested with unasked, by option, where they are not those of every model."""
        return {}

    @property
    def input_names(self) -> list[str]:
        return []

    @property
    def input_count(self) -> int:
        return len(self.declared)

    @property
    def float_type(self) -> torch.dtype:
        return torch.float32


class SimplerCall(NamedTuple):
    node: Node
    text: str  # such as "without its last input"
    part: str  # the kind of thing that it lacks, such as "input 3"


class Dialect(ABC):
    """Running, editing and rendering the graphs of one language."""

    name: ClassVar[str]  # models store it, so it never changes
    elementwise: ClassVar[frozenset[str]]  # families
    shows_names: ClassVar[bool]  # whether a script, and so the compiler, gets a graph's own names

    @abstractmethod
    def validate(self, node: Node) -> None:
        """Raise ValueError for a node that could be anything but one call of an operator on plain data."""

    @abstractmethod
    def evaluate(self, model: Model) -> Values:
        """Every value, as it was when it was produced."""

    @abstractmethod
    def subject(self, model: Model) -> Subject: ...

    def adopt(self, net: object, inputs: object, label: str) -> Subject | None:
        """A user's network with its example inputs, if it is of this dialect."""
        return None

    @abstractmethod
    def prologue(self, model: Model, *, second_source: bool = False, any_values: bool = False) -> Prologue:
        """The start of a script. With `any_values`, it may have random floats in the place of the model's own."""

    @abstractmethod
    def listing(self, model: Model) -> list[str]:
        """The graph for people, a line for each node."""

    @abstractmethod
    def stand_ins(self, name: str, sources: list[Ref], in_place: bool) -> Iterator[Node]:
        """The plainest operators that read one of `sources`, and last of all one that reads two."""

    def simpler_calls(self, node: Node) -> Iterator[SimplerCall]:
        """Simplifications that only this dialect has."""
        return iter(())

    def read(self, path: Path) -> Subject | None:
        """The model in a user's file, if the file is in a format of this dialect's own."""
        return None

    def takes(self, net: object) -> bool:
        """Whether a `file.py` that defines this object, and no `build()`, means it as the model."""
        return False

    def prelude(self, text: bytes) -> Mapping[str, Any]:
        """The names that a `file.py` with this text may use without importing them."""
        return {}

    def advice(self, text: bytes) -> str:
        """A likely reason why a `file.py` with this text cannot be loaded, if the dialect sees one."""
        return ""

    def original_lines(self, model: Model, axes: Axes) -> list[str] | None:
        """The lines of a script that do what `Subject.original` does, after the prologue. None if that gives None."""
        return None

    def renamed(self, model: Model, value: edit.Rename, symbol: edit.Rename) -> Model:
        """The model with none of its own names left in it."""
        return edit.renamed(model, value, symbol)

    def schedule_names(self, model: Model) -> list[str]:
        """Those of the model's own names that a schedule may go by, always in the same order."""
        return []

    def with_values(self, model: Model, change: edit.Change) -> Model:
        """The model with `change` applied to all of its data, always in the same order."""
        return edit.with_values(model, change)

    def plainly_named(self, model: Model) -> Model:
        """For a script that is easier to read. The model itself, if a script shows none of its names as they are."""
        return model

    def spellings(self, node: Node) -> Iterator[Node]:
        """Other calls that may compute the same."""
        return iter(())

    def refit(self, model: Model, changed: Collection[str] = ()) -> Model:
        """Fit weights to the values that reach them, after the inputs or the nodes in `changed` were edited."""
        return model

    def is_disputed(self, model: Model) -> bool:
        """Whether the specification leaves its result open, or the dialect's own runtimes disagree about it."""
        return False

    def is_size(self, tensor: object) -> bool:
        """Whether a value that flows between nodes holds sizes or axes, which importers need to know."""
        return False

    def writes_to_inputs(self, model: Model) -> bool:
        """Or to its constants."""
        return False

    def parameters(self, node: Node) -> list[str]:
        """The names of a node's arguments in order, if the required ones are given by position alone."""
        return []

    def argument_names(self, node: Node) -> list[str]:
        """What the operator's documentation calls its positional arguments, as far as that is known."""
        return []

    def at_opset(self, model: Model, opset: int) -> Model:
        """The same computation in another version of the dialect's operators, if those have versions."""
        return model

    def nested(self, node: Node) -> list[str]:
        """The families of the operators in a node's subgraphs."""
        return []

    def unwrapped(self, model: Model, values: Values) -> Iterator[Model]:
        """Models in which one subgraph stands in the place of the operator that held it."""
        return iter(())
