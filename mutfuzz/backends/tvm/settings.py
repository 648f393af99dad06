"""TVM's own options: pipelines, layouts, schedules, lowering and the runtime."""

import random
from typing import Any

from mutfuzz.backends.tvm import schedules
from mutfuzz.model.options import Option
from mutfuzz.support.errors import MutfuzzError, unknown

# What `--lowering` sets in the `PassContext`. None of them may change a result.
LOWERINGS: dict[str, dict[str, Any]] = {
    "unroll": {"tirx.UnrollLoop": {"auto_max_step": 64}},
    "partition": {"s_tir.LoopPartition": {"partition_const_loop": True}},
    "hoist": {"s_tir.HoistIfThenElse": {"support_block_scope_hoisting": True}},
    "prove": {"tirx.StmtSimplify": {"transitively_prove_inequalities": True}},
    "booleans": {
        "tirx.StmtSimplify": {"convert_boolean_to_and_of_ors": True, "apply_constraints_to_boolean_branches": True}
    },
    "predicate": {"tirx.enable_buffer_level_predication": True},
    "merge-shared": {"tirx.merge_static_smem": True},
    "no-vectorize": {"tirx.disable_vectorize": True},
    "no-storage-rewrite": {"tirx.disable_storage_rewrite": True},
    "no-cse": {"tirx.disable_cse_tir": True},
}

_CHANNELS_LAST = {"1d": ["NWC", "OWI"], "2d": ["NHWC", "OHWI"], "3d": ["NDHWC", "ODHWI"]}
# What `--layout` asks of `ConvertLayout`.
LAYOUTS = {
    "NHWC": {"relax.nn.conv2d": _CHANNELS_LAST["2d"]},
    "channels-last": {f"relax.nn.conv{rank}": layouts for rank, layouts in _CHANNELS_LAST.items()},
    "NCHW4c": {"relax.nn.conv2d": ["NCHW4c", "OIHW4o"]},
}


def _known_lowerings(names: tuple[str, ...]) -> tuple[str, ...]:
    for name in names:
        if name not in LOWERINGS:
            raise MutfuzzError(f"--lowering: {unknown('value', name, LOWERINGS)}")
    return tuple(sorted(set(names)))


FUSED_FROM = 2  # the lowest level with the fused pipeline
LLVM_OPT = Option("llvm_opt", 3, "LLVM's optimization level.", values=range(4), quick=0)
ASSERTS = Option("asserts", True, "Let kernels check their arguments.", quick=False)
STOCK = Option("stock", False, "Run the level's pipeline with none of the level's passes.", need=lambda _: "stock")
LAYOUT = Option(
    "layout",
    "NHWC",
    "The convolutions' layout for ConvertLayout: NHWC, channels-last (1-d to 3-d) or NCHW4c.",
    names=tuple(LAYOUTS),
    need=str,
    plain="with NHWC",
)
SCHEDULE = Option(
    "schedule",
    schedules.DEFAULT,
    "default; primitives[:SEED] for random ones; FILE.py:NAME for a function that takes a Schedule; dlight.RULE; "
    "vectorize[:LANES]; random:SEED for one that tuning could have picked; "
    "or a folder with a MetaSchedule database.",
    parse=schedules.parse,
    need=lambda value: "vectorized" if schedules.Origin.of(value) == schedules.Origin.VECTORS else "tuned",
    plain="with the default schedule",
    is_costly=True,
)
LOWERING = Option[tuple[str, ...]](
    "lowering", (), f"An option of the TIR passes: {', '.join(LOWERINGS)}.", parse=_known_lowerings
)
GUARD = Option(
    "guard",
    False,
    "Poison the tensors of CPU kernels, and watch their margins.",
    need=lambda _: "guarded",
    poisons=True,
)
RELOAD = Option(
    "reload",
    False,
    "Export a CPU library, and run what is loaded from it.",
    need=lambda _: "reloaded",
    plain="without `export_library`",
    is_costly=True,
)


def some_lowerings(rng: random.Random) -> tuple[str, ...]:
    return _known_lowerings(tuple(rng.sample(list(LOWERINGS), rng.choice([1, 2, 3]))))


def pass_options(lowerings: tuple[str, ...], asserts: bool) -> dict[str, Any]:
    """The `config` of the `PassContext` in which kernels are built."""
    options: dict[str, Any] = {} if asserts else {"tirx.disable_assert": True}
    for name in lowerings:
        for key, value in LOWERINGS[name].items():
            options[key] = {**options.get(key, {}), **value} if isinstance(value, dict) else value
    return options
