"""The configurations that a user could switch to when one fails, the smallest change first."""

import shlex
from collections.abc import Iterator, Sequence

from mutfuzz.backends.registry import backend_of, target_of
from mutfuzz.model.config import Config
from mutfuzz.model.options import words

Alternative = tuple[str, Config]  # what to do, and the configuration that results


def with_less(config: Config, culprit: str | None) -> Iterator[Alternative]:
    """With one pass left out, or one option at its default."""
    for name in sorted(config.passes, key=lambda name: name != culprit):
        yield f"Leave out `--pass {name}`", config.but(passes=tuple(other for other in config.passes if other != name))
    for option in (option for option in backend_of(config).options if culprit in option.names and option.disables):
        yield f"Add `{option.spelling} {culprit}`", config.with_value(option, (*config[option], culprit))
    for option in backend_of(config).options:
        is_setting = option.need or (isinstance(option.default, tuple) and option is not Config.passes)
        if is_setting and config[option] != option.default:
            flags = shlex.join(words(option.spelling, option.default))
            text = f"Use `{flags}`" if flags else f"Leave out `{option.spelling}`"
            yield text, config.with_value(option, option.default)
    if config.target != "cpu" and target_of(config).is_host:
        yield "Use `--target cpu`", config.but(target="cpu")


def elsewhere(config: Config, routes: Sequence[str]) -> Iterator[Alternative]:
    """At a lower level, on another route, at a higher level, and last on the CPU."""
    levels = list(backend_of(config).space.LEVELS)
    yield from ((f"Use `--opt {opt}`", config.but(opt=opt)) for opt in reversed(levels) if opt < config.opt)
    others = sorted(set(routes) - {config.route}, key=lambda r: (config.but(route=r).frontend != r, routes.index(r)))
    yield from ((f"Use `--route {route}`", config.but(route=route)) for route in others)
    yield from ((f"Use `--opt {opt}`", config.but(opt=opt)) for opt in levels if opt > config.opt)
    if not target_of(config).is_host:
        yield "Use `--target cpu`", config.but(target="cpu")
