"""A PyTorch module under test."""

import contextlib
import copy
import inspect
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import torch
from torch import Tensor, nn

from mutfuzz.dialects.base import Declared, Exact, Subject
from mutfuzz.dialects.noise import Noise, widened
from mutfuzz.dialects.torch.capture import capture
from mutfuzz.dialects.torch.execute import evaluate, plain_branches
from mutfuzz.dialects.torch.modes import Filled, Float64, Jitter
from mutfuzz.dialects.torch.positional import with_plain_outputs
from mutfuzz.dialects.torch.state import keeps_state
from mutfuzz.dialects.undefined import Filler
from mutfuzz.model.calls import Callee, Caller, Differentiable
from mutfuzz.model.config import TORCH_ROUTES
from mutfuzz.model.graph import Model
from mutfuzz.model.limits import check_nodes
from mutfuzz.model.memory import copies
from mutfuzz.model.values import first_nan, has_nan
from mutfuzz.model.verdict import Kind
from mutfuzz.support.errors import Rejected, rejecting
from mutfuzz.support.log import dropping


@dataclass(eq=False)
class TorchSubject(Subject):
    net: nn.Module
    names: tuple[str, ...] = ()  # of its inputs, if they were given by name
    is_exported: bool = False
    is_a_graph: bool = False  # `net` was built from `graph`

    @property
    def reference(self) -> str:
        return "PyTorch"

    def _capture(self) -> Model:
        return capture(self.net, self.inputs, self._has_state(self.inputs))

    @property
    def graph_with_sizes(self) -> Model:
        if not self.is_a_graph:
            with dropping("sizes cannot be followed", Rejected):
                return capture(self.net, self.inputs, self._has_state(self.inputs), self.axes)
        return self.graph

    def _has_state(self, inputs: Sequence[Tensor]) -> bool:
        if self.keeps_state is None:
            self.keeps_state = keeps_state(self.net, inputs)
        return self.keeps_state

    def _fresh_for(self, inputs: Sequence[Tensor]) -> nn.Module:
        return copy.deepcopy(self.net) if self._has_state(inputs) else self.net

    def fresh(self) -> nn.Module:
        return self._fresh_for(self.inputs)

    @rejecting()
    @torch.no_grad()
    def _observed(self, net: nn.Module, inputs: Sequence[Tensor], mode: Any = None, copy: Any = copies) -> list[Tensor]:
        with plain_branches(), mode or contextlib.nullcontext():
            return self.observer(replace(Callee.of(net, bool(self.keeps_state)), copy=copy), inputs)

    def run(self, inputs: Sequence[Tensor]) -> list[Tensor]:
        return self._observed(self._fresh_for(inputs), inputs)

    @cached_property
    def differentiable(self) -> Differentiable:
        """The floating-point inputs that it does not write to, if it has a backward pass."""
        with dropping("PyTorch has no backward pass for the model", Rejected), rejecting(), plain_branches():
            arguments = copies(self.inputs)
            versions = [x._version for x in arguments]
            with torch.no_grad():
                self.fresh()(*arguments)
            wanted = tuple(x.is_floating_point() and x._version == v for x, v in zip(arguments, versions, strict=True))
            caller = Caller(Callee.of(self.fresh(), keeps_state=False), wanted)
            caller.call(self.inputs)
            return wanted if any(g.any() for g in caller.record.of(0, Kind.GRADIENT).values()) else None
        return None

    def exact(self, outputs: list[Tensor]) -> Exact:
        floats = [x for x in (*self.inputs, *self.net.parameters(), *self.net.buffers()) if x.is_floating_point()]
        epsilon = max((torch.finfo(x.dtype).eps for x in floats), default=0.0)
        mode = Float64()
        with dropping("the model insists on its own dtype", Rejected), rejecting():
            net = copy.deepcopy(self.net).double()  # some operators compare dtypes before the mode sees them
            results = self._observed(net, self.inputs, mode, partial(copies, change=widened))
            if [y.shape for y in results] == [y.shape for y in outputs]:
                return Exact(results, mode.largest, max(epsilon, mode.epsilon), mode.quantized, mode.has_ties)
        return Exact(outputs, epsilon=max(epsilon, mode.epsilon), has_ties=mode.has_ties)

    def jittered(self, noise: Noise) -> list[Tensor]:
        return self._observed(self.fresh(), self.inputs, Jitter(noise))

    def filled(self, filler: Filler) -> list[Tensor]:
        return self._observed(self.fresh(), self.inputs, Filled(filler))

    def faulty_layer(self) -> tuple[str, object] | None:
        if isinstance(self.net, torch.jit.ScriptModule):  # it takes no hooks
            with dropping("no layer can be named", Rejected):
                if node := first_nan(self.graph, evaluate(self.graph)):
                    return f"{node.name} ({node.label})", None
            return None
        entered: list[tuple[str, nn.Module]] = []

        def leave(module: nn.Module, _: Any, output: Any) -> None:
            if has_nan(output):
                raise FloatingPointError
            entered.pop()

        with contextlib.ExitStack() as hooks, dropping("the model stops", Rejected):
            net = copy.deepcopy(self.net) if self.keeps_state else self.net  # unknown if every call raises
            for name, module in net.named_modules():
                hooks.enter_context(module.register_forward_pre_hook(lambda m, _, name=name: entered.append((name, m))))
                hooks.enter_context(module.register_forward_hook(leave))
            self._observed(net, self.inputs)
        if not entered or not entered[-1][0]:
            return None
        name, module = entered[-1]
        return f"{name} ({type(module).__name__})", getattr(module, "eps", None)

    def prepare(self, label: str) -> None:
        while isinstance(self.net, nn.DataParallel | nn.parallel.DistributedDataParallel):
            self.notes.append(f"The model was wrapped in {type(self.net).__name__}; the module inside was tested.")
            self.net = self.net.module
        modules = list(self.net.modules())
        check_nodes(label, len(modules))
        if any(getattr(module, "training", False) for module in modules) and not self.has_fixed_mode:
            self.net.eval()
            self.notes.append("The model was in training mode; it was switched to eval mode.")
        for module in modules:
            if hasattr(module, "disable_observer"):  # else fake quantization recalibrates on every call
                module.disable_observer()  # type: ignore[operator]
        self.net.cpu()

    @property
    def has_fixed_mode(self) -> bool:
        """An exported program's is part of its graph."""
        return any("eval" in vars(module) for module in self.net.modules())

    def settle(self) -> None:
        if not isinstance(self.net, torch.jit.ScriptModule):
            with dropping("the model does not run", Rejected), rejecting(), torch.no_grad(), plain_branches():
                self.net = with_plain_outputs(self.net, self.fresh()(*copies(self.inputs)), len(self.inputs))

    @property
    def routes(self) -> tuple[str, ...]:
        return TORCH_ROUTES

    @property
    def declared(self) -> Declared:
        symbols = self.symbols or [{}] * len(self.inputs)
        return [
            (tuple(None if axis in free else size for axis, size in enumerate(x.shape)), x.dtype)
            for x, free in zip(self.inputs, symbols, strict=True)
        ]

    @property
    def input_names(self) -> list[str]:
        return list(self.names)

    @property
    def has_fixed_shapes(self) -> bool:
        return self.is_exported or isinstance(self.net, torch.fx.GraphModule)

    @property
    def input_count(self) -> int:
        forward: Any = self.net.forward
        if self.inputs:
            return len(self.inputs)
        if isinstance(self.net, torch.jit.ScriptModule):
            return sum(not a.has_default_value() for a in forward.schema.arguments[1:])
        parameters = inspect.signature(forward).parameters.values()
        return max(1, sum(p.default is p.empty and p.kind == p.POSITIONAL_OR_KEYWORD for p in parameters))

    @property
    def float_type(self) -> torch.dtype:
        return next((w.dtype for w in self.net.parameters() if w.is_floating_point()), torch.float32)
