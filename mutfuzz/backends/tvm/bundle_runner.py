"""Runs a mutfuzz bundle. Needs only numpy and TVM's runtime.

    python BUNDLE.zip [RESULTS.zip]

Each case runs twice, each time in a process of its own, so that a crash costs nothing else.
"""

import hashlib
import io
import json
import os
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

RUNS = 2


def flatten(value: Any) -> Iterator[Any]:
    if hasattr(value, "numpy"):
        yield value.numpy()
    else:
        for item in value:
            yield from flatten(item)


def run_case(folder: Path, device_name: str) -> None:
    import numpy as np
    import tvm
    from tvm.runtime.vm import VirtualMachine

    def device_code(source: str, *_: Any) -> bytearray:
        """TVM asks for its CUDA source to be compiled when it loads; that was done when it was packed."""
        return bytearray((folder / f"{hashlib.sha256(str(source).encode()).hexdigest()}.cubin").read_bytes())

    tvm.register_global_func("tvm_callback_cuda_compile", device_code, override=True)
    device = tvm.device(device_name)
    if not device.exist:
        raise SystemExit(f"no {device_name} device")
    if not folder.exists():  # only the environment was to be checked
        is_gpu = device_name == "cuda"
        arch = f"sm_{device.compute_version.replace('.', '')}" if is_gpu else None
        print(json.dumps({"tvm": tvm.__version__, "device": device.device_name if is_gpu else "cpu", "arch": arch}))
        return
    machine = VirtualMachine(tvm.runtime.load_module(str(folder / "model.so")), device)
    (folder / "loaded").touch()
    inputs = [tvm.runtime.tensor(array, device) for array in np.load(folder / "inputs.npz").values()]
    np.savez(folder / "outputs.npz", *flatten(machine["main"](*inputs)))


def attempt(folder: Path, device: str, seconds: float) -> tuple[int | None, str]:
    """The exit status, none after a timeout, and the last line printed."""
    command = [sys.executable, sys.argv[0], "--case", str(folder), device]
    try:
        done = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=seconds, check=False)
    except subprocess.TimeoutExpired:
        return None, f"no result after {seconds:.0f} s"
    return done.returncode, ((done.stderr if done.returncode else done.stdout).strip().splitlines() or [""])[-1]


def main() -> None:
    os.environ.setdefault("TVM_USE_RUNTIME_LIB", "1")
    if sys.argv[1:2] == ["--case"]:
        run_case(Path(sys.argv[2]), sys.argv[3])
        return
    destination = Path(sys.argv[1] if sys.argv[1:] else "results.zip")
    buffer = io.BytesIO()
    with zipfile.ZipFile(sys.argv[0]) as bundle, tempfile.TemporaryDirectory() as scratch:
        manifest = json.loads(bundle.read("bundle.json"))
        status, line = attempt(Path(scratch, "nothing"), manifest["device"], 300)
        if status == 0 and (arch := json.loads(line)["arch"]) != manifest["arch"]:
            status, line = 2, f"""make it with --target '{{"kind": "cuda", "arch": "{arch}"}}'"""
        if status != 0:
            print(f"this machine cannot run the bundle: {line}", file=sys.stderr)
            raise SystemExit(2)
        report = {"version": 1, "bundle": manifest["id"], **json.loads(line), "cases": {}}
        with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as results:
            for case in manifest["cases"]:
                bundle.extractall(scratch, [name for name in bundle.namelist() if name.startswith(f"{case}/")])
                folder = Path(scratch, case)
                runs: list[dict[str, Any]] = []
                for run in range(RUNS):
                    timed_out_before = any(earlier["status"] is None for earlier in runs)
                    status, line = attempt(
                        folder, manifest["device"], manifest["seconds"] * (4 if timed_out_before else 1)
                    )
                    runs.append({"status": status, "message": line, "loaded": (folder / "loaded").exists()})
                    if status == 0:
                        results.write(folder / "outputs.npz", f"{case}/{run}.npz")
                report["cases"][case] = runs
                print(case, "ran" if status == 0 else f"failed: {status} {line}", flush=True)
            results.writestr("results.json", json.dumps(report))
    destination.write_bytes(buffer.getvalue())
    print(f"wrote {destination}; take it back and run `mutfuzz bundle judge`")


if __name__ == "__main__":
    main()
