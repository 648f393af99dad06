"""`tvm.compile`, in steps: each is announced and can be left out, and known kernels are not compiled again."""

import contextlib
import functools
from collections import OrderedDict
from collections.abc import Callable, Iterator
from typing import Any

import tvm
import tvm_ffi
from tvm import relax
from tvm.relax import vm_build

from mutfuzz.backends.lines import lines_reached
from mutfuzz.backends.monitor import IMPORTED, Monitor, Step
from mutfuzz.backends.tvm import domains, own, prefixes, rewrites, schedules, settings, steps, targets, tuning
from mutfuzz.backends.tvm.audit import Audit
from mutfuzz.backends.tvm.bundled import contents
from mutfuzz.backends.tvm.executable import Executable
from mutfuzz.backends.tvm.importers import imported
from mutfuzz.model.config import Config
from mutfuzz.model.verdict import Device
from mutfuzz.routes.exported import Exported
from mutfuzz.support.errors import MutfuzzError, Rejected, brief, rejecting, unknown
from mutfuzz.support.log import dropping

_KEPT_LIBRARIES = 64
_libraries: OrderedDict[tuple[object, ...], tuple[Any, Any]] = OrderedDict()

payload = contents.payload
matches = own.matches


def gpus() -> list[str]:
    return list(dict.fromkeys(name for target in targets.available().values() for name in target.builder.gpus()))


def device(config: Config) -> Device:
    return targets.of(config).device(config)


def prepare_script(config: Config) -> None:
    targets.of(config).devices.prepare_script(device(config), config.target)


def made(source: str, target: Any, config: Config) -> Any:
    scope = {"relax": relax, "target": target, "own_pass": lambda file, name: own.load(f"{file}:{name}", config)}
    return eval(source, scope)  # `steps` wrote it, from checked names


def validate(config: Config) -> None:
    known = [name for name, value in vars(relax.transform).items() if name[0].isupper() and callable(value)]
    for name in config.own_passes:
        own.load(name, config)
    for name in config.without_own_passes.passes:
        if name not in known:
            raise MutfuzzError(f"--pass: {unknown('pass', name, known)}")
        try:
            if not isinstance(made(steps.named_pass(name, config).source, None, config), tvm.transform.Pass):
                raise TypeError("it is not a pass")
        except Exception as error:
            raise MutfuzzError(f"--pass: {name} cannot be used without arguments ({brief(error)})") from error
    try:
        targets.tvm_target(config)
    except (ValueError, TypeError, RuntimeError) as error:
        raise MutfuzzError(f"--target: TVM refuses {config.target}: {brief(error)}") from None
    targets.of(config).builder.validate(config)
    tuning.validate(config)


def architecture(config: Config) -> str | None:
    return targets.of(config).builder.architecture(config)


@tvm.instrument.pass_instrument  # type: ignore[untyped-decorator,unused-ignore]
class _Stepper:
    """Makes steps of the passes of a stock pipeline, but not of those that they run themselves."""

    def __init__(self, monitor: Monitor, step_of: Callable[[str], Step | None], audit: Audit | None = None) -> None:
        self.monitor, self.step_of, self.audit = monitor, step_of, audit
        self.running: list[tuple[Step, Any]] = []  # each with the module that it was given

    def should_run(self, _: Any, info: Any) -> bool:
        step = self.step_of(str(info.name))
        return not step or bool(self.running) or self.monitor.begin(step)

    def run_before_pass(self, mod: Any, info: Any) -> None:
        if step := self.step_of(str(info.name)):
            is_watched = self.monitor.probe.coverage or domains.is_unsafe(step.name, mod)
            self.running.append((step, mod.clone() if is_watched else None))

    def run_after_pass(self, mod: Any, info: Any) -> None:
        if self.step_of(str(info.name)):
            step, before = self.running.pop()
            if before is not None and not self.running and rewrites.has_changed(before, mod):
                self.monitor.fired(step)
                if domains.is_unsafe(step.name, before):
                    self.monitor.unsafe.add(step.name)
            if self.audit and not self.running:
                self.audit.after(step, mod)
            elif not self.running:
                self.monitor.watch(step, mod)


def _tuner(config: Config, monitor: Monitor) -> tuning.Tuner:
    def build(kernels: Any) -> None:
        plain = config.with_value(settings.LLVM_OPT, 0).with_value(settings.LOWERING, ())
        builder = targets.of(plain).builder
        with builder.building(plain, Monitor()):
            library = _build(kernels, plain)
        builder.checked_sources(kernels, library, plain)

    return tuning.Tuner(config, monitor, build)


def pinned(exported: Exported, config: Config) -> Config:
    tuner = _tuner(config, Monitor())
    with dropping("a step fails, and the schedules up to there are all that there are", Rejected), rejecting():
        optimize(imported(exported, config), config, tuner.monitor, tuner)
    if tuner.monitor.stage == steps.DESIGN_SPACE:
        return config
    applied = {name: tuning.fitted(trace, kernel) for name, (trace, kernel) in tuner.applied.items()}
    return config.with_value(settings.SCHEDULE, schedules.pin(config[settings.SCHEDULE], applied))


def optimize(mod: Any, config: Config, monitor: Monitor, tuner: tuning.Tuner | None = None) -> Any:
    """Every step on the graph, up to what the virtual machine takes."""
    target, audit = targets.tvm_target(config), Audit(monitor)
    audit.after(steps.IMPORT, mod)
    scheduling = targets.of(config).builder.scheduling(monitor)
    with target, _folding_as(config), scheduling:
        for transform in steps.ahead_of_pipeline(config):
            if monitor.begin(transform.step):
                monitor.misuse = monitor.misuse or domains.violation(transform.step.name, mod)
                apply = made(transform.source, target, config) if transform.source else tuner or _tuner(config, monitor)
                before, mod = mod, apply(mod.clone())  # a pass in Python may change the one that it is given
                audit.after(transform.step, mod)
                if domains.is_unsafe(transform.step.name, before) and rewrites.has_changed(before, mod):
                    monitor.unsafe.add(transform.step.name)
                if (monitor.probe.coverage or monitor.probe.firing) and rewrites.has_changed(before, mod):
                    how = (
                        sorted(rewrites.rewritten(before, mod))
                        if transform.step.optional and monitor.probe.coverage
                        else ()
                    )
                    monitor.fired(transform.step, *how)
        with tvm.transform.PassContext(instruments=[_Stepper(monitor, steps.of_pipeline, audit)]):
            return made(steps.pipeline(config), target, config)(mod)


def _build(kernels: Any, config: Config, *instruments: Any) -> Any:
    options = settings.pass_options(config[settings.LOWERING], config[settings.ASSERTS])
    with tvm.transform.PassContext(config=options, instruments=list(instruments)):
        return tvm.tirx.build(kernels, target=targets.tvm_target(config))


def _library(kernels: Any, config: Config) -> Any:
    """Machine code for the kernels. Weights are not part of them, so many models share one library."""
    place = config.target, config.device, config[settings.LOWERING]
    key = tvm_ffi.structural_hash(kernels), *place, config[settings.LLVM_OPT], config[settings.ASSERTS]
    if key not in _libraries or not tvm_ffi.structural_equal(_libraries[key][0], kernels):
        _libraries[key] = kernels, _build(kernels, config)
        if len(_libraries) > _KEPT_LIBRARIES:
            _libraries.popitem(last=False)
    _libraries.move_to_end(key)
    return _libraries[key][1]


@contextlib.contextmanager
def _folding_as(config: Config) -> Iterator[None]:
    """`FoldConstant` compiles a kernel for each constant, at LLVM's highest level and with no cache."""

    def build(kernel: Any, _: Any) -> Any:
        return _library(kernel, config.but(target="cpu").with_value(settings.LOWERING, ()))

    original = tvm_ffi.get_global_func("tirx.build")
    is_stock = config[settings.LLVM_OPT] == settings.LLVM_OPT.default
    tvm_ffi.register_global_func("tirx.build", original if is_stock else build, override=True)
    try:
        yield
    finally:
        tvm_ffi.register_global_func("tirx.build", original, override=True)


def link(mod: Any, exported: Exported, config: Config, monitor: Monitor) -> Executable:
    """Compile an optimized module to machine code."""
    builder = targets.of(config).builder
    config = builder.with_kept_steps(config, monitor)
    if config[settings.LLVM_OPT] and not monitor.begin(steps.LLVM_OPTIMIZER):
        config = config.with_value(settings.LLVM_OPT, 0)
    building = builder.building(config, monitor)
    monitor.begin(steps.GENERATE)
    target, bytecode = builder.tvm_target(config), relax.ExecBuilder()
    kernels = vm_build._filter_tir(vm_build._vmcodegen(bytecode, mod))
    library, sources = None, []
    with building:
        if kernels and monitor.probe.dissects:
            step_of = functools.partial(steps.of_lowering, config=config)
            library = _build(kernels, config, _Stepper(monitor, step_of), _BackToCodegen(monitor))
        elif kernels:
            library = _library(kernels, config)
    if kernels:
        sources = builder.checked_sources(kernels, library, config)
        builder.finish(library, config)
    if sources:
        monitor.precision = builder.precision(sources)
    linked = vm_build.VMExecutable(relax._ffi_api.VMLink(bytecode, target, library, [], {}))
    return Executable(linked, exported, config, monitor, builder.is_runnable(config), sources)


@tvm.instrument.pass_instrument  # type: ignore[untyped-decorator,unused-ignore]
class _BackToCodegen:
    """What fails between two TIR passes, or after the last, is the code generator."""

    def __init__(self, monitor: Monitor) -> None:
        self.monitor = monitor

    def run_after_pass(self, _: Any, info: Any) -> None:
        self.monitor.begin(steps.GENERATE)


def compile(exported: Exported, config: Config, monitor: Monitor) -> Executable:
    monitor.begin(steps.IMPORT)
    with lines_reached(monitor, ("/relax/frontend/", "/legalize_ops/", "/dlight/gpu/")):
        mod = imported(exported, config)
        if monitor.probe.watched is not None:
            monitor.features.update(f"{IMPORTED}{name}" for name, _ in prefixes.operators(mod))
        mod = optimize(mod, config, monitor)
    return link(mod, exported, config, monitor)
