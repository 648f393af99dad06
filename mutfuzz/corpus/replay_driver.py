"""Runs repro scripts in any Python that has the compiler, with or without mutfuzz: this file needs only the stdlib.

It imports the heavy packages once and forks for each script. Requests arrive on standard input, and a line of
JSON answers each.
"""

import gc
import importlib
import json
import os
import runpy
import signal
import sys
import tempfile
import types
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

warnings.simplefilter("ignore")
_SUPPORT = Path(__file__).parents[1] / "support"
Raised = runpy.run_path(str(_SUPPORT / "raised.py"))["Raised"]
keep_off_the_gpu = runpy.run_path(str(_SUPPORT / "forking.py"))["keep_off_the_gpu"]
build = runpy.run_path(str(_SUPPORT / "builds.py"))["build"]


def _devices(folder: str) -> Any:
    """The `devices` module in a target's folder. It can import from the folders beside it, and nothing of mutfuzz."""
    parent = Path(folder).parent
    package = f"mutfuzz_targets_{abs(hash(parent))}"
    sys.modules.setdefault(package, types.ModuleType(package)).__path__ = [str(parent)]
    return importlib.import_module(f"{package}.{Path(folder).name}.devices")


def answer(request: dict[str, Any], seconds: int) -> dict[str, object]:
    """Run the request's script. One that needs a device comes with its target's folder, `--device` and `--target`."""
    if not (wanted := request["devices"]):
        return run(request["path"], seconds, lambda: None) | {"device": "cpu"}
    devices, target = _devices(wanted["folder"]), wanted["target"]
    try:
        device = devices.device_for(wanted["device"], target)
    except devices.NoDevice as error:
        return {"no_device": str(error)}
    return run(request["path"], seconds, lambda: devices.prepare_script(device, target)) | {"device": device}


def run(path: str, seconds: int, prepare: Callable[[], None]) -> dict[str, object]:
    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as raised:
        child = os.fork()
        if not child:
            os.dup2(output.fileno(), 1)
            os.dup2(output.fileno(), 2)
            signal.alarm(seconds)
            status = 0
            try:
                prepare()
                runpy.run_path(path, run_name="__main__")
            except SystemExit as stop:
                status = stop.code if isinstance(stop.code, int) else int(stop.code is not None)
            except BaseException as error:  # noqa: BLE001 (it is the result)
                os.write(raised.fileno(), json.dumps(Raised.of(error)).encode())
                status = 1
            sys.stdout.flush()
            os._exit(status)
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        output.seek(0)
        raised.seek(0)
        printed = output.read().decode(errors="replace")
        return {"status": status, "output": printed, "raised": json.loads(raised.read() or "null")}


def main() -> None:
    seconds, package, modules, libraries = json.loads(sys.argv[1])
    replies = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)
    try:
        torch = importlib.import_module("torch")
        keep_off_the_gpu(torch)
        for name in ("onnx", *modules, "torch._dynamo"):
            importlib.import_module(name)
        # A first export loads much more of PyTorch.
        torch.export.export(torch.nn.Tanh(), (torch.ones(2),)).run_decompositions()
        gc.freeze()
        version = build(package, modules[0], libraries) or sys.modules[modules[0]].__version__
    except Exception as error:  # noqa: BLE001 (the caller raises it)
        print(json.dumps({"error": f"{type(error).__name__}: {error}"}), file=replies)
        return
    print(json.dumps({"version": version}), file=replies)
    for line in sys.stdin:
        print(json.dumps(answer(json.loads(line), seconds)), file=replies)


if __name__ == "__main__":
    main()
