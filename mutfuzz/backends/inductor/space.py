"""The configurations of `torch.compile`. Each level has one more of its layers."""

from collections.abc import Iterator

from mutfuzz.backends.base import Feed, Variation
from mutfuzz.model.config import MODULE_ROUTE, Config
from mutfuzz.model.options import Option

RECOMPILE = Option(
    "recompile", True, "torch.compile: make a call with other sizes, which it compiles anew with symbols.", quick=False
)
OPTIONS = (RECOMPILE,)
LEVELS = {
    0: "backend='eager'",
    1: "backend='aot_eager_decomp_partition'",
    2: "backend='inductor' (the default)",
    3: "backend='inductor', with freezing",
}
BACKENDS = ("eager", "aot_eager_decomp_partition", "inductor", "inductor")
FREEZING = "freezing"
# Level 1 needs no C++ compiler, and so costs a tenth as much.
LEVEL_SHARES = {0: 0.1, 1: 6.0, 2: 10.0, 3: 1.0}
WAY_SHARES = {(MODULE_ROUTE, True): 1.0}
VARIATIONS = (
    Variation(Config.dynamic, 0.2, lambda _: True),
    Variation(RECOMPILE, 0.1, lambda _: True, as_users_do=True, only_if=lambda config: not config.dynamic),
    Variation(Config.backward, 0.25, lambda _: True, only_if=lambda config: config.opt != 3),
)
_FUSED, _FROZEN = Feed({}, WAY_SHARES, {2: 1.0}), Feed({}, WAY_SHARES, {3: 1.0})
FEEDS = {
    **dict.fromkeys(("moves", "heavy", "peepholes", "constants", "attention"), _FUSED),
    **dict.fromkeys(("convolution_neighbours", "product_neighbours", "parallel_products"), _FROZEN),
}


def dynamic(config: Config) -> bool | None:
    """The argument of that name. With its default, None, sizes become symbols once a second one is seen."""
    return config.dynamic or None


def takes_other_sizes(config: Config) -> bool:
    return config.dynamic or config[RECOMPILE]


def optimizations(config: Config) -> tuple[str, ...]:
    return (FREEZING,) if config.opt == 3 else ()


def needs(config: Config) -> set[str]:
    return set(("decomposed", "inductor", FREEZING)[: config.opt])


def simpler(config: Config) -> Iterator[Config]:
    return (config.but(opt=opt) for opt in LEVELS)


def weight(config: Config) -> tuple[int, ...]:
    return (config.opt,)
