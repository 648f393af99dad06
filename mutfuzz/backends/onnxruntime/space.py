"""ONNX Runtime's configurations: its levels, and optimizers that are added to a level or taken from it."""

from collections.abc import Iterator

from mutfuzz.backends.base import Feed, Native, Variation
from mutfuzz.backends.onnxruntime.optimizers import BASIC, BY_NAME, EXTENDED, LAYOUT
from mutfuzz.model.config import Config
from mutfuzz.model.options import Option

DISABLE = Option[tuple[str, ...]](
    "disable",
    (),
    "ONNX Runtime: an optimizer to leave out, by its name.",
    names=tuple(BY_NAME),
    need=lambda _: "disabled optimizers",
    disables=True,
)
LAYOUTS = Option(
    "layouts", True, "ONNX Runtime: without them, level 2 is its extended level.", need=lambda _: "no layouts"
)
OPTIONS = (DISABLE, LAYOUTS)

LEVELS = {0: "no optimizers", 1: "basic optimizers", 2: "all optimizers (the default)"}
LEVEL_NAMES = ("ORT_DISABLE_ALL", "ORT_ENABLE_BASIC", "ORT_ENABLE_EXTENDED", "ORT_ENABLE_ALL")
LEVEL_SHARES = {0: 0.3, 1: 1.0, 2: 8.0}
WAY_SHARES = {("onnx", True): 6.0, ("onnx-dynamo", True): 1.0}
# One call gives an optimizer little to match, and is there for its kernel.
ONNX_GRAPHS = Native(0.6, {"call": 0.2, "pattern": 0.6, "window": 0.2})
VARIATIONS = (
    Variation(Config.passes, 0.05, lambda rng: (rng.choice(list(BY_NAME)),), ("opt",), only_if=lambda c: c.opt < 2),
    Variation(DISABLE, 0.1, lambda rng: (rng.choice(list(BY_NAME)),), ("opt", "passes"), only_if=lambda c: c.opt == 2),
    Variation(LAYOUTS, 0.15, lambda _: False, unless=("opt",), only_if=lambda config: config.opt == 2),
    Variation(Config.dynamic, 0.1, lambda _: True, unless=("opt", "passes", "route")),
    Variation(Config.opset, 0.4, lambda rng: rng.choice((11, 13, 14, 17, 20))),
    Variation(Config.fold, 0.3, lambda _: False),
)
FEEDS = dict.fromkeys(
    "norm_parts activation_parts convolution_neighbours product_neighbours quantized transposed peepholes "
    "product_of_transpose moves twins constants convolution".split(),
    Feed({}, {("onnx", True): 1.0}, {2: 1.0}),
) | {"attention": Feed({"LayerNormFusionL2 AttentionFusion": 1.0}, {("onnx", True): 1.0}, {2: 1.0})}


def _own_level(config: Config) -> int:
    """In ONNX Runtime's numbers."""
    return {0: 0, 1: BASIC}.get(config.opt, LAYOUT if config[LAYOUTS] else EXTENDED)


def level(config: Config) -> int:
    """The least that has all the optimizers that are asked for."""
    return max([_own_level(config), *(BY_NAME[name].level for name in config.passes if name in BY_NAME)])


def optimizations(config: Config) -> tuple[str, ...]:
    wanted = (name for name, o in BY_NAME.items() if o.level <= _own_level(config) or name in config.passes)
    return tuple(name for name in wanted if name not in config[DISABLE])


def left_out(config: Config, running: tuple[str, ...]) -> list[str]:
    """What has to be disabled so that only these run."""
    return [name for name, optimizer in BY_NAME.items() if optimizer.level <= level(config) and name not in running]


def needs(config: Config) -> set[str]:
    return {*config.passes, *("basic", "extended")[: config.opt]}


def simpler(config: Config) -> Iterator[Config]:
    """Toward a stock level, which is what a maintainer wants to run. Blame then finds the optimizer."""
    yield from (config.but(opt=opt, passes=()) for opt in LEVELS)
    yield from (config.but(passes=config.passes[:i] + config.passes[i + 1 :]) for i in range(len(config.passes)))


def weight(config: Config) -> tuple[int, ...]:
    return len(config.passes), config.opt


def precision(config: Config) -> float:
    """Its logistic function and its like are right in absolute terms, as under fast math, and no further."""
    return 2.0**-23
