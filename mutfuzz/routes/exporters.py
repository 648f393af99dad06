"""The routes out of PyTorch."""

import copy
import io
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import onnx
import torch
from torch import Tensor, fx, nn

from mutfuzz.config import Config
from mutfuzz.dialects.axes import Axes, with_symbols
from mutfuzz.dialects.onnx.graph import feed, graph_inputs, session
from mutfuzz.dialects.subject import Subject
from mutfuzz.dialects.torch.capture import script_to_program
from mutfuzz.dialects.torch.execute import snapshot, tensors_in
from mutfuzz.model.literals import to_tensor


@dataclass(frozen=True)
class Exported:
    graph: torch.export.ExportedProgram | onnx.ModelProto | fx.GraphModule
    inputs: tuple[Tensor, ...]
    used: tuple[int, ...]  # positions of the inputs that the graph kept
    axes: Axes | None = None  # for a graph that carries no shapes itself

    def select(self, inputs: Sequence[Tensor]) -> list[Tensor]:
        return [inputs[i] for i in self.used]

    def run(self, inputs: Sequence[Tensor], *, second_opinion: bool = False) -> list[Tensor]:
        """What the exported graph computes without the compiler.

        For ONNX, the second opinion is the specification's own evaluator instead of ONNX Runtime.
        """
        inputs = snapshot(self.select(inputs))
        if not isinstance(self.graph, onnx.ModelProto):
            module = self.graph if isinstance(self.graph, fx.GraphModule) else self.graph.module()
            return tensors_in(module(*inputs))
        if second_opinion:
            from onnx.reference import ReferenceEvaluator

            runtime: Any = ReferenceEvaluator(self.graph)
        else:
            runtime = session(self.graph)
        return [to_tensor(array) for array in runtime.run(None, feed(self.graph, inputs))]

    def flaw(self) -> str | None:
        """Why the ONNX file breaks its specification, if it does."""
        if isinstance(self.graph, onnx.ModelProto):
            try:
                onnx.checker.check_model(self.graph, full_check=True)
            except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as error:
                return str(error).strip().splitlines()[0]
        return None


def export_key(config: Config) -> tuple[object, ...]:
    """Configurations with equal keys export alike."""
    return config.route, config.dynamic, config.opset, config.fold, config.decompose


@torch.no_grad()
def export(subject: Subject, config: Config) -> Exported:
    net, inputs = subject.net, snapshot(subject.inputs)
    everything, axes = tuple(range(len(inputs))), subject.axes if config.dynamic else None
    if isinstance(net, onnx.ModelProto):
        if config.frontend != "onnx":
            raise NotImplementedError(f"an ONNX model cannot take the {config.route} route")
        return Exported(with_symbols(net, inputs, axes) if axes else net, subject.inputs, everything)
    shapes = tuple(dict.fromkeys(free, torch.export.Dim.AUTO) for free in axes) if axes else None
    if config.route == "fx":
        is_layer = fx.Tracer().is_leaf_module(net, "")
        return Exported(fx.symbolic_trace(nn.Sequential(net) if is_layer else net), subject.inputs, everything, axes)
    names = [f"x{i}" for i in everything]
    if config.route == "onnx":
        file = io.BytesIO()
        torch.onnx.export(
            _with_mode(net),
            inputs,
            file,  # type: ignore[arg-type]
            dynamo=False,
            input_names=names,
            opset_version=config.opset,
            do_constant_folding=config.fold,
            dynamic_axes=dict(zip(names, axes, strict=True)) if axes else None,
        )
        return _from_proto(onnx.load_from_string(file.getvalue()), subject, names)
    if config.route == "torchscript" and not isinstance(net, torch.jit.ScriptModule):
        file = io.BytesIO()
        torch.jit.save(torch.jit.trace(net, snapshot(inputs), check_trace=False, strict=False), file)
        net = torch.jit.load(io.BytesIO(file.getvalue()))
    if isinstance(net, torch.jit.ScriptModule):
        net = script_to_program(net, inputs)  # its sizes are symbolic; exporting again makes them static
    program = torch.export.export(net, inputs, dynamic_shapes=shapes)
    if config.route == "onnx-dynamo":
        result = torch.onnx.export(program, dynamo=True, input_names=names, opset_version=config.opset, verbose=False)
        assert result is not None
        return _from_proto(result.model_proto, subject, names)
    return Exported(program.run_decompositions() if config.decompose else program, subject.inputs, everything)


def _with_mode(net: nn.Module) -> nn.Module:
    """The ONNX exporter calls `train(False)`, which the module of an exported program refuses."""
    if isinstance(net, fx.GraphModule) and "train" in vars(net):
        net = copy.deepcopy(net)
        for method in ("train", "eval"):
            vars(net).pop(method, None)
        net.eval()
    return net


def _from_proto(proto: onnx.ModelProto, subject: Subject, names: list[str]) -> Exported:
    kept = [value.name.split(".")[0].removesuffix("_orig") for value in graph_inputs(proto)]
    used = range(len(names)) if len(kept) == len(names) else map(names.index, kept)
    return Exported(proto, subject.inputs, tuple(used))
