"""Changes to what is around an operator: the other operators, and the configuration."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from mutfuzz.backends.registry import backend_of, target_of
from mutfuzz.dialects.any import dialect_of, window
from mutfuzz.model.config import Config
from mutfuzz.model.graph import Model
from mutfuzz.triage.explain.trigger.change import About, Case, Change

_SYMBOLIC = "symbolic"
# For the options that every backend has: the change to the default, and the condition.
_WORDS = {
    Config.decompose.name: ("with the program decomposed", "the program is not decomposed"),
    Config.fold.name: ("with constants folded by the exporter", "the exporter folds no constants"),
    Config.backward.name: ("without gradients", "gradients are computed"),
}


def company(case: Case) -> Iterator[Change]:
    operators = case.model.operators
    for node in operators if len(operators) > 1 else ():
        name = "the other operator" if node.stand_in else f"`{node.label}`"
        condition = "another operator is next to it" if node.stand_in else f"{name} is in the graph"
        rest = partial(window, names={other.name for other in operators} - {node.name}, values=case.values)
        yield Change(condition, f"without {name}", condition, rest, about=About.PLACE)


def configuration(case: Case) -> Iterator[Change]:
    config = case.config
    yield from _of_symbols(case)
    yield from _of_opsets(case)
    for name in config.passes:
        rest = config.but(passes=tuple(other for other in config.passes if other != name))
        yield Change(name, f"without `{name}`", f"`{name}` runs", config=rest, about=About.PLACE)
    if config.opt:
        condition = f"the pipeline is {backend_of(config).space.LEVELS[config.opt]}"
        yield Change("opt", "with the plainest pipeline", condition, config=config.but(opt=0), about=About.PLACE)
    if config.target != "cpu":
        target = config.target if target_of(config).is_host else target_of(config).title
        on_the_cpu = config.but(target="cpu")
        yield Change("target", "for a generic CPU", f"target is {target}", config=on_the_cpu, about=About.PLACE)
    yield from _of_options(config)


def _of_symbols(case: Case) -> Iterator[Change]:
    if case.config.dynamic:
        condition = "a size other than the batch size is symbolic"
        yield Change(_SYMBOLIC, "with only the batch size symbolic", condition, _batch_alone, about=About.SETTING)
        static = case.config.but(dynamic=False)
        yield Change(_SYMBOLIC, "with static shapes", "a size is symbolic", config=static, about=About.SETTING)


def _batch_alone(model: Model) -> Model:
    return replace(model, symbols={name: {0: "batch"} for name, x in model.inputs.items() if x.dim()})


def _of_opsets(case: Case) -> Iterator[Change]:
    usual, own = Config.opset.default, case.model.opsets.get("", case.config.opset)
    if own != usual:
        converted = partial(dialect_of(case.model).at_opset, opset=usual)
        config = case.config.but(opset=usual)
        yield Change("opset", f"at opset {usual}", f"opset is {own}", converted, config, About.SETTING)


def _of_options(config: Config) -> Iterator[Change]:
    named_elsewhere = (Config.opt, Config.passes, Config.target, Config.dynamic, Config.opset)
    for option in backend_of(config).options:
        plainest = option.default if option.quick is None else option.quick
        if option not in named_elsewhere and not option.is_local and config[option] != plainest:
            value = config[option]
            text, condition = _WORDS.get(option.name) or (
                option.plain or f"with {plainest} for `{option.name}`",
                f"`{option.name}` is {', '.join(value) if isinstance(value, tuple) else value}",
            )
            condition = "the kernel is scheduled" if option.name == "schedule" else condition
            about = About.SETTING if option.name in _WORDS else About.PLACE
            yield Change(option.name, text, condition, config=config.with_value(option, plainest), about=about)
