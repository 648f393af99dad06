"""What the sandbox can be asked to do. Each job takes the monitor first."""

import contextlib
import io
import traceback
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from torch import Tensor

from mutfuzz.backends.base import Monitor
from mutfuzz.config import Config
from mutfuzz.dialects.onnx.graph import from_onnx
from mutfuzz.dialects.torch.capture import record
from mutfuzz.errors import MutfuzzError, brief, without_paths
from mutfuzz.model.graph import Model, Node, Ref
from mutfuzz.model.literals import to_array
from mutfuzz.runner.trial import Stopped, backend, trial_of
from mutfuzz.verdict import RUNTIME, Layer, Outcome, Verdict


def test(monitor: Monitor, model: Model, config: Config, quick: bool, coverage: bool, shallow: bool = False) -> Outcome:
    monitor.quick, monitor.coverage, monitor.shallow = quick, coverage, shallow
    try:
        trial = trial_of(model)
    except Exception as error:
        return Outcome(Verdict.INVALID, message=f"the model cannot be built: {brief(error)}")
    return trial.test(config, monitor)


def stepwise(monitor: Monitor, model: Model, config: Config) -> Outcome:
    monitor.stepwise = True
    return test(monitor, model, config, quick=True, coverage=False, shallow=True)


def validate(monitor: Monitor, configs: Sequence[Config]) -> None:
    for config in configs:
        backend().validate(config)


def architecture(monitor: Monitor, config: Config) -> str | None:
    return backend().architecture(config)


def devices(monitor: Monitor) -> list[str]:
    return backend().devices()


@torch.no_grad()
def lowered(monitor: Monitor, model: Model, config: Config) -> Model | None:
    """The model as the importer meets it, in ATen or ONNX operators."""
    try:
        exported = trial_of(model).export(config, monitor)
        graph: Any = exported.graph
        inputs = tuple(exported.select(exported.inputs))
        return from_onnx(graph, inputs) if isinstance(graph, onnx.ModelProto) else record(graph.module(), inputs)
    except Exception:
        return None


@torch.no_grad()
def outputs(monitor: Monitor, model: Model, config: Config, of_exporter: bool) -> tuple[list[Tensor], list[Tensor]]:
    """The expected and the actual outputs; the latter are missing if there are none."""
    trial = trial_of(model)
    inputs = trial.subject.inputs
    try:
        if of_exporter:
            return trial.reference.outputs, trial.export(config, monitor).run(inputs)
        return trial.reference.outputs, trial.execute(trial.compile(config, monitor), inputs, config, monitor)
    except Stopped:
        return [], []


@torch.no_grad()
def pack(monitor: Monitor, model: Model, config: Config, folder: Path) -> Outcome:
    """Compile into `folder`, with the inputs, for another machine to run."""
    trial = trial_of(model)
    try:
        executable = trial.compile(config, monitor)
    except Stopped as stopped:
        return stopped.outcome
    try:
        executable.save(folder)
    except Exception as error:
        raise MutfuzzError(f"cannot link a library; is a C++ compiler installed? {brief(error)}") from None
    np.savez(folder / "inputs.npz", *map(to_array, trial.export(config, monitor).select(trial.subject.inputs)))
    return Outcome(Verdict.NOT_RUN)


@torch.no_grad()
def compare(monitor: Monitor, model: Model, config: Config, actual: list[Tensor]) -> Outcome:
    """Judge outputs that another machine computed."""
    trial = trial_of(model)
    return trial.compare(trial.reference, actual, config, monitor)


def script(monitor: Monitor, source: str) -> tuple[bool, str]:
    """Whether a repro script fails, and what it prints."""
    monitor.enter(RUNTIME)
    printed = io.StringIO()
    try:
        with contextlib.redirect_stdout(printed):
            exec(compile(source, "repro.py", "exec"), {"__name__": "__main__"})
    except Exception as error:
        return True, without_paths(printed.getvalue() + "".join(traceback.format_exception_only(error)))
    return False, printed.getvalue()


def self_test(monitor: Monitor, config: Config) -> Outcome:
    """A model that every working installation gets right."""
    weights = {"weight": torch.arange(6.0).reshape(2, 3, 1, 1) / 4, "bias": torch.ones(2)}
    conv = Node("conv", "nn.Conv2d", (Ref("x"),), {"in_channels": 3, "out_channels": 2, "kernel_size": 1}, weights)
    x = torch.arange(48.0).reshape(1, 3, 4, 4).sin()
    return test(monitor, Model({"x": x}, (conv, Node("y", "nn.ReLU", (Ref("conv"),))), ("y",)), config, True, False)


def layers(monitor: Monitor, model: Model, config: Config) -> list[Layer]:
    return trial_of(model).layers(config, monitor)
