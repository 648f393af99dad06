"""`torch.compile`, from a clean state, and with proof that it has compiled."""

import contextlib
import time
from typing import Any

import torch
import torch._inductor.config
from torch._dynamo import utils
from torch._inductor.cpp_builder import get_cpp_compiler
from torch._inductor.exc import InvalidCxxCompiler

from mutfuzz.backends.function import Function
from mutfuzz.backends.inductor import CACHE, space
from mutfuzz.backends.monitor import Monitor, Step
from mutfuzz.model.calls import Callee, Caller
from mutfuzz.model.config import Config
from mutfuzz.model.verdict import Component
from mutfuzz.routes.exported import Exported
from mutfuzz.support.errors import MutfuzzError

_FREEZE = Step(space.FREEZING, Component.PASS, optional=True)
_COMPILE = Step("torch.compile", Component.PASS)
_KEPT_SECONDS = 3600
_LOWERING = "GraphLowering.run"  # the name under which Inductor times that
_BOOKKEEPING = ("cache", "compile", "pattern_matcher", "extern_calls")


def validate(config: Config) -> None:
    if config.passes:
        raise MutfuzzError("--pass: inductor has no passes to add; --opt 3 turns freezing on")
    _require_cxx(config)


def _require_cxx(config: Config) -> None:
    try:
        if space.BACKENDS[config.opt] == "inductor":
            get_cpp_compiler()
    except InvalidCxxCompiler:
        raise MutfuzzError("--backend inductor needs a C++ compiler: install g++, or name one in CXX") from None


def _prune_cache() -> None:
    """Inductor never deletes a kernel, and a campaign writes thousands a day."""
    CACHE.mkdir(exist_ok=True)
    stamp, oldest = CACHE / "pruned", time.time() - _KEPT_SECONDS
    if stamp.exists() and stamp.stat().st_mtime > oldest:
        return
    stamp.touch()
    for path in CACHE.rglob("*"):
        with contextlib.suppress(FileNotFoundError):  # another process is pruning too
            if path.is_file() and path.stat().st_mtime < oldest:
                path.unlink()


def function(exported: Exported, config: Config, monitor: Monitor) -> Function:
    """Nothing is compiled until it is called. `fullgraph` makes an error of what would silently run eagerly."""
    freezes = bool(space.optimizations(config)) and monitor.begin(_FREEZE)
    monitor.begin(_COMPILE)
    torch._dynamo.reset()
    options: dict[str, Any] = {
        "backend": space.BACKENDS[config.opt],
        "fullgraph": True,
        "dynamic": space.dynamic(config),
    }

    def start() -> Callee:
        """A copy of the module gets the code that was compiled for the first."""
        module = exported.fresh()
        with_settings = torch._inductor.config.patch(freezing=freezes)
        return Callee.of(module, exported.keeps_state, with_settings(torch.compile(module, **options)))

    return Function(start, monitor)


def compile(exported: Exported, config: Config, monitor: Monitor) -> Function:
    _require_cxx(config)
    _prune_cache()
    executable = function(exported, config, monitor)
    utils.counters.clear()
    utils.compilation_time_metrics.clear()
    Caller(executable.start(), exported.differentiable).call(exported.inputs)
    is_inductor = space.BACKENDS[config.opt] == "inductor"
    if not (_LOWERING in utils.compilation_time_metrics if is_inductor else utils.counters["stats"]["unique_graphs"]):
        raise NotImplementedError("torch.compile ran the model eagerly: it has no operator, or compiling is turned off")
    for name in utils.counters["inductor"]:
        if not any(word in name for word in _BOOKKEEPING):
            monitor.fired(Step(name, Component.PASS))
    return executable
