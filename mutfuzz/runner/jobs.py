"""What the sandbox can be asked to do. Each job takes the monitor first."""

import contextlib
import io
import linecache
import sys
from collections.abc import Sequence
from pathlib import Path
from types import ModuleType

import numpy as np
import torch
from torch import Tensor

from mutfuzz.backends import choice, registry
from mutfuzz.backends.base import Accusation, Executable, Inventory, Payload, PythonParts, Savable, Witness
from mutfuzz.backends.monitor import Monitor, Probe
from mutfuzz.backends.registry import backend_of, target_of
from mutfuzz.model.config import Config
from mutfuzz.model.evidence import Blame, Spot
from mutfuzz.model.graph import Model, Node, Ref
from mutfuzz.model.literals import to_array
from mutfuzz.model.matches import Matches
from mutfuzz.model.source import Location, SuspectLine
from mutfuzz.model.steering import Steering
from mutfuzz.model.verdict import RUNTIME, Component, Device, Layer, Outcome, Verdict
from mutfuzz.oracle.judge import judge
from mutfuzz.routes import symbolics
from mutfuzz.routes.exported import Exported
from mutfuzz.runner.calls import Stopped, precision
from mutfuzz.runner.lines.search import Inquiry, suspect_lines
from mutfuzz.runner.trial import trial_of
from mutfuzz.support.errors import MutfuzzError, Rejected, brief, rejecting
from mutfuzz.support.log import dropping
from mutfuzz.support.raised import Raised

_SCRIPT = "repro.py"


def _exported(monitor: Monitor, model: Model, config: Config) -> Exported:
    return trial_of(model, config).export(config, monitor)


def test(monitor: Monitor, model: Model, config: Config, probe: Probe) -> Outcome:
    monitor.probe = probe
    try:
        trial = trial_of(model, config)
    except Rejected as error:
        return Outcome(Verdict.INVALID, message=f"the model cannot be built: {error}")
    return trial.test(config, monitor)


def validate(monitor: Monitor, configs: Sequence[Config]) -> None:
    for config in configs:
        backend_of(config).compiler.validate(config)


def parts(monitor: Monitor, backend_name: str) -> dict[str, list[str]]:
    """Those of the compiler, by their kind."""
    backend = registry.named(backend_name)
    listed = backend.compiler.parts() if isinstance(backend.compiler, Inventory) else {}
    return listed | {"targets": list(backend.targets)}


def matches(monitor: Monitor, name: str, config: Config) -> Matches:
    """Raises MutfuzzError unless the pass can run."""
    backend = backend_of(config)
    backend.compiler.validate(config.but(passes=(name,)))
    return backend.matching.matches(name, config)


@torch.no_grad()
def digest(monitor: Monitor, model: Model, config: Config) -> int | None:
    """A hash of the module from which machine code is generated."""
    locator = backend_of(config).locator
    with dropping("no module comes of it", Stopped, Rejected), rejecting():
        if isinstance(locator, PythonParts):
            return locator.digest(_exported(monitor, model, config).own_copy(), config, Component.PASS)
    return None


def architecture(monitor: Monitor, config: Config) -> str | None:
    return backend_of(config).bundling.architecture(config)


def devices(monitor: Monitor) -> list[str]:
    backend = registry.default()
    return backend.devices.gpus() if backend.device_targets else []


def device(monitor: Monitor, config: Config) -> Device:
    return backend_of(config).devices.device(config)


def payload(monitor: Monitor, config: Config) -> Payload:
    return backend_of(config).bundling.payload(config)


@torch.no_grad()
def lowered(monitor: Monitor, model: Model, config: Config) -> Model | None:
    """The model as the importer meets it, if that is in other operators."""
    with dropping("the exported graph cannot be read back", Stopped, Rejected):
        return _exported(monitor, model, config).lowered()
    return None


@torch.no_grad()
def pinned(monitor: Monitor, model: Model, config: Config, steering: Steering | None = None) -> Config:
    with dropping("no schedule can be drawn", Stopped, Rejected), rejecting():
        return backend_of(config).tuning.pinned(_exported(monitor, model, config).own_copy(), config, monitor, steering)
    return config


def steered(monitor: Monitor, model: Model, config: Config, steering: Steering) -> tuple[Config, frozenset[str]]:
    """`pinned`, with the features of the schedule that was drawn."""
    return pinned(monitor, model, config, steering), frozenset(monitor.features)


@torch.no_grad()
def examine_schedule(monitor: Monitor, model: Model, config: Config, outcome: Outcome) -> Blame | None:
    return trial_of(model, config).examine_schedule(config, outcome, monitor)


@torch.no_grad()
def kernels(monitor: Monitor, model: Model, config: Config, seed: int) -> list[tuple[Model, Config]]:
    with dropping("the model has no kernels", Stopped, Rejected), rejecting():
        return backend_of(config).restating.kernels(_exported(monitor, model, config).own_copy(), config, seed)
    return []


@torch.no_grad()
def restatements(monitor: Monitor, model: Model, config: Config, blame: Blame) -> list[tuple[Model, Config]]:
    with dropping("the model cannot be restated", Stopped, Rejected), rejecting():
        return backend_of(config).restating.restatements(_exported(monitor, model, config).own_copy(), config, blame)
    return []


def used_inputs(monitor: Monitor, model: Model, config: Config) -> tuple[int, ...]:
    return _exported(monitor, model, config).used


@torch.no_grad()
def examine(monitor: Monitor, model: Model, config: Config, has_result: bool, is_graph_right: bool) -> Blame | None:
    trial = trial_of(model, config)
    reference, examiner = trial.reference, backend_of(config).examiner
    actual = None
    if has_result:
        with dropping("it gives no result this time", Stopped):
            actual = trial.execute(trial.compile(config, monitor), reference.inputs, config, monitor)

    def is_right(outputs: list[Tensor]) -> bool:
        return judge(reference, outputs, precision(config, monitor)).verdict == Verdict.PASS

    def passes(executable: Executable) -> bool:
        with dropping("it gives no result", Stopped):
            return not trial.calls(executable, config, Monitor()).judge().verdict.is_finding
        return False

    witness = Witness(reference.outputs, actual, is_right, passes)
    if not is_graph_right:
        return examiner.examine(trial.export(config, monitor).own_copy(), config, witness)
    with dropping("the kernels cannot be examined", Rejected), rejecting():
        return examiner.examine_kernels(trial.export(config, monitor).own_copy(), config, witness)
    return None


@torch.no_grad()
def faulty_kernel(monitor: Monitor, model: Model, config: Config, message: str) -> str | None:
    with dropping("no kernel to quote", Stopped, Rejected), rejecting():
        return backend_of(config).examiner.faulty_kernel(_exported(monitor, model, config), config, message)
    return None


@torch.no_grad()
def spot(monitor: Monitor, model: Model, config: Config, blame: Blame, outcome: Outcome) -> Spot | None:
    with dropping("no operator can be named", Stopped, Rejected), rejecting():
        return backend_of(config).examiner.spot(_exported(monitor, model, config).own_copy(), config, blame, outcome)
    return None


@torch.no_grad()
def locate(monitor: Monitor, model: Model, config: Config, accusation: Accusation) -> Location | None:
    trial, locator = trial_of(model, config), backend_of(config).locator
    with dropping("no source can be named", Stopped, Rejected), rejecting():
        if accusation.blame.component == Component.EXPORTER:
            return symbolics.locate(trial.subject, config, accusation.operator)
        return locator.locate(trial.export(config, monitor).own_copy(), config, accusation) if locator else None
    return None


@torch.no_grad()
def lines(monitor: Monitor, model: Model, config: Config, inquiry: Inquiry) -> list[SuspectLine]:
    locator = backend_of(config).locator
    with dropping("no line can be named", Stopped):
        return suspect_lines(model, config, inquiry, locator) if isinstance(locator, PythonParts) else []
    return []


@torch.no_grad()
def diff(monitor: Monitor, model: Model, config: Config, blame: Blame) -> str | None:
    locator = backend_of(config).locator
    with dropping("no diff to show", Stopped, Rejected), rejecting():
        return locator.diff(_exported(monitor, model, config).own_copy(), config, blame) if locator else None
    return None


@torch.no_grad()
def outputs(monitor: Monitor, model: Model, config: Config, of_exporter: bool) -> tuple[list[Tensor], list[Tensor]]:
    """The expected and the actual outputs; the latter are missing if there are none."""
    trial = trial_of(model, config)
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
    trial = trial_of(model, config)
    try:
        executable = trial.compile(config, monitor)
    except Stopped as stopped:
        return stopped.outcome
    if not isinstance(executable, Savable):
        raise MutfuzzError(f"{config.backend} writes no library that a bundle could carry")
    try:
        executable.save(folder)
    except Exception as error:
        raise MutfuzzError(f"cannot link a library; is a C++ compiler installed? {brief(error)}") from error
    np.savez(folder / "inputs.npz", *map(to_array, trial.export(config, monitor).select(trial.subject.inputs)))
    return Outcome(Verdict.NOT_RUN)


@torch.no_grad()
def compare(monitor: Monitor, model: Model, config: Config, actual: list[Tensor]) -> Outcome:
    """Judge outputs that another machine computed."""
    trial = trial_of(model, config)
    if target_of(config).has_kernel_source:
        with dropping("it no longer compiles", Stopped):  # its precision follows from the generated code
            trial.compile(choice.quick(config).but(device=Device.NONE.value), monitor)
    return trial.compare(trial.reference, actual, config, monitor)


def script(monitor: Monitor, source: str, config: Config | None = None) -> tuple[str, Raised | None]:
    """What a repro script prints, and what it raises. One that ends by itself, with any status, shows no defect."""
    if config and not target_of(config).is_host:
        backend_of(config).devices.prepare_script(config)
    for path in map(Path, config.pass_files if config else ()):  # as if the script lay beside that file
        sys.argv = [str(path.with_name("repro.py"))]
        sys.path.insert(0, str(path.parent))
    monitor.enter(RUNTIME)
    printed, raised = io.StringIO(), None
    module = sys.modules["__main__"] = ModuleType("__main__")
    module.__file__ = _SCRIPT  # TVMScript's parser reads the source of what it parses
    linecache.cache[_SCRIPT] = len(source), None, source.splitlines(keepends=True), _SCRIPT
    try:
        with contextlib.redirect_stdout(printed), dropping("the script exits", SystemExit):
            exec(compile(source, _SCRIPT, "exec"), vars(module))
    except Exception as error:  # noqa: BLE001 (it is the result)
        raised = Raised.of(error)
    return printed.getvalue(), raised


def self_test(monitor: Monitor, config: Config) -> Outcome:
    """A model that every working installation gets right."""
    weights = {"weight": torch.arange(6.0).reshape(2, 3, 1, 1) / 4, "bias": torch.ones(2)}
    conv = Node("conv", "nn.Conv2d", (Ref("x"),), {"in_channels": 3, "out_channels": 2, "kernel_size": 1}, weights)
    x = torch.arange(48.0).reshape(1, 3, 4, 4).sin()
    return test(
        monitor, Model({"x": x}, (conv, Node("y", "nn.ReLU", (Ref("conv"),))), ("y",)), choice.quick(config), Probe()
    )


def layers(monitor: Monitor, model: Model, config: Config) -> list[Layer]:
    return trial_of(model, config).layers(config, monitor)
