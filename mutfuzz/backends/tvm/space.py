"""TVM's configurations: levels, passes, processors and its own options."""

import json
import random
import re
from collections.abc import Iterator, Mapping

from mutfuzz.backends.base import Native, Variation
from mutfuzz.backends.tvm import schedules, targets
from mutfuzz.backends.tvm.feeds import FEEDS as FEEDS
from mutfuzz.backends.tvm.schedules import Origin
from mutfuzz.backends.tvm.settings import (
    ASSERTS,
    FUSED_FROM,
    GUARD,
    LAYOUT,
    LLVM_OPT,
    LOWERING,
    RELOAD,
    SCHEDULE,
    STOCK,
    some_lowerings,
)
from mutfuzz.backends.tvm.targets.cpu.target import NATIVE
from mutfuzz.model.config import Config
from mutfuzz.model.verdict import LATER, RUNTIME, Hint, Outcome, Symptom, Verdict

OPTIONS = (SCHEDULE, STOCK, LAYOUT, LOWERING, GUARD, RELOAD, LLVM_OPT, ASSERTS)
TUNING = "MetaSchedule"  # the step that draws, applies and tries out schedules

LEVELS = {
    0: "`get_pipeline('default')`, which fuses nothing",
    1: "`get_pipeline('default')`, after clean-up passes",
    2: "`get_default_pipeline(target)`, which fuses",
    3: "`get_default_pipeline(target)`, after graph rewrites",
    4: "`get_default_pipeline(target)`, after graph rewrites and fast math",
}
# The passes that each level adds ahead of the pipeline, in the order in which they run.
_LEVEL_PASSES = (
    (1, "CanonicalizeBindings"),
    (1, "EliminateCommonSubexpr"),
    (3, "FoldBatchnormToConv2D"),
    (3, "CombineParallelMatmul"),
    (3, "ConvertLayout"),
    (4, "FastMathTransform"),
    (1, "FoldConstant"),
    (1, "DeadCodeElimination"),
    (3, "DataflowUseInplaceCalls"),
)
# Passes that are documented to come after another.
_NEEDS_BEFORE = {
    "AnnotateTIROpPattern": "LegalizeOps",
    "FuseOps": "AnnotateTIROpPattern",
    "FuseTIR": "FuseOps",
    "RewriteDataflowReshape": "LegalizeOps",
}
# Passes that change how the model is called or what it computes, or lower it for the virtual machine.
_NO_PIPELINE_AFTER = frozenset(
    "AttachGlobalSymbol BundleModelParams CallTIRRewrite ComputePrimValue DecomposeOpsForTraining KillAfterLastUse "
    "LazyGetInput LazySetOutput LazyTransformParams LiftTransformParams LowerAllocTensor LowerRuntimeBuiltin "
    "RemovePurityChecking RewriteCUDAGraph StaticPlanBlockMemory VMBuiltinLower VMShapeLower".split()
)
# Passes that lower precision on purpose: to float16, and by 8 ULPs of float32.
_EPSILONS = {"ToMixedPrecision": 2.0**-10, "FastMathTransform": 8 * 2.0**-23}

_LOWERING_SHARE = 0.12
LEVEL_SHARES = {0: 6.0, 1: 0.5, 2: 2.0, 3: 1.0, 4: 1.0}
# Each way in has converters of its own.
WAY_SHARES = {
    ("export", True): 2.5,
    ("export", False): 2.5,
    ("onnx", True): 3.5,
    ("fx", True): 3.5,
    ("onnx-dynamo", True): 1.0,
    ("torchscript", True): 0.25,
    ("torchscript", False): 0.05,
}
ONNX_GRAPHS = Native(0.08, {"call": 0.66, "pattern": 0.14, "window": 0.2})  # their findings are many but shallow
# Passes with no precondition that a freshly imported module could break, so any order of them is fair.
_FREE_PASSES = {"ConvertLayout": 3} | dict.fromkeys(
    "AdjustMatmulOrder CanonicalizeBindings CombineParallelMatmul DataflowUseInplaceCalls DeadCodeElimination "
    "DecomposeOpsForInference EliminateCommonSubexpr ExpandMatmulOfSum FastMathTransform FoldBatchnormToConv2D "
    "FoldConstant FuseTransposeMatmul RemoveRedundantReshape ReorderPermuteDimsAfterConcat ReorderTakeAfterMatmul "
    "ToMixedPrecision TopologicalSort".split(),
    1,
)
_PROCESSORS = [json.dumps({"kind": "llvm", "mcpu": name}) for name in ("nehalem", "haswell", "skylake-avx512")]


def _some_passes(rng: random.Random) -> tuple[str, ...]:
    drawn = rng.choices(list(_FREE_PASSES), list(_FREE_PASSES.values()), k=rng.choice([1, 2, 3, 5]))
    return tuple(dict.fromkeys(drawn))


def _some_processor(rng: random.Random) -> str:
    return rng.choice(_PROCESSORS)


def _converts_layout(config: Config) -> bool:
    return "ConvertLayout" in passes(config)


def _is_for_vectors(config: Config) -> bool:
    return targets.of(config).is_for_vectors


def _nothing_else(config: Config) -> Config:
    """The stock pipeline, for the processor at hand."""
    target = targets.of(config)
    at_hand = NATIVE if target.is_host else target.name
    config = config.but(opt=FUSED_FROM if is_fused(config) else 0, passes=(), target=at_hand)
    return config.with_value(SCHEDULE, SCHEDULE.default).with_value(LOWERING, ()).with_value(GUARD, False)


# Who names a pipeline gets exactly that one.
VARIATIONS = (
    Variation(Config.passes, 0.15, _some_passes, unless=("opt",)),
    Variation(LAYOUT, 0.4, lambda rng: rng.choice(["channels-last", "NCHW4c"]), only_if=_converts_layout),
    Variation(Config.dynamic, 0.05, lambda _: True, unless=("opt", "passes", "route")),
    Variation(Config.target, 0.02, _some_processor, unless=("opt", "passes"), as_users_do=True),
    Variation(Config.opset, 0.15, lambda rng: rng.choice((11, 13, 14, 17, 20))),
    Variation(Config.fold, 0.1, lambda _: False),
    Variation(LLVM_OPT, 0.02, lambda _: LLVM_OPT.default, as_users_do=True),
    Variation(SCHEDULE, 0.45, schedules.draw_vectors, unless=("opt", "passes"), only_if=_is_for_vectors),
    Variation(SCHEDULE, 0.07, schedules.draw, unless=("opt", "passes", "dynamic")),
    Variation(LOWERING, _LOWERING_SHARE, some_lowerings, unless=("opt", "passes")),
    Variation(GUARD, 0.5, lambda _: True),
    Variation(RELOAD, 0.01, lambda _: True, unless=("opt", "passes")),
    Variation(STOCK, 0.04, lambda _: True, ("opt", "passes", "target"), as_users_do=True, along=_nothing_else),
)


def is_fused(config: Config) -> bool:
    return config.opt >= FUSED_FROM


def is_about_the_graph(config: Config) -> bool:
    is_quick = config[LLVM_OPT] == LLVM_OPT.quick and config[ASSERTS] == ASSERTS.quick
    goes_deeper = is_fused(config) or config.is_tuned or config[LOWERING] or config[RELOAD] or config[STOCK]
    return is_quick and config.target == "cpu" and not (goes_deeper or config.dynamic)


def is_guarded(config: Config) -> bool:
    return config[GUARD] and targets.of(config).device_name == "cpu"


def is_reloaded(config: Config) -> bool:
    return config[RELOAD] and targets.of(config).is_host


def passes(config: Config) -> tuple[str, ...]:
    """Every pass ahead of the pipeline: the extra ones, then the level's."""
    of_level = () if config[STOCK] else (name for level, name in _LEVEL_PASSES if level <= config.opt)
    return (*config.passes, *of_level)


def optimizations(config: Config) -> tuple[str, ...]:
    return (*passes(config), "FuseOps") if is_fused(config) else passes(config)


def needs(config: Config) -> set[str]:
    words = {*passes(config), *(f"lowering {name}" for name in config[LOWERING])}
    if is_fused(config):
        words.add("fused")
    if config.target != "cpu":
        target = targets.of(config)
        words.add(config.target if target.is_host else target.name)
    return words


def simpler(config: Config) -> Iterator[Config]:
    names = passes(config)
    for opt in (0, FUSED_FROM) if is_fused(config) else (0,):
        yield config.but(opt=opt, passes=())
        yield from (config.but(opt=opt, passes=(name,)) for name in dict.fromkeys(names))
        yield config.but(opt=opt, passes=names)
    yield from (config.but(passes=config.passes[:i] + config.passes[i + 1 :]) for i in range(len(config.passes)))
    for name in config[LOWERING]:
        yield config.with_value(LOWERING, tuple(other for other in config[LOWERING] if other != name))
    if config.target == NATIVE or config.target in _PROCESSORS:  # the oldest processor that shows it
        yield from (config.but(target=target) for target in _PROCESSORS)
    if not targets.of(config).is_host:
        yield config.but(target=targets.of(config).name)
    if not (targets.of(config).is_host or targets.of(config).default_schedule):  # it fuses products with sums too
        yield config.but(target=_PROCESSORS[1])
    if Origin.of(config[SCHEDULE]) == Origin.VECTORS:
        yield config.with_value(SCHEDULE, schedules.VECTORIZE)


def weight(config: Config) -> tuple[int, ...]:
    processor = _PROCESSORS.index(config.target) if config.target in _PROCESSORS else len(_PROCESSORS)
    is_unlisted = config.target not in (targets.of(config).name, NATIVE, *_PROCESSORS)
    names_its_lanes = config[SCHEDULE].startswith(f"{schedules.VECTORIZE}:")
    of_the_graph = is_fused(config), len(passes(config)), config.opt
    return *of_the_graph, len(config[LOWERING]), processor + is_unlisted, trace_length(config) + names_its_lanes


def trace_length(config: Config) -> int:
    return schedules.length(config[SCHEDULE])


def cut_trace(config: Config, positions: range) -> Config:
    return config.with_value(SCHEDULE, schedules.without(config[SCHEDULE], positions))


def primitives(config: Config) -> frozenset[str]:
    return schedules.primitives(config[SCHEDULE])


def steps_before(config: Config, culprit: str) -> list[str]:
    return schedules.steps_before(config[SCHEDULE], culprit)


def anonymous(config: Config, names: Mapping[str, str]) -> Config:
    return config.with_value(SCHEDULE, schedules.anonymous(config[SCHEDULE], names))


def with_random_primitives(config: Config, rng: random.Random) -> Config:
    """The kernel's tensors are guarded, since a wrong loop often writes beside them."""
    if not config[SCHEDULE].startswith(f"{schedules.PRIMITIVES}:"):  # else the user has named a seed
        config = config.with_value(SCHEDULE, f"{schedules.PRIMITIVES}:{rng.randrange(1, 10**6)}")
    if not config[LOWERING] and rng.random() < _LOWERING_SHARE:
        config = config.with_value(LOWERING, some_lowerings(rng))
    return config.with_value(GUARD, True)


def has_random_primitives(config: Config) -> bool:
    return Origin.of(config[SCHEDULE]) == Origin.PRIMITIVES


def is_discarded(config: Config, outcome: Outcome) -> bool:
    """Tuning builds and runs each candidate in a process of its own, and never looks at the result.

    Of random primitives, an error at any later step is only a late refusal, and too much unrolling is no defect.
    """
    origin = Origin.of(config[SCHEDULE])
    if origin not in (Origin.TUNING, Origin.PRIMITIVES) or outcome.verdict == Verdict.WRONG_RESULT:
        return False
    if Hint.WATCHED in outcome.hints:  # of what the emulator sees, a GPU is sure to notice only this
        return bool(re.search("(?i)misaligned|launch", outcome.message))
    if origin == Origin.PRIMITIVES:
        return outcome.symptom != Symptom.DIED
    return outcome.stage in (TUNING, RUNTIME, LATER)


def misuse(config: Config) -> str | None:
    for i, name in enumerate(config.passes):
        if name in _NO_PIPELINE_AFTER:
            return f"{name} cannot run ahead of a pipeline"
        if name in _NEEDS_BEFORE and _NEEDS_BEFORE[name] not in config.passes[:i]:
            return f"{name} needs {_NEEDS_BEFORE[name]} before it"
    return None


def precision(config: Config) -> float:
    return max((_EPSILONS.get(name, 0.0) for name in passes(config)), default=0.0)
