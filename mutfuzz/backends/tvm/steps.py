"""The steps of a compilation. Each is written once, as the Python that is both run and printed into a repro."""

from dataclasses import dataclass

from mutfuzz.backends.monitor import Step
from mutfuzz.backends.tvm import space, targets
from mutfuzz.backends.tvm.settings import LAYOUT, LAYOUTS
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
TUNE = Step(space.TUNING, Component.SCHEDULE, optional=True)
DESIGN_SPACE = "MetaSchedule's rules"  # the stage within that in which they are applied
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


@dataclass(frozen=True)
class Transform:
    step: Step
    source: str  # an expression for the pass, in terms of `relax`, `target` and `own_pass`; empty for `TUNE`


def named_pass(name: str, config: Config) -> Transform:
    if own_pass.is_own(name):
        return Transform(Step(name, Component.PASS, optional=True), f"own_pass{own_pass.split(name)!r}")
    if not name.isidentifier():
        raise MutfuzzError(f"--pass: {name!r} is not the name of a pass")
    arguments = LAYOUTS[config[LAYOUT]] if name == "ConvertLayout" else ""
    return Transform(Step(name, Component.PASS, optional=True), f"relax.transform.{name}({arguments})")


def ahead_of_pipeline(config: Config) -> list[Transform]:
    transforms = [named_pass(name, config) for name in space.passes(config)]
    default_schedule = targets.of(config).default_schedule
    if config.is_tuned or (default_schedule and not space.is_fused(config)):
        transforms += [Transform(Step(name, Component.OPERATOR), f"relax.backend.{name}()") for name in _DISPATCHES]
        transforms.append(Transform(LEGALIZE, "relax.transform.LegalizeOps()"))
        if config.is_tuned:  # it comes between the two halves of the fused pipeline
            for name in _FUSION if space.is_fused(config) else ():
                step = Step(name, Component.PASS, name in _OPTIONAL_GRAPH_PASSES)
                transforms.append(Transform(step, f"relax.transform.{name}()"))
            transforms.append(Transform(TUNE, ""))
        if default_schedule:  # unscheduled kernels cannot launch
            transforms.append(Transform(SCHEDULE, default_schedule))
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
