"""What this machine can do, and what to install for the rest."""

import importlib.util
import re
import shutil
from typing import Any

from mutfuzz.backends import registry
from mutfuzz.backends.target import Target
from mutfuzz.backends.versions import environment, version
from mutfuzz.model.config import ROUTES, Config
from mutfuzz.model.verdict import Outcome, Verdict
from mutfuzz.runner.machine import default_jobs
from mutfuzz.runner.remote import jobs
from mutfuzz.runner.sandbox import Died, Sandbox
from mutfuzz.support.errors import MutfuzzError

_SECONDS = 300


def _item(ok: bool, detail: str = "") -> dict[str, Any]:
    return {"ok": ok, "detail": detail}


def _works(sandbox: Sandbox, config: Config, good: tuple[Verdict, ...] = (Verdict.PASS,)) -> dict[str, Any]:
    try:
        sandbox.call(jobs.validate, [config], seconds=_SECONDS)
        outcome: Outcome = sandbox.judge(jobs.self_test, config, seconds=_SECONDS)
    except (MutfuzzError, Died) as error:
        return _item(False, re.sub(r"^--device \w+: |\. Run `mutfuzz doctor`$", "", str(error)))
    return _item(True) if outcome.verdict in good else _item(False, f"{outcome.verdict}: {outcome.message}")


def _rows_of(target: Target, sandbox: Sandbox, config: Config, has_gpu: bool) -> dict[str, dict[str, Any]]:
    """Whether a target compiles, runs on a GPU if it is for one, and runs on a software device."""
    rows = {"compile": _works(sandbox, config.but(device="none"), (Verdict.NOT_RUN,))}
    if target.uses_gpu:
        rows["run"] = _works(sandbox, config.but(device="gpu"))
        if target.is_bundled and not has_gpu:
            rows["run"]["detail"] += "; `mutfuzz bundle` runs tests on a machine that has one"
    if target.emulator:
        sandbox.refresh()  # a process has one kind of device
        rows["emulated"] = _works(sandbox, config.but(device="emulated"))
        rows["emulated"]["detail"] = rows["emulated"]["detail"] or target.emulator_needs
    sandbox.refresh()
    return {f"{target.name}-{name}": row for name, row in rows.items()}


def examine() -> dict[str, Any]:
    """Each route and target is tried on a one-layer model."""
    backend = registry.default()
    plain = Config(backend=backend.name)
    fused = plain.but(route="onnx", opt=2)
    with Sandbox(routes=()) as sandbox:
        routes = {route: _works(sandbox, plain.but(route=route)) for route in ROUTES}
        cpu = _works(sandbox, fused)
        others = {
            name: _works(sandbox, Config(other.routes[0], 2, backend=name))
            for name, other in registry.available().items()
            if other is not backend and name in registry.BUILT_IN
        }
        gpus = sandbox.call(jobs.devices) if cpu["ok"] else []
        targets = {"cpu": cpu}
        for target in backend.device_targets:
            targets |= _rows_of(target, sandbox, fused.but(target=target.name), has_gpu=bool(gpus))
    has_linker = any(map(shutil.which, ("g++", "clang++", "c++")))
    has_dask = importlib.util.find_spec("distributed") is not None
    problems = backend.about.problems()
    return {
        "ok": not any(problems.values()) and cpu["ok"] and all(route["ok"] for route in routes.values()),
        "versions": {**environment(), **{name: version(name) for name in ("torchvision", "timm", "numba")}},
        "routes": routes,
        "targets": targets,
        "features": {
            **{name: _item(not problem, problem or "") for name, problem in problems.items()},
            **others,
            "bundle": _item(has_linker, "" if has_linker else "install g++ or clang++, which links its libraries"),
            "cluster": _item(has_dask, "" if has_dask else "install the `cluster` extra"),
        },
        "gpus": gpus,
        "jobs": default_jobs(),
    }
