"""Runs repro scripts in any Python that has the compiler, with or without mutfuzz: this file needs only the stdlib.

It imports the heavy packages once and forks for each script. Paths arrive on standard input, and a line of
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
import warnings
from importlib import metadata
from pathlib import Path

warnings.simplefilter("ignore")
os.environ.update(PYTORCH_NVML_BASED_CUDA_CHECK="1")
Raised = runpy.run_path(str(Path(__file__).parents[1] / "raised.py"))["Raised"]


def run(path: str, seconds: int) -> dict[str, object]:
    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as raised:
        child = os.fork()
        if not child:
            os.dup2(output.fileno(), 1)
            os.dup2(output.fileno(), 2)
            signal.alarm(seconds)
            status = 0
            try:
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
    seconds, package, *modules = sys.argv[1:]
    replies = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)
    try:
        for name in ("torch", "onnx", *modules, "torch._dynamo"):
            importlib.import_module(name)
        torch = sys.modules["torch"]  # a first export loads much more of it
        torch.export.export(torch.nn.Tanh(), (torch.ones(2),)).run_decompositions()
        gc.freeze()
        try:
            version = metadata.version(package)
        except metadata.PackageNotFoundError:
            version = sys.modules[modules[0]].__version__
    except Exception as error:  # noqa: BLE001 (the caller raises it)
        print(json.dumps({"error": f"{type(error).__name__}: {error}"}), file=replies)
        return
    print(json.dumps({"version": version}), file=replies)
    for line in sys.stdin:
        print(json.dumps(run(json.loads(line), int(seconds))), file=replies)


if __name__ == "__main__":
    main()
