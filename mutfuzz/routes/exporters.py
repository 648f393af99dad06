"""The routes out of PyTorch."""

import copy
import io
from dataclasses import replace

import onnx
import torch
from torch import fx, nn

from mutfuzz.dialects.base import Subject
from mutfuzz.dialects.onnx.graph import graph_inputs
from mutfuzz.dialects.torch.capture import script_to_program
from mutfuzz.model.config import MODULE_ROUTE, SCRIPT_ROUTE, Config
from mutfuzz.model.values import snapshot
from mutfuzz.routes.exported import Exported, Module, Program, Proto, Script, Traced

_FORMS: dict[str, type[Exported]] = {
    "export": Program,
    "onnx": Proto,
    "fx": Traced,
    MODULE_ROUTE: Module,
    SCRIPT_ROUTE: Script,
}


def export_key(config: Config) -> tuple[object, ...]:
    """Configurations with equal keys export alike."""
    return config.route, config.dynamic, config.opset, config.fold, config.decompose, config.backward


@torch.no_grad()
def export(subject: Subject, config: Config) -> Exported:
    exported = _export(subject, config)
    differentiable = subject.differentiable if config.backward else None
    return replace(exported, keeps_state=bool(subject.keeps_state), differentiable=differentiable)


def _export(subject: Subject, config: Config) -> Exported:
    everything, axes = tuple(range(len(subject.inputs))), subject.axes if config.dynamic else None
    if (original := subject.original(axes)) is not None:
        if config.frontend not in subject.routes:
            raise NotImplementedError(f"this model takes only the {subject.routes[0]} route, and not {config.route}")
        return _FORMS[config.frontend](original, subject.inputs, everything, axes, is_original=True)
    if config.route == SCRIPT_ROUTE:
        raise NotImplementedError(f"the {SCRIPT_ROUTE} route takes only a model that is written in TVMScript")
    net, inputs = subject.fresh(), snapshot(subject.inputs)
    if config.route == MODULE_ROUTE:
        return Module(net, subject.inputs, everything, axes, is_original=True)
    shapes = tuple(dict.fromkeys(free, torch.export.Dim.AUTO) for free in axes) if axes else None
    if config.route == "fx":
        is_layer = fx.Tracer().is_leaf_module(net, "")
        return Traced(fx.symbolic_trace(nn.Sequential(net) if is_layer else net), subject.inputs, everything, axes)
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
    return Program(program.run_decompositions() if config.decompose else program, subject.inputs, everything)


def _with_mode(net: nn.Module) -> nn.Module:
    """The ONNX exporter calls `train(False)`, which the module of an exported program refuses."""
    if any("train" in vars(module) for module in net.modules()):
        net = copy.deepcopy(net)
        for module in net.modules():
            vars(module).pop("train", None)
            vars(module).pop("eval", None)
        net.eval()
    return net


def _from_proto(proto: onnx.ModelProto, subject: Subject, names: list[str]) -> Exported:
    kept = [value.name.split(".")[0].removesuffix("_orig") for value in graph_inputs(proto)]
    used = range(len(names)) if len(kept) == len(names) else map(names.index, kept)
    return Proto(proto, subject.inputs, tuple(used))
