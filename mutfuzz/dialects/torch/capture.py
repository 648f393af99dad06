"""From a PyTorch module to a graph: through torch.fx while that keeps its meaning, else through ATen."""

import contextlib
import copy
import inspect
import logging
import operator
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, fx, nn

from mutfuzz.dialects.axes import Axes
from mutfuzz.dialects.torch import ops
from mutfuzz.dialects.torch.branches import COND
from mutfuzz.dialects.torch.execute import build, plain_branches
from mutfuzz.dialects.torch.tracing import SIZE_FUNCTIONS, Tracer
from mutfuzz.model.edit import prune
from mutfuzz.model.graph import PICK, Branch, Model, Node, Ref, Symbol, leaves, map_leaves
from mutfuzz.model.memory import are_identical, copies
from mutfuzz.model.plain import SYMBOL_TYPES
from mutfuzz.model.values import snapshot, tensors_in
from mutfuzz.support.errors import Rejected, rejecting
from mutfuzz.support.log import dropping

Inputs = tuple[Tensor, ...]


_log = logging.getLogger(__name__)


def script_to_program(script: torch.jit.ScriptModule, inputs: Inputs) -> nn.Module:
    """A TorchScript module as a module of ATen calls, which `torch.export` takes."""
    from torch._export.converter import TS2EPConverter

    return TS2EPConverter(script, snapshot(inputs)).convert().module()


@torch.no_grad()
def capture(module: nn.Module, inputs: Inputs, keeps_state: bool = False, axes: Axes | None = None) -> Model:
    """A graph that does what `module` does on `inputs`, which is checked.

    With `axes`, what is computed from sizes stays in the graph. Else it becomes the number that it was.
    """
    follows_sizes = axes is not None

    def fresh(net: nn.Module) -> nn.Module:
        return copy.deepcopy(net) if keeps_state else net

    def through_aten() -> fx.GraphModule:
        scripted = isinstance(module, torch.jit.ScriptModule)
        plain = script_to_program(fresh(module), inputs) if scripted else fresh(module)  # type: ignore[arg-type]
        shapes = tuple(dict.fromkeys(free, torch.export.Dim.AUTO) for free in axes) if axes else None
        return torch.export.export(plain, snapshot(inputs), dynamic_shapes=shapes).module()

    def through_fx() -> fx.GraphModule:
        tracer = Tracer(keeps_state, follows_sizes)
        root = nn.Sequential(module) if tracer.is_leaf_module(module, "") else fresh(module)
        extra = list(inspect.signature(root.forward).parameters.values())[len(inputs) :]
        fixed = {p.name: p.default for p in extra if p.default is not p.empty}
        return fx.GraphModule(root, tracer.trace(root, concrete_args=fixed or None))

    calls = 3 if keeps_state else 1
    expected, failure = _seen(fresh(module), inputs, calls), ""
    for trace in (through_aten,) if isinstance(module, torch.jit.ScriptModule) else (through_fx, through_aten):
        try:
            with rejecting():
                model = _Recorder(trace()).record(inputs, follows_sizes)
                actual = _seen(fresh(build(model)), tuple(model.inputs.values()), calls)
                torch.testing.assert_close(actual, expected, rtol=1e-3, atol=1e-4, equal_nan=True)
        except Rejected as error:
            _log.debug("no graph %s: %s", trace.__name__, error)
            failure = str(error)
        else:
            return model
    raise Rejected(failure)


@rejecting()
def _seen(module: nn.Module, inputs: Inputs, calls: int) -> list[Tensor]:
    """Of each call, the outputs and the inputs that it changed."""
    seen = []
    for _ in range(calls):
        arguments = copies(inputs)
        with plain_branches():
            outputs = dict.fromkeys(tensors_in(module(*arguments)))  # a graph returns each only once
        written = [after for after, before in zip(arguments, inputs, strict=True) if not are_identical(after, before)]
        seen += snapshot([*outputs, *written])
    return seen


@rejecting()
def record(traced: fx.GraphModule, inputs: Inputs) -> Model:
    return _Recorder(traced).record(inputs)


class _Recorder(fx.Interpreter):
    """Runs a traced module and writes down its tensor operations."""

    def record(self, inputs: Inputs, follows_sizes: bool = False) -> Model:
        self.given = list(zip(inputs, copies(inputs), strict=True))
        self.follows_sizes = follows_sizes
        self.known: dict[fx.Node, Any] = {}
        self.inputs: dict[str, Tensor] = {}
        self.constants: dict[str, Tensor] = {}
        self.attributes: dict[str, str] = {}
        self.nodes: dict[str, Node] = {}
        self.outputs: list[str] = []
        self.run(enable_io_processing=False)
        return prune(Model(self.inputs, tuple(self.nodes.values()), tuple(self.outputs), self.constants))

    def branch(self, operands: Inputs) -> Branch:
        model = self.record(operands)
        if model.constants:
            raise Rejected("a branch holds a constant of its own")
        return Branch(tuple(self.inputs), model.nodes, tuple(self.outputs))

    def run_node(self, n: fx.Node) -> Any:
        if n.op == "placeholder":
            if not self.given:
                self.known[n] = n.args[0] if n.args else None
                return self.known[n]
            given, argument = self.given.pop(0)
            self.inputs[n.name], self.known[n] = given.detach(), Ref(n.name)
            return argument
        if n.op == "call_module" and str(n.target).endswith("_guards_fn"):
            return None
        value = super().run_node(n)
        args, kwargs = map_leaves((n.args, n.kwargs), self._argument)
        if n.op == "output":
            self.outputs = [leaf.name for leaf in leaves(args) if isinstance(leaf, Ref)]
        elif not tensors_in(value):
            self.known[n] = self._size(n, args, kwargs, value) if self.follows_sizes else value
        elif n.op == "get_attr":
            name = self.attributes.setdefault(str(n.target), n.name)  # one that is fetched again may have changed
            self.constants.setdefault(name, value.detach().clone())
            self.known[n] = Ref(name)
        else:
            node = self._node(n, args, kwargs)
            ops.validate(node)
            self.nodes[node.name], self.known[n] = node, Ref(node.name)
            if not isinstance(value, Tensor) and any(user.op == "output" for user in n.users):
                self.known[n] = self._picks(node.name, value)
        return value

    def _size(self, n: fx.Node, args: tuple[Any, ...], kwargs: dict[str, Any], value: Any) -> Any:
        """What stands in the graph for a value that is no tensor: nodes if it is computed from sizes, else itself."""
        if not any(isinstance(leaf, Ref) for leaf in leaves(args)):
            return value
        if isinstance(value, torch.Size) and isinstance(args[0], Ref):
            sizes = [Node(f"{n.name}[{axis}]", "Tensor.size", (args[0], axis)) for axis in range(len(value))]
            self.nodes.update((node.name, node) for node in sizes)
            return tuple(Ref(node.name) for node in sizes)
        if n.target in (operator.getitem, operator.add) and isinstance(args[0], tuple | list):
            return n.target(*args)
        if type(value) in (int, float):
            with dropping(f"{n.target} is not followed", Rejected, ValueError):
                is_named = n.target in SIZE_FUNCTIONS
                node = Node(n.name, SIZE_FUNCTIONS[n.target], args) if is_named else self._node(n, args, kwargs)
                ops.validate(node)
                self.nodes[node.name] = node
                return Ref(node.name)
        return value

    def _picks(self, name: str, value: Any) -> Any:
        if not isinstance(value, tuple | list):
            return Ref(name) if isinstance(value, Tensor) else None
        for i in range(len(value)):
            self.nodes[f"{name}[{i}]"] = Node(f"{name}[{i}]", PICK, (Ref(name), i))
        return tuple(self._picks(f"{name}[{i}]", item) for i, item in enumerate(value))

    def _argument(self, leaf: Any) -> Any:
        if isinstance(leaf, fx.Node):
            return map_leaves(self.known[leaf], self._argument)
        if isinstance(leaf, SYMBOL_TYPES):
            return Symbol(str(leaf).removeprefix("torch."))
        return "cpu" if isinstance(leaf, torch.device) else leaf

    def _node(self, n: fx.Node, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Node:
        if n.target is torch.ops.higher_order.cond:
            operands = tuple(self.env[operand] for operand in n.args[3])  # type: ignore[index,union-attr]
            both = [_Recorder(branch).branch(operands) for branch in args[1:3]]
            return Node(n.name, COND, (args[0], *both, tuple(args[3])))
        if n.op == "call_module":
            if kwargs:
                raise Rejected(f"{n.target} is called with keyword arguments")
            layer = self.fetch_attr(str(n.target))
            name = str(n.target) if n.target not in self.nodes else f"{n.target}@{n.name}"
            state = {key: tensor.detach() for key, tensor in layer.state_dict().items()}
            return Node(name, f"nn.{type(layer).__name__}", args, layer_arguments(layer), state)
        source = self.env.get(n.args[0]) if n.args and isinstance(n.args[0], fx.Node) else None
        if n.target in (operator.getitem, getattr) and isinstance(source, tuple | list):
            index = args[1] if n.target is operator.getitem else type(source).__match_args__.index(args[1])  # type: ignore[union-attr]
            return Node(n.name, PICK, (args[0], index))
        op = f"Tensor.{n.target}" if isinstance(n.target, str) else _function_name(n.target)
        if op.startswith("aten."):  # name the optional arguments, so that they can be reset one by one
            parameters = list(ops.defaults(op).items())
            required = sum(default is inspect.Parameter.empty for _, default in parameters[: len(args)])
            kwargs |= {key: v for (key, _), v in zip(parameters[required:], args[required:], strict=False)}
            args = args[:required]
        return Node(
            _with_its_layer(n) if op.startswith("aten.") else n.name, op, args, ops.without_defaults(op, kwargs)
        )


def _with_its_layer(n: fx.Node) -> str:
    """An ATen call is named after its operator, and a user knows it by the layer that makes it."""
    paths = [path for path, _ in n.meta.get("nn_module_stack", {}).values() if path]
    return f"{paths[-1]}@{n.name}" if paths else n.name


def _function_name(target: Callable[..., Any]) -> str:
    if isinstance(target, torch._ops.OpOverload):
        return str(target)
    name = target.__name__
    for space in ("operator", "F", "torch"):
        for candidate in (name, name.removeprefix("_"), name.replace("_", "")):
            if getattr(ops.NAMESPACES[space], candidate, None) is target:
                return f"{space}.{candidate}"
    # F.max_pool2d and its kin are thin wrappers, and fx records the function behind them.
    with contextlib.suppress(ValueError):
        ops.resolve(f"F.{name}")
        return f"F.{name}"
    raise Rejected(f"function {name} is not on the allow-list")


def layer_arguments(layer: nn.Module) -> dict[str, Any]:
    """The constructor arguments that would build this layer again."""
    op = f"nn.{type(layer).__name__}"
    found = {}
    for key, default in ops.defaults(op).items():
        value = getattr(layer, key, default)
        if key == "bias" and not isinstance(value, bool):
            value = value is not None or getattr(layer, "weight", True) is None
        if value is inspect.Parameter.empty:
            raise Rejected(f"{op} does not keep its argument {key}")
        found[key] = map_leaves(value, lambda leaf: leaf)
    if "pool" in op.lower() and found.get("stride") == found.get("kernel_size"):
        found.pop("stride", None)
    return ops.without_defaults(op, found)
