"""What this machine can do, and what to install for the rest."""

import importlib.util
import re
import shutil
from typing import Any

from mutfuzz.backends import registry
from mutfuzz.backends.versions import environment, version
from mutfuzz.model.config import ROUTES, Config
from mutfuzz.model.verdict import Outcome, Verdict
from mutfuzz.runner.machine import default_jobs
from mutfuzz.runner.remote import jobs
from mutfuzz.runner.sandbox import Sandbox
from mutfuzz.support.errors import MutfuzzError

_SECONDS = 300


def _item(ok: bool, detail: str = "") -> dict[str, Any]:
    return {"ok": ok, "detail": detail}


def _works(sandbox: Sandbox, config: Config, good: tuple[Verdict, ...] = (Verdict.PASS,)) -> dict[str, Any]:
    try:
        sandbox.call(jobs.validate, [config], seconds=_SECONDS)
        outcome: Outcome = sandbox.judge(jobs.self_test, config, seconds=_SECONDS)
    except MutfuzzError as error:
        return _item(False, re.sub(r"^--device \w+: |\. Run `mutfuzz doctor`$", "", str(error)))
    return _item(True) if outcome.verdict in good else _item(False, f"{outcome.verdict}: {outcome.message}")


def examine() -> dict[str, Any]:
    """Each route and target is tried on a one-layer model."""
    backend = registry.default()
    plain = Config(backend=backend.name)
    fused = plain.but(route="onnx", opt=2)
    with Sandbox(routes=()) as sandbox:
        routes = {route: _works(sandbox, plain.but(route=route)) for route in ROUTES}
        cpu = _works(sandbox, fused)
        cuda = fused.but(target="cuda")
        compiles = _works(sandbox, cuda.but(device="none"), (Verdict.NOT_RUN,))
        others = {
            name: _works(sandbox, Config(other.routes[0], 2, backend=name))
            for name, other in registry.available().items()
            if other is not backend and name in registry.BUILT_IN
        }
        gpus = sandbox.call(jobs.devices) if cpu["ok"] else []
        on_a_gpu = _works(sandbox, cuda.but(device="gpu"))
        sandbox.refresh()  # a process has one kind of device
        emulated = _works(sandbox, cuda.but(device="emulated"))
    if not gpus:
        on_a_gpu["detail"] += "; `mutfuzz bundle` runs tests on a machine that has one"
    emulated["detail"] = emulated["detail"] or "needs a C++ compiler, and has one"
    has_linker = any(map(shutil.which, ("g++", "clang++", "c++")))
    has_dask = importlib.util.find_spec("distributed") is not None
    problems = backend.about.problems()
    return {
        "ok": not any(problems.values()) and cpu["ok"] and all(route["ok"] for route in routes.values()),
        "versions": {**environment(), **{name: version(name) for name in ("torchvision", "timm", "numba")}},
        "routes": routes,
        "targets": {"cpu": cpu, "cuda-compile": compiles, "cuda-run": on_a_gpu, "cuda-emulated": emulated},
        "features": {
            **{name: _item(not problem, problem or "") for name, problem in problems.items()},
            **others,
            "bundle": _item(has_linker, "" if has_linker else "install g++ or clang++, which links its libraries"),
            "cluster": _item(has_dask, "" if has_dask else "install the `cluster` extra"),
        },
        "gpus": gpus,
        "jobs": default_jobs(),
    }
