"""What this machine can do, and what to install for the rest."""

import importlib.util
import shutil
from typing import Any

from mutfuzz.backends import registry
from mutfuzz.backends.versions import environment, version
from mutfuzz.config import ROUTES, Config
from mutfuzz.errors import MutfuzzError
from mutfuzz.runner.machine import default_jobs
from mutfuzz.runner.sandbox import Sandbox
from mutfuzz.verdict import Outcome, Verdict

_SECONDS = 300


def _item(ok: bool, detail: str = "") -> dict[str, Any]:
    return {"ok": ok, "detail": detail}


def _works(sandbox: Sandbox, config: Config, good: tuple[Verdict, ...] = (Verdict.PASS,)) -> dict[str, Any]:
    try:
        sandbox.call("validate", [config], seconds=_SECONDS)
        outcome: Outcome = sandbox.judge("self_test", config, seconds=_SECONDS)
    except MutfuzzError as error:
        return _item(False, str(error).removesuffix(". Run `mutfuzz doctor`"))
    return _item(True) if outcome.verdict in good else _item(False, f"{outcome.verdict}: {outcome.message}")


def examine() -> dict[str, Any]:
    """Each route and target is tried on a one-layer model."""
    backend = registry.default()
    plain = Config(backend=backend.name)
    fused = plain.but(route="onnx", opt=2)
    with Sandbox(routes=()) as sandbox:
        routes = {route: _works(sandbox, plain.but(route=route)) for route in ROUTES}
        cpu = _works(sandbox, fused)
        compiles = _works(sandbox, fused.but(target="cuda"), (Verdict.PASS, Verdict.NOT_RUN))
        gpus = sandbox.call("devices") if cpu["ok"] else []
        runs = _works(sandbox, fused.but(target="cuda")) if gpus else None
    no_gpu = "no GPU or driver; `mutfuzz bundle` runs tests on a machine that has one"
    has_linker = any(map(shutil.which, ("g++", "clang++", "c++")))
    has_dask = importlib.util.find_spec("distributed") is not None
    problems = backend.about.problems()
    return {
        "ok": not any(problems.values()) and cpu["ok"] and all(route["ok"] for route in routes.values()),
        "versions": {**environment(), **{name: version(name) for name in ("torchvision", "timm", "numba")}},
        "routes": routes,
        "targets": {"cpu": cpu, "cuda-compile": compiles, "cuda-run": runs or _item(False, no_gpu)},
        "features": {
            **{name: _item(not problem, problem or "") for name, problem in problems.items()},
            "bundle": _item(has_linker, "" if has_linker else "install g++ or clang++, which links its libraries"),
            "cluster": _item(has_dask, "" if has_dask else "install the `cluster` extra"),
        },
        "gpus": gpus,
        "jobs": default_jobs(),
    }
