"""A configuration: one way to get a model through one compiler."""

import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from mutfuzz.model import own_pass
from mutfuzz.model.options import Option, words
from mutfuzz.support.errors import MutfuzzError, unknown

T = TypeVar("T")

DEFAULT_BACKEND = "tvm"  # also that of every record that names none
# Routes that end in the same importer share its defects. The order is that of preference in a repro.
FRONTENDS = {"export": "export", "onnx": "onnx", "fx": "fx", "torchscript": "export", "onnx-dynamo": "onnx"}
ROUTES = tuple(FRONTENDS)  # those through an exporter
MODULE_ROUTE = "module"  # the compiler gets the module itself
FRONTENDS[MODULE_ROUTE] = MODULE_ROUTE
TORCH_ROUTES = tuple(FRONTENDS)
SCRIPT_ROUTE = "tvmscript"  # the compiler gets a model in its own language
FRONTENDS[SCRIPT_ROUTE] = SCRIPT_ROUTE
ALL_ROUTES = tuple(FRONTENDS)
# Users name it like a route, but it says what is mutated: ONNX graphs, which then take the `onnx` route as they are.
NATIVE_ROUTE = "onnx-native"
_USUAL_OPSET = 18


@dataclass(frozen=True, init=False)
class Config:
    """The options below are those of every backend, which gives `opt`, `passes` and `target` their meaning.

    A backend's own options are read with `config[OPTION]`, and set with `config.with_value`.
    """

    backend: str
    route: str
    options: tuple[tuple[str, Any], ...]  # those that are not at their default, by name

    opt = Option(
        "opt", 0, "The level; for TVM: 0 unfused, 1 clean-up, 2 fused, 3 rewrites, 4 fast math.", values=range(5)
    )
    passes = Option[tuple[str, ...]]("passes", (), "One more graph pass: its name, or FILE.py:NAME.", flag="--pass")
    pass_files = Option[tuple[str, ...]]("pass_files", (), "", is_local=True, is_derived=True)  # see `own_pass`
    target = Option(
        "target", "cpu", "cpu, cuda, opencl, webgpu, aarch64, riscv64, metal, or one of the compiler's targets as JSON."
    )
    device = Option(
        "device",
        "auto",
        "Where another target than cpu runs: auto (a real device, else emulated, else nowhere), gpu, emulated or none.",
        names=("auto", "gpu", "emulated", "none"),
        is_local=True,
    )
    dynamic = Option(
        "dynamic",
        False,
        "Also import with symbolic batch and spatial sizes.",
        adds=True,
        need=lambda _: "dynamic",
        plain="with static shapes",
    )
    backward = Option(
        "backward",
        False,
        "Compare gradients too, where the backend has them.",
        need=lambda _: "backward",
        plain="without a backward pass",
    )
    opset = Option(
        "opset",
        _USUAL_OPSET,
        "The ONNX opset to export.",
        values=range(7, 100),
        routes=("onnx", "onnx-dynamo"),
        need=lambda opset: "old opset" if opset < _USUAL_OPSET else "new opset",
    )
    fold = Option("fold", True, "Fold constants in the ONNX exporter.", routes=("onnx",), need=lambda _: "unfolded")
    decompose = Option(
        "decompose",
        True,
        "Decompose an exported program before it is imported.",
        routes=("export", "torchscript"),
        need=lambda _: "undecomposed",
        plain="when decomposed",
    )

    def __init__(self, route: str = "export", opt: int = 0, *, backend: str = DEFAULT_BACKEND, **options: Any) -> None:
        options["opt"] = opt
        for option in SHARED:
            if options.get(option.name) == option.default or route not in (option.routes or (route,)):
                options.pop(option.name, None)
        vars(self).update(backend=backend, route=route, options=tuple(sorted(options.items())))

    def __getitem__(self, option: Option[T]) -> T:
        return next((value for name, value in self.options if name == option.name), option.default)

    def but(self, **changes: Any) -> "Config":
        return Config(**{"backend": self.backend, "route": self.route, **dict(self.options), **changes})

    def with_value(self, option: Option[T], value: T) -> "Config":
        others = {name: old for name, old in self.options if name != option.name}
        changed: dict[str, Any] = others if value == option.default else {**others, option.name: value}
        return Config(self.route, backend=self.backend, **changed)

    def for_lowered_graph(self) -> "Config":
        """For the graph that this configuration exports: what only steered the exporter is in that graph now."""
        return self.but(route=self.frontend, opset=Config.opset.default, fold=Config.fold.default)

    @property
    def portable(self) -> "Config":
        """Without what is only about this machine."""
        return self.but(**{option.name: option.default for option in SHARED if option.is_local})

    @property
    def own_passes(self) -> tuple[str, ...]:
        return tuple(filter(own_pass.is_own, self.passes))

    @property
    def without_own_passes(self) -> "Config":
        return self.but(passes=tuple(name for name in self.passes if not own_pass.is_own(name)))

    @property
    def frontend(self) -> str:
        return FRONTENDS[self.route]

    @property
    def schedule_origin(self) -> str:
        """What `--schedule` was given, without the traces that reduction has put after it."""
        return str(dict(self.options).get("schedule", "default")).partition("@{")[0]

    @property
    def is_tuned(self) -> bool:
        return self.schedule_origin != "default"

    @property
    def is_stock(self) -> bool:
        """Whether users get it without asking for more than a route, a target and the compiler's own pipeline."""
        is_usual_level = self.opt in (0, 2) or (self.opt == 1 and self.backend != DEFAULT_BACKEND)  # a part of level 2
        return is_usual_level and {name for name, _ in self.options} <= {
            "opt",
            "target",
            "device",
            "pass_files",
            "opset",
            "dynamic",
            "backward",
            "stock",
            "guard",
            "reload",
        }

    def flags(self, stored: "Config | None" = None, declared: tuple[Option[Any], ...] = ()) -> str:
        """The flags that ask for this configuration, also of a model that has `stored` another."""
        base = stored or Config()
        line = ["--backend", self.backend] if self.backend != base.backend else []
        line += ["--route", self.route, "--opt", str(self.opt)]
        known = {option.name: option for option in (*SHARED, *declared)}
        for name in dict(self.options) | dict(base.options):
            option = known.get(name) or Option(name, dict(self.options).get(name), "")
            if option is Config.passes:
                line += words(option.spelling, tuple(own_pass.as_typed(each, self.pass_files) for each in self.passes))
            elif name == "schedule" and self.is_tuned:
                line += words(option.spelling, own_pass.as_typed(self[option], self.pass_files))
            elif name != "opt" and self[option] is not None and not option.is_derived:
                line += words(option.spelling, self[option])
        return shlex.join(line)

    def record(self) -> dict[str, Any]:
        """As it is stored: flat, and with every shared option."""
        shared = {option.name: self[option] for option in SHARED if not option.is_local}
        return {"backend": self.backend, "route": self.route, **shared, **dict(self.portable.options)}

    @classmethod
    def read(cls, record: "Mapping[str, Any] | Config") -> "Config":
        """Raises ValueError for a damaged record. A backend's own options are checked when they are used."""
        if isinstance(record, Config):
            return record
        try:
            values: dict[str, Any] = {
                key: tuple(value) if isinstance(value, list) else value for key, value in record.items()
            }
            values |= {option.name: option.checked(values[option.name]) for option in SHARED if option.name in values}
            config = cls(**values).but(pass_files=())
            hash(config)
            if config.route not in ALL_ROUTES:
                raise ValueError(unknown("route", config.route, ALL_ROUTES))
            if not re.fullmatch(r"[\w.]+", config.backend):
                raise ValueError(f"{config.backend!r} is not the name of a backend")
        except (MutfuzzError, TypeError, AttributeError) as error:
            raise ValueError(f"damaged configuration: {error}") from None
        return config


SHARED: tuple[Option[Any], ...] = tuple(value for value in vars(Config).values() if isinstance(value, Option))
