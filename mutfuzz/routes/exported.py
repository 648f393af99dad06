"""A model as it leaves an exporter."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import onnx
from torch import Tensor, fx

from mutfuzz.dialects.axes import Axes
from mutfuzz.dialects.onnx.graph import from_onnx, graph_inputs
from mutfuzz.dialects.onnx.runs import Plain
from mutfuzz.dialects.onnx.subject import OnnxSubject
from mutfuzz.dialects.torch.capture import record
from mutfuzz.model.calls import Differentiable
from mutfuzz.model.graph import Model
from mutfuzz.model.memory import copies
from mutfuzz.model.values import snapshot, tensors_in
from mutfuzz.support.errors import Rejected, rejecting

Runner = Callable[[Sequence[Tensor]], list[Tensor]]


@dataclass(frozen=True)
class Exported(ABC):
    graph: Any
    inputs: tuple[Tensor, ...]
    used: tuple[int, ...]  # positions of the inputs that the graph kept
    axes: Axes | None = None  # for a graph that carries no shapes itself
    is_original: bool = False  # no exporter has touched it
    keeps_state: bool = False  # a call changes the graph's own buffers
    differentiable: Differentiable = None
    memo: dict[object, Any] = field(default_factory=dict)  # for what a backend makes of it; its copies share this

    def select(self, inputs: Sequence[Tensor]) -> list[Tensor]:
        return [inputs[i] for i in self.used]

    def own_copy(self) -> Self:
        """For one compilation. Imported weights share their memory, and wrong code may write to them."""
        return replace(self, graph=self._copy(), inputs=copies(self.inputs))

    def _copy(self) -> Any:
        return copy.deepcopy(self.graph)

    def fresh(self) -> Any:
        """The graph as it is before any call, for one who may call it."""
        return self._copy() if self.keeps_state else self.graph

    @abstractmethod
    def run(self, inputs: Sequence[Tensor]) -> list[Tensor]:
        """What the graph computes without the compiler. Raises Rejected."""

    @abstractmethod
    def values(self) -> dict[str, Any]:
        """What each node computes from the inputs, by the graph's own names. Raises Rejected."""

    def runners(self) -> list[Runner]:
        """`run`, and any second opinion. If one of them gets the right result, the graph is right."""
        return [self.run]

    def declares(self, inputs: Sequence[Tensor]) -> bool:
        """False if the graph's signature rules these sizes out, and `run` would not say so."""
        return True

    def flaw(self) -> str | None:
        """How the graph breaks the rules of its format, if it does."""
        return None

    def lowered(self) -> Model | None:
        """The graph in the importer's own operators, if those are not the user's. Raises Rejected."""
        return None


class _Recorder(fx.Interpreter):
    """Keeps each value as it was before any later node wrote to it."""

    def record(self, inputs: Sequence[Tensor]) -> dict[str, Any]:
        self.values: dict[str, Any] = {}
        self.run(*snapshot(tuple(inputs)))
        return self.values

    def run_node(self, n: fx.Node) -> Any:
        value = super().run_node(n)
        self.values[n.name] = snapshot(value)
        return value


class Module(Exported):
    """A `torch.nn.Module`."""

    @rejecting()
    def run(self, inputs: Sequence[Tensor]) -> list[Tensor]:
        return tensors_in(self.fresh()(*copies(self.select(inputs))))

    def values(self) -> dict[str, Any]:
        raise Rejected("a module has no nodes")


class Traced(Module):
    """A `torch.fx.GraphModule`."""

    @rejecting()
    def values(self) -> dict[str, Any]:
        return _Recorder(self.fresh()).record(self.select(self.inputs))


class Program(Exported):
    """A `torch.export.ExportedProgram`."""

    def _copy(self) -> Any:
        program = copy.copy(self.graph)  # copying its graph too would cost as much as importing it
        program._state_dict, program._constants = copy.deepcopy((self.graph.state_dict, self.graph.constants))
        return program

    @rejecting()
    def run(self, inputs: Sequence[Tensor]) -> list[Tensor]:
        return tensors_in(self.fresh().module()(*copies(self.select(inputs))))

    @rejecting()
    def values(self) -> dict[str, Any]:
        weights_and_inputs = self.graph._graph_module_flat_inputs(tuple(self.select(self.inputs)), {})
        return _Recorder(self.graph.graph_module).record(weights_and_inputs)

    @rejecting()
    def lowered(self) -> Model:
        return record(self.fresh().module(), tuple(self.select(self.inputs)))


class Proto(Exported):
    """An `onnx.ModelProto`."""

    def run(self, inputs: Sequence[Tensor]) -> list[Tensor]:
        return OnnxSubject(self.graph, (), kernel=Plain((), arbitrates=False)).run(self.select(inputs))

    def values(self) -> dict[str, Any]:
        return OnnxSubject(self.graph, tuple(self.select(self.inputs))).values()

    def _run_by_specification(self, inputs: Sequence[Tensor]) -> list[Tensor]:
        return OnnxSubject(self.graph, ()).run(self.select(inputs))

    def runners(self) -> list[Runner]:
        return [self.run, self._run_by_specification]

    def declares(self, inputs: Sequence[Tensor]) -> bool:
        """A size that is an expression, such as `2*s0`, may rule out any."""
        return all(
            dim.dim_param.isidentifier() if dim.dim_param else dim.dim_value in (0, size)
            for value, x in zip(graph_inputs(self.graph), self.select(inputs), strict=True)
            for dim, size in zip(value.type.tensor_type.shape.dim, x.shape, strict=False)
        )

    def flaw(self) -> str | None:
        try:
            onnx.checker.check_model(self.graph, full_check=True)
        except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as error:
            return f"the exported file is not valid ONNX: {str(error).strip().splitlines()[0]}"
        return None

    def lowered(self) -> Model | None:
        return None if self.is_original else from_onnx(self.graph, self.select(self.inputs))


class Script(Exported):
    """A `Program` in TVMScript. No exporter stands before it, so nothing has to vouch for it."""

    def _copy(self) -> Any:
        return self.graph

    def run(self, inputs: Sequence[Tensor]) -> list[Tensor]:
        raise Rejected("only its dialect runs it")

    def values(self) -> dict[str, Any]:
        raise Rejected("only its dialect runs it")
