"""TVM's targets, a folder each. `base` says what a folder holds."""

import json
from typing import Any

from mutfuzz.backends.tvm.targets.base import TvmTarget
from mutfuzz.model.config import Config
from mutfuzz.support.errors import MutfuzzError, unknown
from mutfuzz.support.plugins import Plugins

_PLUGINS = Plugins[TvmTarget](__name__, "MUTFUZZ_TARGETS", "target", TvmTarget)


def available() -> dict[str, TvmTarget]:
    return _PLUGINS.by_name()


def _explain(word: str) -> None:
    """Raises for a word that is no target here, but that users have a reason to try."""
    if word.lower() == "vulkan":
        raise MutfuzzError(
            "--target: TVM's build on PyPI cannot generate code for Vulkan, so mutfuzz has no such target. "
            "`--target webgpu` tests the same schedules, and runs them through Vulkan"
        )
    if meant := [target for target in available().values() if word.lower() in target.near_words]:
        options = " or ".join(f"`--target {target.name}` ({target.title})" for target in meant)
        raise MutfuzzError(f"--target: there is no target {word!r}; use {options}")


def named(text: str) -> TvmTarget:
    """The target that a value of `--target` asks for, by a name or as JSON."""
    targets = available().values()
    by_word = {word: target for target in targets for word in target.specs}
    if text in by_word:
        return by_word[text]
    if not text.lstrip().startswith("{"):
        _explain(text)
        own = f"for one of your own, set {_PLUGINS.variable} to its package"
        raise MutfuzzError(f"--target: {unknown('target', text, by_word)}, or a TVM target as JSON; {own}")
    try:
        spec = json.loads(text)
    except ValueError as error:
        raise MutfuzzError(f"--target: {text!r} is not JSON: {error}") from None
    for target in sorted(targets, key=lambda target: target.is_host):  # the host gets what the others leave
        if target.takes(spec):
            return target
    _explain(str(spec.get("kind")))
    kinds = {spec["kind"] for target in targets for spec in target.specs.values()}
    raise MutfuzzError(f"--target: {unknown('kind', spec.get('kind'), kinds)}")


def of(config: Config) -> TvmTarget:
    return named(config.target)


def tvm_target(config: Config) -> Any:
    """The `tvm.target.Target` that a configuration compiles for. Only the sandbox may ask, since it imports TVM."""
    return of(config).builder.tvm_target(config)
