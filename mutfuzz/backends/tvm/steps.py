"""The steps of a compilation. Each is written once, as the Python that is both run and printed into a repro."""

from dataclasses import dataclass
from types import MappingProxyType

from mutfuzz.backends.monitor import Step
from mutfuzz.backends.tvm import space, targets
from mutfuzz.backends.tvm.schedules import Origin
from mutfuzz.backends.tvm.settings import LAYOUT, LAYOUTS
from mutfuzz.backends.tvm.settings import SCHEDULE as SCHEDULE_OPTION
from mutfuzz.model import own_pass
from mutfuzz.model.config import Config
from mutfuzz.model.verdict import CODEGEN, IMPORTER, RUNTIME, Component
from mutfuzz.support.errors import MutfuzzError

IMPORT = Step(IMPORTER, Component.IMPORTER)
LEGALIZE = Step("LegalizeOps", Component.OPERATOR)
SCHEDULE = Step("ApplyDefaultSchedule", Component.SCHEDULE)
GENERATE = Step(CODEGEN, Component.CODEGEN)
PROCESSOR = Step("LLVM's code for this processor", Component.CODEGEN, optional=True)
LLVM_OPTIMIZER = Step("LLVM's optimizer", Component.CODEGEN, optional=True)
FAST_MATH = Step("--use_fast_math", Component.CODEGEN, optional=True)
FALLBACK = Step("dlight.Fallback", Component.SCHEDULE)  # the rule for kernels that no other takes
DESIGN_SPACE = "MetaSchedule's rules"  # the stage within tuning in which they are applied
# What a rule for GPUs is given where the target is a CPU. Scheduling needs no device.
ANY_GPU = MappingProxyType({"kind": "cuda", "arch": "sm_70", "max_threads_per_block": 1024})
RELOAD = Step("export_library", Component.RUNTIME, optional=True)
RUN = Step(RUNTIME, Component.RUNTIME)

_DISPATCHES = ("DispatchSampling", "DispatchSortScan")  # they give some operators their kernels
_FUSION = ("AnnotateTIROpPattern", "FoldConstant", "FuseOps", "FuseTIR")
# Of the passes that the stock pipelines run, those that a module compiles without.
_OPTIONAL_GRAPH_PASSES = ("FoldConstant", "FuseOps", "RewriteDataflowReshape", "StaticPlanBlockMemory")
_OPTIONAL_TIR_PASSES = frozenset(
    "NarrowDataType LoopPartition StorageRewrite HoistIfThenElse UnrollLoop RenormalizeSplitPattern "
    "CommonSubexprElim".split()
)
_OPTIONAL_ON_THE_CPU = frozenset("CompactBufferAllocation StmtSimplify RemoveNoOp RewriteUnsafeSelect".split())


# These are written once, as the Python that a repro shows.
_ON_ONE_THREAD = f"""\
def on_one_thread(rule):
    def serial(loop):
        return loop if loop.thread_binding is None else tvm.tirx.For(loop.loop_var, loop.min, loop.extent, 0, loop.body)

    def apply(mod):
        with tvm.target.Target({dict(ANY_GPU)}):
            mod = rule(mod)
        for name, kernel in list(mod.functions_items()):
            if isinstance(kernel, tvm.tirx.PrimFunc):
                mod[name] = kernel.with_body(tvm_ffi.structural_map(kernel.body, (tvm.tirx.For, serial)))
        return mod

    return apply"""
_VECTORIZED = """\
def vectorized(lanes):  # the innermost loop of each block without a reduction
    def scheduled(kernel):
        has_threads = 'gpu' in target.keys
        features = set() if has_threads else set(tvm.target.codegen.llvm_get_cpu_features(target))
        if lanes == 'scalable' and features & {'sve', 'v'}:  # vscale has 32 bits
            kernel = tvm.tirx.transform.ForceNarrowIndexToInt32()(tvm.IRModule({'main': kernel}))['main']
            most = None
        else:
            most = min(4 if lanes == 'scalable' else lanes, 4 if target.kind.name in ('webgpu', 'metal') else 16)
        sch = tvm.s_tir.Schedule(kernel)
        for block in sch.get_child_blocks(sch.get_sblock('root')):
            if has_threads or all(axis.iter_type == axis.DataPar for axis in sch.get(block).iter_vars):
                *outer, last = sch.get_loops(block)
                extent = getattr(sch.get(last).extent, 'value', 0)
                fitting = (n for n in (most, 4, 3, 2) if n <= most and extent % n == 0)
                rest, vector = sch.split(last, [None, next(fitting, most) if most else 4 * tvm.tirx.vscale()])
                sch.vectorize(vector)
            if has_threads:
                groups, threads = sch.split(sch.fuse(*outer, rest), [None, 32])
                sch.bind(groups, 'blockIdx.x')
                sch.bind(threads, 'threadIdx.x')
        return sch.mod['main'].with_attr('tirx.is_scheduled', True)

    def apply(mod):
        for name, kernel in list(mod.functions_items()):
            with contextlib.suppress(Exception):  # TVM refuses, or it is no kernel
                mod[name] = kernel if 'Idx.' in kernel.script() else scheduled(kernel)
        return mod

    return apply"""


def helpers_of(source: str) -> list[str]:
    """The definitions of the functions that this Python calls."""
    return [text for name, text in (("on_one_thread(", _ON_ONE_THREAD), ("vectorized(", _VECTORIZED)) if name in source]


@dataclass(frozen=True)
class Transform:
    step: Step
    source: str  # an expression for the pass, in terms of `tvm`, `relax`, `dlight`, `target` and `own_pass`; or empty


def named_pass(name: str, config: Config) -> Transform:
    if own_pass.is_own(name):
        return Transform(Step(name, Component.PASS, optional=True), f"own_pass{own_pass.split(name)!r}")
    if not name.isidentifier():
        raise MutfuzzError(f"--pass: {name!r} is not the name of a pass")
    arguments = LAYOUTS[config[LAYOUT]] if name == "ConvertLayout" else ""
    return Transform(Step(name, Component.PASS, optional=True), f"relax.transform.{name}({arguments})")


def tuning(config: Config) -> Step:
    """The step that applies `--schedule`."""
    origin = Origin.of(config[SCHEDULE_OPTION])
    if origin.is_a_pass:
        return Step(config[SCHEDULE_OPTION].partition(":")[0], Component.SCHEDULE, optional=True)
    is_metaschedules = origin in (Origin.TUNING, Origin.DATABASE)
    return Step(space.TUNING if is_metaschedules else "the schedule", Component.SCHEDULE, optional=True)


def _scheduling(config: Config) -> list[Transform]:
    """A transform with no source is the `Tuner`."""
    default_schedule, transforms = targets.of(config).default_schedule, []
    if Origin.of(config[SCHEDULE_OPTION]) == Origin.RULE:
        rule = f"dlight.ApplyDefaultSchedule(dlight.gpu.{config[SCHEDULE_OPTION].removeprefix('dlight.')}())"
        transforms.append(Transform(tuning(config), rule if default_schedule else f"on_one_thread({rule})"))
    elif Origin.of(config[SCHEDULE_OPTION]) == Origin.VECTORS:
        lanes = config[SCHEDULE_OPTION].partition(":")[2] or "4"
        transforms.append(Transform(tuning(config), f"vectorized({lanes if lanes.isdigit() else repr(lanes)})"))
    elif config.is_tuned:
        transforms.append(Transform(tuning(config), ""))
    return [*transforms, Transform(SCHEDULE, default_schedule)] if default_schedule else transforms


def ahead_of_pipeline(config: Config, *, is_a_kernel: bool = False) -> list[Transform]:
    """A model that is a single kernel has no pipeline of graph passes, and takes only those that are named."""
    transforms = [named_pass(name, config) for name in (config.passes if is_a_kernel else space.passes(config))]
    if is_a_kernel:
        return transforms + _scheduling(config)
    if config.is_tuned or (targets.of(config).default_schedule and not space.is_fused(config)):
        transforms += [Transform(Step(name, Component.OPERATOR), f"relax.backend.{name}()") for name in _DISPATCHES]
        transforms.append(Transform(LEGALIZE, "relax.transform.LegalizeOps()"))
        for name in _FUSION if config.is_tuned and space.is_fused(config) else ():  # the fused pipeline's first half
            step = Step(name, Component.PASS, name in _OPTIONAL_GRAPH_PASSES)
            transforms.append(Transform(step, f"relax.transform.{name}()"))
        transforms += _scheduling(config)  # unscheduled kernels cannot launch on a GPU
    return transforms


def pipeline(config: Config) -> str:
    fuses = space.is_fused(config) and not config.is_tuned
    return "relax.get_default_pipeline(target)" if fuses else "relax.get_pipeline('default')"


def of_pipeline(name: str) -> Step | None:
    """The step for a pass that a stock Relax pipeline announces; none for a mere sequence of passes."""
    if not name[0].isupper():
        return None
    if name in (LEGALIZE.name, *_DISPATCHES):
        return Step(name, Component.OPERATOR)
    return SCHEDULE if name == SCHEDULE.name else Step(name, Component.PASS, name in _OPTIONAL_GRAPH_PASSES)


def of_rule(name: str) -> Step:
    """The same for a schedule rule, by the name of its class."""
    return FALLBACK if name == "Fallback" else Step(f"dlight.{name}", Component.SCHEDULE, optional=True)


def of_lowering(name: str, config: Config) -> Step | None:
    """The same for a TIR pipeline, whose passes are named like `tirx.UnrollLoop`."""
    package, _, short = name.partition(".")
    has_threads = targets.of(config).default_schedule is not None
    is_optional = short in _OPTIONAL_TIR_PASSES or (short in _OPTIONAL_ON_THE_CPU and not has_threads)
    return Step(name, Component.LOWERING, is_optional) if package in ("tirx", "s_tir") else None
