"""Creating a session, with each optimizer as a step that can be left out."""

import contextlib
import functools
import os
import re
import tempfile
from collections.abc import Iterator, Sequence
from typing import Any

import onnx
import onnxruntime
from torch import Tensor

from mutfuzz.backends.function import Function
from mutfuzz.backends.monitor import Monitor, Step
from mutfuzz.backends.onnxruntime import saturation, space
from mutfuzz.backends.onnxruntime.optimizers import BY_NAME
from mutfuzz.backends.onnxruntime.space import LEVEL_NAMES
from mutfuzz.dialects.noise import REQUANTIZED
from mutfuzz.dialects.onnx.graph import feed
from mutfuzz.model.calls import Callee
from mutfuzz.model.config import Config
from mutfuzz.model.graph import leaves
from mutfuzz.model.literals import to_tensor
from mutfuzz.model.verdict import Component
from mutfuzz.routes.exported import Exported
from mutfuzz.support.errors import MutfuzzError, unknown

SESSION = Step("session", Component.OPERATOR)
_INFO, _FATAL = 1, 4


def validate(config: Config) -> None:
    for name in config.passes:
        if name not in BY_NAME:
            raise MutfuzzError(f"--pass: for onnxruntime, {unknown('optimizer', name, BY_NAME)}")


def session(proto: onnx.ModelProto, level: int, disabled: Sequence[str], *, logs: bool = False, save: str = "") -> Any:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = getattr(onnxruntime.GraphOptimizationLevel, LEVEL_NAMES[level])
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = _INFO if logs else _FATAL
    options.optimized_model_filepath = save
    return onnxruntime.InferenceSession(
        proto.SerializeToString(), options, ["CPUExecutionProvider"], disabled_optimizers=disabled, enable_fallback=0
    )


@contextlib.contextmanager
def _noting_what_fires(monitor: Monitor, proto: onnx.ModelProto) -> Iterator[None]:
    """Only the log tells, and that goes to standard error. It names the rewrite rules of a level as one."""
    with tempfile.TemporaryFile() as log:
        usual = os.dup(2)
        os.dup2(log.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(usual, 2)
            os.close(usual)
        log.seek(0)
        fired = set(re.findall(r"GraphTransformer (\w+) modified: 1", log.read().decode(errors="replace")))
    for name in fired:
        for operator in {node.op_type for node in proto.graph.node}:
            monitor.fired(Step(name, Component.PASS), operator)


def optimized(proto: onnx.ModelProto, config: Config, running: tuple[str, ...]) -> onnx.ModelProto:
    with tempfile.NamedTemporaryFile(suffix=".onnx") as file:
        session(proto, space.level(config), space.left_out(config, running), save=file.name)
        return onnx.load(file.name)


def _note_named_optimizers(proto: onnx.ModelProto, config: Config, running: tuple[str, ...], monitor: Monitor) -> None:
    """Each has fired if the graph comes out otherwise without it."""
    graph = optimized(proto, config, running).graph
    for name in config.passes:
        if optimized(proto, config, tuple(other for other in running if other != name)).graph.node != graph.node:
            monitor.fired(Step(name, Component.PASS))


def compile(exported: Exported, config: Config, monitor: Monitor) -> Function:
    proto, logs = exported.graph, monitor.probe.coverage
    steps = (Step(name, Component.PASS, optional=True) for name in space.optimizations(config))
    running = tuple(step.name for step in steps if monitor.begin(step))
    monitor.begin(SESSION)
    with _noting_what_fires(monitor, proto) if logs else contextlib.nullcontext():
        runtime = session(proto, space.level(config), space.left_out(config, running), logs=logs)
    if monitor.probe.firing and config.passes:
        _note_named_optimizers(proto, config, running, monitor)
    if running and any(node.op_type == "DequantizeLinear" for node in proto.graph.node):
        monitor.precision = REQUANTIZED  # by design, it merges quantizers and quantizes biases and activations
    as_it_runs = functools.cache(lambda: optimized(proto, config.with_value(space.LAYOUTS, False), running))

    def call(inputs: Sequence[Tensor]) -> list[Tensor]:
        arrays = feed(proto, exported.select(inputs))
        results = leaves(runtime.run(None, arrays))
        if saturation.is_at_risk(proto):
            monitor.saturation = monitor.saturation or saturation.explanation(as_it_runs(), arrays)
        return [to_tensor(array) for array in results if array is not None]

    return Function(lambda: Callee(call), monitor)
