"""Finding a backend by its name."""

import functools
import importlib
import importlib.util
import os
from dataclasses import dataclass
from functools import cached_property
from typing import Any, cast

from mutfuzz.backends.base import About, Compiler, Errors, Examiner, Locator, Scripts, Space
from mutfuzz.model.config import DEFAULT_BACKEND, SHARED, Config
from mutfuzz.model.options import Option
from mutfuzz.support.errors import MutfuzzError, brief, unknown

BUILT_IN = ("tvm", "onnxruntime", "inductor")
VARIABLE = "MUTFUZZ_BACKEND"


@dataclass(frozen=True)
class Backend:
    name: str
    package: str
    wrapper: str = ""  # a module that stands in for `compiler` alone

    def _part(self, name: str) -> Any:
        return importlib.import_module(f"{self.package}.{name}")

    @cached_property
    def about(self) -> About:
        return cast(About, importlib.import_module(self.package).ABOUT)

    @cached_property
    def space(self) -> Space:
        return cast(Space, self._part("space"))

    @cached_property
    def errors(self) -> Errors:
        return cast(Errors, self._part("errors"))

    @cached_property
    def compiler(self) -> Compiler:
        return cast(Compiler, importlib.import_module(self.wrapper) if self.wrapper else self._part("compiler"))

    @cached_property
    def examiner(self) -> Examiner:
        return cast(Examiner, self._part("blame"))

    @cached_property
    def locator(self) -> Locator | None:
        return cast(Locator, self._part("sources")) if importlib.util.find_spec(f"{self.package}.sources") else None

    @cached_property
    def scripts(self) -> Scripts:
        return cast(Scripts, self._part("script"))

    @property
    def routes(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(route for route, _ in self.space.WAY_SHARES))

    @property
    def options(self) -> tuple[Option[Any], ...]:
        return (*SHARED, *self.space.OPTIONS)


@functools.cache
def _available(outsider: str) -> dict[str, Backend]:
    """`outsider` is a whole backend, or a module that wraps the default one's compiler. The last is the default."""
    backends = {name: Backend(name, f"mutfuzz.backends.{name}") for name in reversed(BUILT_IN)}
    if outsider in backends:
        backends[outsider] = backends.pop(outsider)
    elif outsider and _is_whole(outsider):
        backends[outsider] = Backend(outsider, outsider)
    elif outsider:
        backends[DEFAULT_BACKEND] = Backend(DEFAULT_BACKEND, backends[DEFAULT_BACKEND].package, outsider)
    return backends


def _is_whole(module: str) -> bool:
    try:
        spec = importlib.util.find_spec(module)
        if spec is None:
            raise ImportError(f"No module named {module!r}")
        return bool(spec.submodule_search_locations) and hasattr(importlib.import_module(module), "ABOUT")
    except ImportError as error:
        raise MutfuzzError(f"{VARIABLE}={module}: {brief(error)}") from None


def available() -> dict[str, Backend]:
    return _available(os.environ.get(VARIABLE, ""))


def default() -> Backend:
    return list(available().values())[-1]


def named(name: str) -> Backend:
    """A stored record may name any module, so only the environment can have one imported."""
    backends = available()
    if name not in backends:
        raise MutfuzzError(f"{unknown('backend', name, backends)}; for one of your own, set {VARIABLE} to its package")
    return backends[name]


def backend_of(config: Config) -> Backend:
    return named(config.backend)


def all_options() -> dict[str, Option[Any]]:
    return {option.name: option for backend in available().values() for option in backend.options}
