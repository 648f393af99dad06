"""The changes that a user could make when a configuration fails, the smallest first."""

import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from mutfuzz.backends.registry import backend_of, target_of
from mutfuzz.model.config import SHARED, Config
from mutfuzz.model.options import words

# For the options that every backend has: how to get the default.
_DEFAULTS = {
    Config.dynamic.name: "Use static shapes",
    Config.opset.name: f"Export at opset {Config.opset.default}",
    Config.fold.name: "Export with `do_constant_folding=True`",
}


@dataclass(frozen=True)
class Alternative:
    flags: str  # what to do, for a user of mutfuzz
    config: Config  # that results

    def advice(self, failing: Config) -> str | None:
        """What to do, for a user of the compiler. None if that is nothing which a user would do."""
        changed = {name for name, _ in set(failing.options) ^ set(self.config.options)}
        if self.config.route == failing.route and (shared := changed & _DEFAULTS.keys()):
            return _DEFAULTS[shared.pop()]
        advice = backend_of(failing).about.advice
        return advice.for_change(failing, self.config) if advice else self.flags


def with_less(config: Config, culprit: str | None) -> Iterator[Alternative]:
    """With one pass left out, or one option at its default."""
    for name in sorted(config.passes, key=lambda name: name != culprit):
        rest = tuple(other for other in config.passes if other != name)
        yield Alternative(f"Leave out `--pass {name}`", config.but(passes=rest))
    for option in (option for option in backend_of(config).options if culprit in option.names and option.disables):
        yield Alternative(f"Add `{option.spelling} {culprit}`", config.with_value(option, (*config[option], culprit)))
    for option in backend_of(config).options:
        is_setting = option.need or (isinstance(option.default, tuple) and option not in SHARED)
        if is_setting and config[option] != option.default:
            flags = shlex.join(words(option.spelling, option.default))
            text = f"Use `{flags}`" if flags else f"Leave out `{option.spelling}`"
            yield Alternative(text, config.with_value(option, option.default))
    if config.target != "cpu" and target_of(config).is_host:
        yield Alternative("Use `--target cpu`", config.but(target="cpu"))


def elsewhere(config: Config, routes: Sequence[str]) -> Iterator[Alternative]:
    """At a lower level, on another route, and at a higher level. Another kind of device is no alternative."""
    levels = list(backend_of(config).space.LEVELS)
    yield from (Alternative(f"Use `--opt {opt}`", config.but(opt=opt)) for opt in reversed(levels) if opt < config.opt)
    others = sorted(set(routes) - {config.route}, key=lambda r: (config.but(route=r).frontend != r, routes.index(r)))
    yield from (Alternative(f"Use `--route {route}`", config.but(route=route)) for route in others)
    yield from (Alternative(f"Use `--opt {opt}`", config.but(opt=opt)) for opt in levels if opt > config.opt)
