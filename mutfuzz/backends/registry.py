"""Finding a backend by its name."""

import functools
import importlib
import importlib.util
import json
import os
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, cast

from mutfuzz.backends import base, scheduling
from mutfuzz.backends.base import About, Compiler, Errors, Examiner, Locator, Scripts, Space
from mutfuzz.backends.target import HOST, Target
from mutfuzz.model.config import SHARED, Config
from mutfuzz.model.options import Option
from mutfuzz.support.errors import MutfuzzError, brief, unknown

BUILT_IN = ("tvm", "onnxruntime", "inductor")
VARIABLE = "MUTFUZZ_BACKEND"


@dataclass(frozen=True)
class Backend:
    name: str
    package: str

    def _part(self, name: str) -> Any:
        return importlib.import_module(f"{self.package}.{name}")

    def _has_part(self, name: str) -> bool:
        return importlib.util.find_spec(f"{self.package}.{name}") is not None

    def _able(self, part: str, ability: type, lack: str) -> Any:
        """The module `part`, for a caller that cannot do without one of the optional protocols."""
        module = self._part(part)
        if not isinstance(module, ability):
            raise MutfuzzError(f"{self.name} {lack}: its `{part}` does not have the functions of {ability.__name__}")
        return module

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
        return cast(Compiler, self._part("compiler"))

    @cached_property
    def examiner(self) -> Examiner:
        return cast(Examiner, self._part("blame"))

    @cached_property
    def locator(self) -> Locator | None:
        return cast(Locator, self._part("sources")) if self._has_part("sources") else None

    @cached_property
    def scripts(self) -> Scripts:
        return cast(Scripts, self._part("script"))

    @cached_property
    def module_scripts(self) -> base.ModuleScripts:
        return cast(base.ModuleScripts, self._able("script", base.ModuleScripts, "has no scripts that show writes"))

    @cached_property
    def schedules(self) -> scheduling.Schedules:
        return cast(scheduling.Schedules, self._able("space", scheduling.Schedules, "has no schedules"))

    @cached_property
    def tuning(self) -> scheduling.Tuning:
        return cast(scheduling.Tuning, self._able("compiler", scheduling.Tuning, "has no schedules"))

    @cached_property
    def schedule_examiner(self) -> scheduling.ScheduleExaminer:
        return cast(scheduling.ScheduleExaminer, self._able("blame", scheduling.ScheduleExaminer, "has no schedules"))

    @property
    def has_own_language(self) -> bool:
        return bool(self.about.own_routes) and self._has_part("restating")

    @cached_property
    def restating(self) -> scheduling.Restating:
        return cast(scheduling.Restating, self._part("restating"))

    @cached_property
    def devices(self) -> base.Devices:
        return cast(base.Devices, self._able("compiler", base.Devices, "has no devices"))

    @cached_property
    def bundling(self) -> base.Bundling:
        return cast(base.Bundling, self._able("compiler", base.Bundling, "writes no library that a bundle could carry"))

    @cached_property
    def matching(self) -> base.Matching:
        return cast(base.Matching, self._able("compiler", base.Matching, "takes no pass of your own"))

    @cached_property
    def changes(self) -> base.Comparable:
        if not self._has_part("changes"):
            raise MutfuzzError(f"--base and --pass FILE.py:NAME are not available for {self.name}")
        return cast(base.Comparable, self._able("changes", base.Comparable, "cannot compare two builds"))

    @cached_property
    def onnx_graphs(self) -> base.Native:
        return cast(base.ReadsOnnx, self._able("space", base.ReadsOnnx, "is not fuzzed with ONNX graphs")).ONNX_GRAPHS

    def misuse(self, config: Config) -> str | None:
        """How the configuration's passes break a precondition, if they do."""
        return self.space.misuse(config) if isinstance(self.space, base.Preconditions) else None

    def may_interpret(self, config: Config) -> bool:
        return isinstance(self.space, base.Interpreting) and self.space.is_about_the_graph(config)

    def precision(self, config: Config) -> float:
        """The epsilon to which the configuration lowers precision on purpose, else 0."""
        return self.space.precision(config) if isinstance(self.space, base.Approximating) else 0.0

    @cached_property
    def _targets(self) -> base.Targets | None:
        return cast(base.Targets, self._part("targets")) if self._has_part("targets") else None

    @property
    def targets(self) -> Mapping[str, Target]:
        return self._targets.available() if self._targets else {HOST.name: HOST}

    @property
    def device_targets(self) -> list[Target]:
        """The targets other than the host."""
        return [target for target in self.targets.values() if not target.is_host]

    def target(self, text: str) -> Target:
        """The target that a value of `--target` asks for. Raises MutfuzzError for an unknown one."""
        if self._targets:
            return self._targets.named(text)
        if text != HOST.name:
            raise MutfuzzError(f"--target: {self.name} is tested on the CPU alone, not on {text!r}")
        return HOST

    def parse_target(self, text: str) -> str:
        """Check a value of `--target`, and spell equal ones alike."""
        self.target(text)
        return json.dumps(json.loads(text), sort_keys=True) if text.lstrip().startswith("{") else text

    @property
    def routes(self) -> tuple[str, ...]:
        return (*dict.fromkeys(route for route, _ in self.space.WAY_SHARES), *self.about.own_routes)

    @property
    def options(self) -> tuple[Option[Any], ...]:
        return (*SHARED, *self.space.OPTIONS)


@functools.cache
def _available(outsider: str) -> dict[str, Backend]:
    """The backends by name, with the one that `outsider` names. The last is the default."""
    backends = {name: Backend(name, f"mutfuzz.backends.{name}") for name in reversed(BUILT_IN)}
    if outsider in backends:
        backends[outsider] = backends.pop(outsider)
    elif outsider:
        _require_backend(outsider)
        backends[outsider] = Backend(outsider, outsider)
    return backends


def _require_backend(package: str) -> None:
    try:
        module = importlib.import_module(package)
    except ImportError as error:
        raise MutfuzzError(f"{VARIABLE}={package}: {brief(error)}") from None
    if not (hasattr(module, "__path__") and hasattr(module, "ABOUT")):
        raise MutfuzzError(f"{VARIABLE}={package}: a backend must be a package whose `__init__` sets ABOUT")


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


def target_of(config: Config) -> Target:
    return backend_of(config).target(config.target)


def all_options() -> dict[str, Option[Any]]:
    """Those that users can set."""
    options = (option for backend in available().values() for option in backend.options)
    return {option.name: option for option in options if not option.is_derived}
