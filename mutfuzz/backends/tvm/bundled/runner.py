"""Runs a mutfuzz bundle. Needs only Python, numpy and, for CUDA, NVIDIA's driver.

    python BUNDLE.zip [RESULTS.zip]

Each case runs twice, each time in a process of its own, so that a crash costs nothing else.
"""

import hashlib
import importlib
import io
import json
import os
import platform
import re
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path
from typing import Any, NoReturn

RUNS = 2
RESULTS_VERSION = 1
_PATIENCE = 4  # a second run after a timeout gets this many times as long
_LONGEST_MESSAGE = 600


def _finish(status: int, answer: str) -> NoReturn:
    """Leave without destructors: after an error on the device they would only fail again."""
    print(json.dumps(answer), flush=True)
    os._exit(status)


def run_case(root: Path, case: str) -> None:
    """In a process of its own. Without a case, it describes the device."""
    manifest, folder = json.loads((root / "bundle.json").read_text()), root / case
    device = manifest["device"]
    try:
        import numpy as np

        bindings = importlib.import_module("runtime")  # beside this file in the bundle
        tvm = bindings.Runtime(root / "libraries" / name for name in manifest["libraries"])
    except (ImportError, OSError) as error:
        _finish(1, "there is no NVIDIA driver (libcuda.so.1)" if "libcuda.so" in str(error) else str(error))
    try:
        if not tvm.attribute(device, bindings.EXISTS).bits:
            _finish(1, "there is no GPU, or its driver is older than the bundle's CUDA runtime")
        if not case and device == "cpu":
            _finish(0, json.dumps({"device": "cpu", "arch": None}))
        if not case:
            arch = "sm_" + tvm.attribute(device, bindings.COMPUTE_VERSION).text().replace(".", "")
            _finish(0, json.dumps({"device": tvm.attribute(device, bindings.DEVICE_NAME).text(), "arch": arch}))
        tvm.compile_with(lambda source: (folder / f"{hashlib.sha256(source.encode()).hexdigest()}.cubin").read_bytes())
        main = tvm.load(folder / "model.so", device)
        (folder / "loaded").touch()
        np.savez(folder / "outputs.npz", *tvm.run(main, list(np.load(folder / "inputs.npz").values()), device))
    except bindings.TVMError as error:
        _finish(1, str(error).partition("\n// func_name")[0][:_LONGEST_MESSAGE])  # the whole source may follow
    _finish(0, "")


def attempt(root: Path, case: str, seconds: float) -> tuple[int | None, str]:
    """The exit status, none after a timeout, and what the process had to say."""
    command = [sys.executable, sys.argv[0], "--case", str(root), case]
    try:
        done = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=seconds, check=False)
    except subprocess.TimeoutExpired:
        return None, f"no result after {seconds:.0f} s"
    try:
        return done.returncode, str(json.loads(done.stdout.splitlines()[-1]))
    except (IndexError, ValueError):  # it died
        lines = done.stderr.strip().splitlines() or [""]
        named = [line for line in lines if re.search(r"\w+Error: ", line)]
        return done.returncode, (named or lines)[-1].strip()[:_LONGEST_MESSAGE]


def _refuse(reason: str) -> NoReturn:
    print(f"this machine cannot run the bundle: {reason}", file=sys.stderr)
    raise SystemExit(2)


def _examine(root: Path, manifest: dict[str, Any]) -> dict[str, Any]:
    if (here := f"{platform.system()} {platform.machine()}") != manifest["platform"]:
        _refuse(f"it was made for {manifest['platform']}, and this is {here}")
    status, answer = attempt(root, "", 300)
    if status != 0:
        _refuse(answer)
    machine: dict[str, Any] = json.loads(answer)
    # A bundle that needs an architecture has that module beside this file.
    if manifest["arch"] and not importlib.import_module("architectures").runs_on(manifest["arch"], machine["arch"]):
        _refuse(f"""make it with --target '{{"kind": "cuda", "arch": "{machine["arch"]}"}}'""")
    return machine


def _run_twice(root: Path, case: str, seconds: float, results: zipfile.ZipFile) -> list[dict[str, Any]]:
    runs = []
    for run in range(RUNS):
        (root / case / "loaded").unlink(missing_ok=True)
        status, message = attempt(root, case, seconds)
        runs.append({"status": status, "message": message, "loaded": (root / case / "loaded").exists()})
        if status == 0:
            results.write(root / case / "outputs.npz", f"{case}/{run}.npz")
        if status is None:
            seconds *= _PATIENCE
    print(case, "ran" if status == 0 else f"failed: {status} {message}", flush=True)
    return runs


def main() -> None:
    if sys.argv[1:2] == ["--case"]:
        run_case(Path(sys.argv[2]), sys.argv[3])
    destination = Path(sys.argv[1] if sys.argv[1:] else "results.zip")
    if not os.access(destination.parent, os.W_OK):
        _refuse(f"{destination}: its folder is missing or not writable")
    buffer = io.BytesIO()
    with zipfile.ZipFile(sys.argv[0]) as bundle, tempfile.TemporaryDirectory() as scratch:
        bundle.extractall(scratch)
        root, manifest = Path(scratch), json.loads(bundle.read("bundle.json"))
        report = {"version": RESULTS_VERSION, "bundle": manifest["id"], "tvm": manifest["environment"]["tvm"]}
        report |= _examine(root, manifest)
        with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as results:
            report["cases"] = {case: _run_twice(root, case, manifest["seconds"], results) for case in manifest["cases"]}
            results.writestr("results.json", json.dumps(report))
    destination.write_bytes(buffer.getvalue())
    print(f"wrote {destination}; take it back and run `mutfuzz bundle judge`")


if __name__ == "__main__":
    main()
