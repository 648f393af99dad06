"""What users ask for, and what else follows from the declarations of the options."""

import itertools
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from mutfuzz.backends import registry
from mutfuzz.backends.registry import backend_of
from mutfuzz.backends.target import Target
from mutfuzz.model import own_pass
from mutfuzz.model.config import ALL_ROUTES, DEFAULT_BACKEND, NATIVE_ROUTE, SHARED, Config
from mutfuzz.model.options import Option
from mutfuzz.model.verdict import Outcome, Verdict
from mutfuzz.support.errors import MutfuzzError, unknown

_USUAL_LEVEL = 2  # what users of any backend get


def keys() -> list[str]:
    """The names that `Choice.of` takes."""
    return ["backend", "route", *registry.all_options()]


@dataclass(frozen=True)
class Choice:
    """The values that the user named, by option. What is missing is left to the command."""

    values: Mapping[str, tuple[Any, ...]] = field(default_factory=dict)

    @classmethod
    def of(cls, **given: Any) -> "Choice":
        """Each option takes a value or a list of them. None and an empty list choose nothing."""
        options, values = registry.all_options(), {}
        for name, value in given.items():
            if name not in keys():
                raise MutfuzzError(unknown("option", name, keys()))
            items = tuple(value) if isinstance(value, Sequence) and not isinstance(value, str) else (value,)
            items = tuple(os.fspath(item) if isinstance(item, os.PathLike) else item for item in items)
            if value is not None and items:
                values[name] = _alternatives(options[name], items) if name in options else items
        for route in values.get("route", ()):
            if route not in (*ALL_ROUTES, NATIVE_ROUTE):
                raise MutfuzzError(f"--route: {unknown('route', route, (*ALL_ROUTES, NATIVE_ROUTE))}")
        files: dict[str, Path] = {}
        if "passes" in values:
            values["passes"] = (own_pass.located(values["passes"][0], files, "--pass"),)
        if "schedule" in values:
            values["schedule"] = own_pass.located(values["schedule"], files, "--schedule")
        values["pass_files"] = (tuple(map(str, files.values())),) if files else ()
        choice = cls(values)
        for name in choice.backends:
            if name not in registry.available():
                raise MutfuzzError(f"--backend: {unknown('backend', name, registry.available())}")
            if "target" in values:
                values["target"] = tuple(map(registry.named(name).parse_target, values["target"]))
        return cls({name: items for name, items in values.items() if items})

    def __getitem__(self, name: str) -> tuple[Any, ...]:
        return self.values.get(name, ())

    @property
    def backends(self) -> tuple[str, ...]:
        return self["backend"] or (registry.default().name,)

    @property
    def routes(self) -> tuple[str, ...]:
        """As configurations name them."""
        return tuple(dict.fromkeys("onnx" if route == NATIVE_ROUTE else route for route in self["route"]))

    @property
    def targets(self) -> list[Target]:
        """One for each value of `--target`. Every backend in use has them."""
        return [registry.named(self.backends[0]).target(text) for text in self["target"]]

    @property
    def device(self) -> str:
        return str(self["device"][0]) if self["device"] else Config.device.default

    @property
    def own_passes(self) -> tuple[str, ...]:
        return tuple(name for passes in self["passes"] for name in passes if own_pass.is_own(name))

    @property
    def local(self) -> dict[str, Any]:
        """The options that are about this machine, which a stored configuration lacks."""
        return {option.name: self[option.name][0] for option in SHARED if option.is_local and self[option.name]}

    def routes_of(self, backend: str) -> tuple[str, ...]:
        """Of the named routes, those that it takes. If they are all for other backends, it has its usual ones."""
        own = tuple(route for route in self.routes if route in registry.named(backend).routes)
        is_for_others = any(set(self.routes) & set(registry.named(name).routes) for name in self.backends)
        return own if is_for_others else self.routes

    def _require_owners(self, backends: Sequence[str]) -> None:
        """An option that no backend in use has would be ignored."""
        owned = {option.name for name in backends for option in registry.named(name).options}
        for name, option in registry.all_options().items():
            if self[name] and name not in owned:
                raise MutfuzzError(f"{option.spelling}: it is no option of {' or '.join(backends)}")

    def configs(self, routes: Sequence[str], opts: Sequence[int]) -> list[Config]:
        """Every combination, with `routes` and `opts` where the user named none."""
        self._require_owners(self.backends)
        starts = (
            Config(route, opt, backend=name)
            for name in self.backends
            for route in (_taken(name, routes) if routes else ())
            for opt in opts
        )
        return list(dict.fromkeys(config for start in starts for config in self._variants(start)))

    def instead_of(self, stored: Config) -> list[Config]:
        """The configuration that a model failed in, changed as the user asks."""
        keeps_backend = not self["backend"] and stored.backend != DEFAULT_BACKEND
        configs: list[Config] = []
        backends = (stored.backend,) if keeps_backend else self.backends
        self._require_owners(backends)
        for name in backends:
            other = Config(_taken(name, [stored.route])[0], max(stored.opt, _USUAL_LEVEL), backend=name)
            start = stored if name == stored.backend else other
            configs += self._variants(checked(start))
        return list(dict.fromkeys(configs))

    def _variants(self, start: Config) -> Iterator[Config]:
        options = [option for option in reversed(backend_of(start).options) if self[option.name]]
        routes = self.routes_of(start.backend) or [start.route]
        for route, *values in itertools.product(routes, *(self[o.name] for o in options)):
            config = start.but(route=route)
            for option, value in zip(options, values, strict=True):
                config = config.with_value(option, start[option] if option.adds and not value else value)
            yield within_reach(config)


def _taken(backend: str, routes: Sequence[str]) -> Sequence[str]:
    own = registry.named(backend).routes
    return [route for route in routes if route in own] or own[:1]


def within_reach(config: Config) -> Config:
    """A level beyond a backend's highest means that one, and a backend without gradients runs forward only."""
    backend = backend_of(config)
    backward = config.backward and backend.about.promises.gradients
    return config.but(opt=min(config.opt, max(backend.space.LEVELS)), backward=backward)


def _alternatives(option: Option[Any], items: tuple[Any, ...]) -> tuple[Any, ...]:
    if isinstance(option.default, tuple):
        return (option.checked(items),)
    if option.is_local and len(items) > 1:
        raise MutfuzzError(f"{option.spelling}: give one value")
    if option.adds:
        return (False, True) if any(map(option.checked, items)) else ()
    return tuple(map(option.checked, items))


def checked(config: Config) -> Config:
    """A stored configuration, once its backend has found nothing wrong with it."""
    backend = backend_of(config)
    options = {option.name: option for option in backend.options}
    for name, value in config.options:
        if name not in options:
            raise MutfuzzError(f"{unknown('option', name, options)}; was this stored by a newer mutfuzz?")
        options[name].checked(value)
    backend.parse_target(config.target)
    return config


def _speed_options(config: Config) -> list[Option[Any]]:
    return [option for option in backend_of(config).options if option.quick is not None]


def quick(config: Config) -> Config:
    """The same, but compiled in the least time."""
    for option in _speed_options(config):
        config = config.with_value(option, option.quick)
    return config


def unoptimized(config: Config) -> Config:
    """The same export, compiled for the CPU in the plainest and quickest way."""
    of_the_export = (Config.dynamic, Config.opset, Config.fold, Config.decompose)
    kept = {option.name for option in SHARED if option in of_the_export or option.is_local}
    options = {name: value for name, value in config.options if name in kept}
    return quick(Config(config.route, backend=config.backend, **options))


def is_unoptimized(config: Config) -> bool:
    """Whether it differs from `unoptimized` at most in what only watches the kernels, or only slows them."""
    is_plain = not (config.is_tuned or backend_of(config).space.optimizations(config))
    return is_plain and config.target == "cpu"


def as_users_do(config: Config) -> Config:
    for option in _speed_options(config):
        if config[option] == option.quick:
            config = config.with_value(option, option.default)
    return config


def poisoned(config: Config) -> Config:
    """The same, but with no stale bytes in new tensors, if the backend can do that."""
    for option in backend_of(config).options:
        if option.poisons:
            config = config.with_value(option, True)
    return config


def needs(config: Config) -> frozenset[str]:
    """What sets a configuration apart from the plainest and quickest one of its importer."""
    backend = backend_of(config)
    words = backend.space.needs(config) | ({config.route} - {config.frontend})
    for option in backend.options:
        if option.quick is not None and config[option] != option.quick:
            words.add(option.name)
        elif option.need and config[option] != option.default:
            words.add(option.need(config[option]))
    return frozenset(words)


def simpler(config: Config) -> Iterator[Config]:
    """With one option plainer."""
    backend = backend_of(config)
    for option in backend.options:
        if option.quick is not None:
            yield config.with_value(option, option.quick)
        elif option.need:
            yield config.with_value(option, option.default)
    yield from backend.space.simpler(config)


def weight(config: Config) -> tuple[object, ...]:
    """Less for everything that `simpler` gives."""
    backend = backend_of(config)
    slow = sum(config[option] != option.quick for option in _speed_options(config))
    unusual = sum(bool(option.need) and config[option] != option.default for option in backend.options)
    return (
        not backend.target(config.target).is_host,
        backend.target(config.target).rank,
        config.target != "cpu",
        unusual,
        backend.space.weight(config),
        slow,
    )


def flags(config: Config, stored: Config | None = None) -> str:
    """The flags that repeat a test, also of a model that has `stored` another configuration."""
    return config.flags(stored, backend_of(config).options)


def unless_discarded(outcome: Outcome, config: Config) -> Outcome:
    """A schedule that tuning itself would drop never reaches a user."""
    is_of_a_schedule = config.is_tuned and outcome.verdict.is_finding
    if not (is_of_a_schedule and backend_of(config).schedules.is_discarded(config, outcome)):
        return outcome
    message = f"a search for schedules would discard one that fails so: {outcome.message}"
    return Outcome(Verdict.INCONCLUSIVE, outcome.stage, message=message, advice="Try another --schedule")
