"""A PyTorch module under test."""

import contextlib
import copy
import inspect
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from mutfuzz.config import ROUTES
from mutfuzz.dialects.base import Declared, Exact, Subject
from mutfuzz.dialects.torch.capture import capture
from mutfuzz.dialects.torch.execute import evaluate
from mutfuzz.dialects.torch.modes import Float64, Jitter
from mutfuzz.errors import Rejected, rejecting
from mutfuzz.log import dropping
from mutfuzz.model.graph import Model
from mutfuzz.model.limits import check_nodes
from mutfuzz.model.values import first_nan, has_nan, snapshot, tensors_in

_DIRECTIONS = (0, 0, 0, 0, 1, -1)  # of each jittered run


class TorchSubject(Subject):
    reference = "PyTorch"
    net: nn.Module

    def _capture(self) -> Model:
        return capture(self.net, self.inputs)

    @rejecting()
    @torch.no_grad()
    def run(self, inputs: Sequence[Tensor]) -> list[Tensor]:
        return [tensor.detach().clone() for tensor in tensors_in(self.net(*snapshot(tuple(inputs))))]

    def exact(self, outputs: list[Tensor]) -> Exact:
        floats = [x for x in (*self.inputs, *self.net.parameters()) if x.is_floating_point()]
        epsilon = max((torch.finfo(x.dtype).eps for x in floats), default=0.0)
        wide = [x.double() if x.is_floating_point() else x for x in self.inputs]
        with dropping("the model insists on its own dtype", Rejected), rejecting():
            net = copy.deepcopy(self.net).double()  # some operators compare dtypes before the mode sees them
            with torch.no_grad(), Float64() as mode:
                results = tensors_in(net(*snapshot(wide)))
            if [y.shape for y in results] == [y.shape for y in outputs]:
                return Exact(results, mode.undefined, mode.largest, max(epsilon, mode.epsilon), mode.quantized)
        return Exact(outputs, has_nan(outputs), epsilon=epsilon)

    def jittered(self, epsilon: float) -> Iterator[list[Tensor]]:
        for seed, direction in enumerate(_DIRECTIONS):
            with dropping("a nudge pushed an index out of range", Rejected):
                with Jitter(seed, direction, epsilon):
                    outputs = self.run(self.inputs)
                yield outputs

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
            for name, module in self.net.named_modules():
                hooks.enter_context(module.register_forward_pre_hook(lambda m, _, name=name: entered.append((name, m))))
                hooks.enter_context(module.register_forward_hook(leave))
            self.run(self.inputs)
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
        if any(getattr(module, "training", False) for module in modules):
            try:
                self.net.eval()
            except NotImplementedError:  # an exported program's mode is fixed in its graph
                return
            self.notes.append("The model was in training mode; it was switched to eval mode.")
        for module in modules:
            if hasattr(module, "disable_observer"):  # else fake quantization recalibrates on every call
                module.disable_observer()  # type: ignore[operator]
        self.net.cpu()

    @property
    def routes(self) -> tuple[str, ...]:
        return ROUTES

    @property
    def declared(self) -> Declared:
        return [(tuple(x.shape), x.dtype) for x in self.inputs]

    @property
    def has_fixed_shapes(self) -> bool:
        return isinstance(self.net, torch.fx.GraphModule)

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
