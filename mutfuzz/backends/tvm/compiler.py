"""Apache TVM: import into Relax, optimize, generate code, run."""

import contextlib
import functools
import hashlib
from collections import OrderedDict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import tvm
import tvm_ffi
from torch import Tensor, fx
from tvm import relax
from tvm.relax import vm_build
from tvm.relax.frontend.onnx import from_onnx
from tvm.relax.frontend.torch import from_exported_program, from_fx

from mutfuzz.backends.base import Monitor
from mutfuzz.backends.lines import lines_reached
from mutfuzz.backends.tvm.cuda import toolchain
from mutfuzz.backends.tvm.prefixes import prefixes
from mutfuzz.config import PASS_ARGUMENTS, Config
from mutfuzz.dialects.onnx.graph import graph_inputs
from mutfuzz.errors import MutfuzzError, brief, unknown
from mutfuzz.model.literals import dtype_name, to_array, to_tensor
from mutfuzz.routes.exporters import Exported
from mutfuzz.verdict import CODEGEN, IMPORTER, RUNTIME

_KEPT_LIBRARIES = 64
_libraries: OrderedDict[tuple[object, ...], tuple[Any, Any]] = OrderedDict()

devices = toolchain.devices


def _make_pass(name: str) -> Any:
    return getattr(relax.transform, name)(*PASS_ARGUMENTS.get(name, ()))


def validate(config: Config) -> None:
    known = [n for n, v in vars(relax.transform).items() if n[0].isupper() and callable(v)]
    for name in config.passes:
        if name not in known:
            raise MutfuzzError(f"--pass: {unknown('pass', name, known)}")
        try:
            if not isinstance(_make_pass(name), tvm.transform.Pass):
                raise TypeError("it is not a pass")
        except Exception as error:
            raise MutfuzzError(f"--pass: {name} cannot be used without arguments ({brief(error)})") from None
    try:
        target = _target(config, quick=False)
    except Exception as error:
        raise MutfuzzError(f"--target: TVM refuses {config.target}: {brief(error)}") from None
    if config.cuda:
        toolchain.require_compiler(str(target.attrs["arch"]))
    elif "mcpu" in config.target_spec() and not _features(target):
        raise MutfuzzError(f"--target: LLVM does not know the mcpu in {config.target}")


def _target(config: Config, quick: bool) -> Any:
    spec = config.target_spec()
    host = {"kind": "llvm", "opt-level": 0} if quick else {"kind": "llvm"}
    if config.cuda:
        return tvm.target.Target({"arch": toolchain.architecture(), **spec}, host=host)
    return tvm.target.Target(host if config.target == "cpu" else spec)


def architecture(config: Config) -> str | None:
    return str(_target(config, quick=False).attrs["arch"]) if config.cuda else None


def _features(target: Any) -> set[str]:
    known = tvm.target.codegen.llvm_get_cpu_archlist(target)
    mcpu = target.attrs.get("mcpu")
    return set(tvm.target.codegen.llvm_get_cpu_features(target)) if not mcpu or mcpu in known else set()


@functools.cache
def _host_runs(target_json: str) -> bool:
    """Code for another processor would die of an illegal instruction, which is no defect."""
    target = tvm.target.Target(target_json)
    codegen = tvm.target.codegen
    machine = str(target.attrs.get("mtriple", "")).split("-")[0]
    if machine and machine != codegen.llvm_get_system_triple().split("-")[0]:
        return False
    host = _features(tvm.target.Target({"kind": "llvm", "mcpu": codegen.llvm_get_system_cpu()}))
    vector = ("avx", "amx", "sse", "ssse", "fma", "f16c", "bmi", "xop", "sve", "sme", "neon", "dotprod")
    return all(feature in host for feature in _features(target) if feature.startswith(vector))


def _import(exported: Exported, config: Config) -> Any:
    graph, inputs = exported.graph, exported.select(exported.inputs)
    if isinstance(graph, onnx.ModelProto):
        shapes = {value.name: list(x.shape) for value, x in zip(graph_inputs(graph), inputs, strict=True)}
        return from_onnx(graph, shape_dict=None if config.dynamic else shapes)
    if isinstance(graph, fx.GraphModule):
        symbol = functools.cache(lambda name: tvm.tirx.Var(name, "int64"))
        info = []
        for x, free in zip(inputs, exported.axes or [{}] * len(inputs), strict=True):
            sizes = [symbol(free[a]) if a in free else n for a, n in enumerate(x.shape)]
            info.append((sizes, dtype_name(x)))
        return from_fx(graph, info)
    return from_exported_program(graph, run_ep_decomposition=False)  # the exporter has done that


@tvm.instrument.pass_instrument  # type: ignore[untyped-decorator,unused-ignore]
class _Stages:
    """Announces the pipeline's passes, but not those that they run themselves."""

    def __init__(self, monitor: Monitor) -> None:
        self.monitor, self.depth = monitor, 0

    def run_before_pass(self, _: Any, info: Any) -> None:
        if str(info.name)[0].isupper():
            if not self.depth:
                self.monitor.enter(str(info.name))
            self.depth += 1

    def run_after_pass(self, _: Any, info: Any) -> None:
        self.depth -= str(info.name)[0].isupper()


def _optimize(mod: Any, config: Config, target: Any, monitor: Monitor) -> Any:
    for operator, prefix in prefixes(mod) if monitor.stepwise else ():
        monitor.progress(operator)
        functools.reduce(lambda part, name: _make_pass(name)(part), config.all_passes(), prefix)
    if monitor.stepwise:
        monitor.progress(None)  # no part fails
    for name in config.all_passes():
        monitor.enter(name)
        before, mod = mod, _make_pass(name)(mod)
        if monitor.coverage and not tvm_ffi.structural_equal(before, mod):
            monitor.features.add(f"pass:{name}")
    pipeline = [relax.get_default_pipeline(target) if config.fused else relax.get_pipeline("default")]
    if config.cuda and not config.fused:
        pipeline = [*toolchain.unfused_scheduling(), *pipeline]
    with tvm.transform.PassContext(instruments=[_Stages(monitor)]):
        for step in pipeline:
            mod = step(mod)
    return mod


def _library(kernels: Any, target: Any, quick: bool) -> Any:
    """Machine code for the kernels. Weights are not part of them, so many models share one library."""
    key = (tvm_ffi.structural_hash(kernels), str(target), quick)
    if key not in _libraries or not tvm_ffi.structural_equal(_libraries[key][0], kernels):
        with tvm.transform.PassContext(config={"tirx.disable_assert": quick}):
            _libraries[key] = kernels, tvm.tirx.build(kernels, target=target)
        if len(_libraries) > _KEPT_LIBRARIES:
            _libraries.popitem(last=False)
    _libraries.move_to_end(key)
    return _libraries[key][1]


@contextlib.contextmanager
def _quick_folding(quick: bool) -> Iterator[None]:
    """`FoldConstant` compiles a kernel for each constant, at full optimization and with no cache."""

    def build(kernel: Any, _: Any) -> Any:
        return _library(kernel, _target(Config(), quick=True), quick=True)

    original = tvm_ffi.get_global_func("tirx.build")
    tvm_ffi.register_global_func("tirx.build", build if quick else original, override=True)
    try:
        yield
    finally:
        tvm_ffi.register_global_func("tirx.build", original, override=True)


def compile(exported: Exported, config: Config, monitor: Monitor) -> "Executable":
    """`tvm.compile`, in steps: each is announced, and code generation is skipped for known kernels."""
    target = _target(config, monitor.quick)
    monitor.enter(IMPORTER)
    with lines_reached(monitor, ("/relax/frontend/", "/legalize_ops/")):
        mod = _import(exported, config)
        with target, _quick_folding(monitor.quick):
            mod = _optimize(mod, config, target, monitor)
    monitor.enter(CODEGEN)
    builder = relax.ExecBuilder()
    kernels = vm_build._filter_tir(vm_build._vmcodegen(builder, mod))
    binaries = {}
    if config.cuda:
        toolchain.use_architecture(str(target.attrs["arch"]))
    library = _library(kernels, target, monitor.quick) if kernels else None
    if config.cuda and kernels:
        toolchain.check_launches(kernels)
        binaries = {source: toolchain.compile_source(source) for source in toolchain.sources(library)}
    linked = vm_build.VMExecutable(relax._ffi_api.VMLink(builder, target, library, [], {}))
    runnable = toolchain.can_run(target) if config.cuda else config.target == "cpu" or _host_runs(str(target))
    return Executable(linked, exported, config, monitor, runnable, binaries)


def _flatten(value: Any) -> Iterator[Tensor]:
    if isinstance(value, tvm.runtime.Tensor):
        yield to_tensor(value.numpy())
    elif isinstance(value, tvm_ffi.Shape | bool | int | float):
        yield to_tensor(np.array(value))
    elif value is not None:
        for item in value:
            yield from _flatten(item)


@dataclass
class Executable:
    linked: Any
    exported: Exported
    config: Config
    monitor: Monitor
    runnable: bool
    binaries: dict[str, bytes]  # device code by its source

    @functools.cached_property
    def _device(self) -> Any:
        return tvm.cuda() if self.config.cuda else tvm.cpu()

    @functools.cached_property
    def _machine(self) -> Any:
        self.monitor.enter(CODEGEN)  # LLVM's JIT runs here
        return relax.VirtualMachine(self.linked, self._device)

    def run(self, inputs: Sequence[Tensor], observe: Callable[[Tensor], None] | None = None) -> list[Tensor]:
        machine = self._machine
        if observe:
            machine = relax.VirtualMachine(self.linked, self._device)

            def watch(_: Any, name: str, before: bool, result: Any, *args: Any) -> None:
                if not before and not name.startswith("vm.builtin") and isinstance(args[-1], tvm.runtime.Tensor):
                    observe(to_tensor(args[-1].numpy()))  # a kernel's last argument is its destination

            machine.set_instrument(watch)
        self.monitor.enter(RUNTIME)
        arrays = [tvm.runtime.tensor(to_array(x), self._device) for x in self.exported.select(inputs)]
        return list(_flatten(machine["main"](*arrays)))

    def save(self, folder: Path) -> None:
        self.linked.export_library(str(folder / "model.so"))
        for source, binary in self.binaries.items():
            (folder / f"{hashlib.sha256(source.encode()).hexdigest()}.cubin").write_bytes(binary)
