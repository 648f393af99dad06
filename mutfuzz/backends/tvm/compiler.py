"""`tvm.compile`, in steps: each is announced and can be left out, and known kernels are not compiled again."""

import contextlib
import functools
from collections import OrderedDict
from collections.abc import Callable, Iterator, Mapping
from typing import Any, cast

import tvm
import tvm_ffi
from tvm import relax
from tvm.relax import vm_build
from tvm.s_tir import dlight

from mutfuzz.backends.lines import lines_reached
from mutfuzz.backends.monitor import IMPORTED, Monitor, Step
from mutfuzz.backends.tvm import (
    domains,
    own,
    prefixes,
    reach,
    rewrites,
    schedules,
    settings,
    steps,
    targets,
    tuning,
    warming,
)
from mutfuzz.backends.tvm.audit import Audit
from mutfuzz.backends.tvm.bundled import contents
from mutfuzz.backends.tvm.executable import Executable, KernelExecutable
from mutfuzz.backends.tvm.importers import imported, signature_of
from mutfuzz.backends.tvm.interpreted import Interpreted
from mutfuzz.backends.tvm.primitives.culprits import Bench
from mutfuzz.backends.tvm.traces import Trace
from mutfuzz.model.config import SCRIPT_ROUTE, Config
from mutfuzz.model.steering import Steering
from mutfuzz.model.verdict import Device
from mutfuzz.routes.exported import Exported
from mutfuzz.support.errors import MutfuzzError, Rejected, brief, rejecting, unknown
from mutfuzz.support.log import dropping

_KEPT_LIBRARIES = 64
_libraries: OrderedDict[tuple[object, ...], tuple[Any, Any]] = OrderedDict()

payload = contents.payload
matches = own.matches
parts = reach.parts
warm_up = warming.warm_up


def gpus() -> list[str]:
    return list(dict.fromkeys(name for target in targets.available().values() for name in target.builder.gpus()))


def device(config: Config) -> Device:
    return targets.of(config).device(config)


def prepare_script(config: Config) -> None:
    targets.of(config).devices.prepare_script(device(config), config.target)


def made(source: str, target: Any, config: Config) -> Any:
    scope: dict[str, Any] = {
        "relax": relax,
        "target": target,
        "own_pass": lambda file, name: own.load(f"{file}:{name}", config),
    }
    scope |= {"contextlib": contextlib, "tvm": tvm, "tvm_ffi": tvm_ffi, "dlight": dlight}
    exec("\n".join(steps.helpers_of(source)), scope)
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
            reach.note_legalizers(step, mod, self.monitor)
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


def tuner_for(config: Config, monitor: Monitor, exported: Exported | None = None) -> tuning.Tuner:
    """With `exported`, a model that is a single kernel is interpreted on its own inputs."""

    def build(kernels: Any) -> None:
        plain = config.with_value(settings.LLVM_OPT, 0).with_value(settings.LOWERING, ())
        builder = targets.of(plain).builder
        with builder.building(plain, Monitor()):
            library = built(kernels, plain)
        builder.checked_sources(kernels, library, plain)

    def bench(kernel: Any) -> Bench:
        if not (exported and (signature := signature_of(exported))):
            return Bench(kernel)
        if Bench not in exported.memo:
            exported.memo[Bench] = Bench(kernel, signature, exported.inputs)
        return cast(Bench, exported.memo[Bench])

    return tuning.Tuner(config, monitor, build, bench=bench)


def pinned(exported: Exported, config: Config, monitor: Monitor, steering: Steering | None = None) -> Config:
    """Before each primitive, the configuration up to that one is reported as progress, in case it kills the process."""

    def with_traces(traces: Mapping[str, Trace]) -> Config:
        return config.with_value(settings.SCHEDULE, schedules.pin(config[settings.SCHEDULE], traces))

    tuner = tuner_for(config, Monitor(monitor.announce), exported)
    tuner.steering, tuner.report = steering, lambda traces: monitor.progress(with_traces(traces))
    with dropping("a step fails, and the schedules up to there are all that there are", Rejected), rejecting():
        optimize(imported(exported, config), config, tuner.monitor, tuner)
    monitor.features |= tuner.monitor.features
    traces = {name: scheduled.trace() for name, scheduled in tuner.applied.items()}
    if (
        schedules.Origin.of(config[settings.SCHEDULE]).is_a_pass
        or tuner.monitor.stage == steps.DESIGN_SPACE
        or None in traces.values()
    ):
        return config
    return with_traces({name: trace or [] for name, trace in traces.items()})


def optimize(mod: Any, config: Config, monitor: Monitor, tuner: tuning.Tuner | None = None) -> Any:
    """Every step on the graph, up to what the virtual machine takes."""
    target, audit = targets.tvm_target(config), Audit(monitor)
    audit.after(steps.IMPORT, mod)
    is_a_kernel = isinstance(mod["main"], tvm.tirx.PrimFunc)
    scheduling = targets.of(config).builder.scheduling(monitor)
    with target, _folding_as(config), scheduling:
        for transform in steps.ahead_of_pipeline(config, is_a_kernel=is_a_kernel):
            if monitor.begin(transform.step):
                monitor.misuse = monitor.misuse or domains.violation(transform.step.name, mod)
                apply = (
                    made(transform.source, target, config) if transform.source else tuner or tuner_for(config, monitor)
                )
                reach.note_legalizers(transform.step, mod, monitor)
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
        if config.route == SCRIPT_ROUTE or config.is_tuned:
            _require_a_gpu_for_threads(mod, config)
        if is_a_kernel or monitor.probe.interpreted:
            return mod
        with tvm.transform.PassContext(instruments=[_Stepper(monitor, steps.of_pipeline, audit)]):
            return made(steps.pipeline(config), target, config)(mod)


def _require_a_gpu_for_threads(mod: Any, config: Config) -> None:
    if not targets.of(config).default_schedule and any(map(tuning.has_threads, mod.functions.values())):
        raise NotImplementedError("a kernel is bound to the threads of a GPU, so name one with --target")


def built(kernels: Any, config: Config, *instruments: Any) -> Any:
    options = settings.pass_options(config[settings.LOWERING], config[settings.ASSERTS])
    with tvm.transform.PassContext(config=options, instruments=list(instruments)):
        return tvm.tirx.build(kernels, target=targets.tvm_target(config))


def _library(kernels: Any, config: Config) -> Any:
    """Machine code for the kernels. Weights are not part of them, so many models share one library."""
    place = config.target, config.device, config[settings.LOWERING]
    key = tvm_ffi.structural_hash(kernels), *place, config[settings.LLVM_OPT], config[settings.ASSERTS]
    if key not in _libraries or not tvm_ffi.structural_equal(_libraries[key][0], kernels):
        _libraries[key] = kernels, built(kernels, config)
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
    signature = signature_of(exported)
    kernels = mod if signature else vm_build._filter_tir(vm_build._vmcodegen(bytecode, mod))
    library, sources = None, []
    if kernels:
        builder.require_types(kernels)
    with building:
        if kernels and monitor.probe.dissects:
            step_of = functools.partial(steps.of_lowering, config=config)
            library = built(kernels, config, _Stepper(monitor, step_of), _BackToCodegen(monitor))
        elif kernels:
            library = _library(kernels, config)
    if kernels:
        sources = builder.checked_sources(kernels, library, config)
        builder.finish(library, config)
    if sources:
        monitor.precision = builder.precision(sources)
    is_runnable, functions = builder.is_runnable(config), None
    if kernels and is_runnable:
        with monitor.in_a_driver():
            functions = builder.launched(kernels, library, config, monitor)
    if signature:
        return KernelExecutable(library, exported, config, monitor, is_runnable, sources, functions)
    linked = vm_build.VMExecutable(relax._ffi_api.VMLink(bytecode, target, library, [], {}))
    return Executable(linked, exported, config, monitor, is_runnable, sources, functions)


@tvm.instrument.pass_instrument  # type: ignore[untyped-decorator,unused-ignore]
class _BackToCodegen:
    """What fails between two TIR passes, or after the last, is the code generator."""

    def __init__(self, monitor: Monitor) -> None:
        self.monitor = monitor

    def run_after_pass(self, _: Any, info: Any) -> None:
        self.monitor.begin(steps.GENERATE)


def compile(exported: Exported, config: Config, monitor: Monitor) -> Executable | Interpreted:
    monitor.begin(steps.IMPORT)
    with lines_reached(monitor, ("/relax/frontend/", "/legalize_ops/", "/dlight/gpu/")):
        with reach.noting_converters(monitor):
            mod = imported(exported, config)
        if monitor.probe.watched is not None and not signature_of(exported):
            monitor.features.update(f"{IMPORTED}{name}" for name, _ in prefixes.operators(mod))
        mod = optimize(mod, config, monitor, tuner_for(config, monitor, exported))
    if monitor.probe.interpreted:
        return Interpreted(mod, exported, monitor)
    return link(mod, exported, config, monitor)
