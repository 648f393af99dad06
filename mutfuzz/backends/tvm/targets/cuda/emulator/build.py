"""Compiling the machine, once for each installation, and kernels, once for each module."""

import ctypes
import hashlib
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import tvm
import tvm_ffi
from tvm_ffi import libinfo

from .errors import EmulatorUnavailable, NotEmulated

_HERE = Path(__file__).parent
# Fibers jump between stacks, which the hardening that some distributions turn on takes for an attack.
MACHINE_FLAGS = ("-std=c++17", "-O2", "-shared", "-fPIC", "-U_FORTIFY_SOURCE", "-fno-semantic-interposition")
_KERNEL_FLAGS = (
    *("-std=c++17", "-shared", "-fPIC", "-nostdlib", "-pipe", "-w", "-fno-plt"),
    *("-fno-exceptions", "-fno-asynchronous-unwind-tables", "-fno-stack-protector"),
    *("-fwrapv", "-fsigned-char", "-fno-strict-aliasing", "-ffp-contract=off"),
)


def compiler() -> str:
    names = [os.environ["CXX"]] if os.environ.get("CXX") else ["g++", "clang++", "c++"]
    for name in names:
        if path := shutil.which(name):
            return path
    raise EmulatorUnavailable(f"the emulator needs a C++ compiler, and there is no {' or '.join(names)}")


def _first_error(output: str) -> str:
    match = re.search(r"(?i)error: (.*)", output)
    return match[1] if match else output.strip()[-200:]


def _cache() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "mutfuzz")


def load_machine() -> ctypes.CDLL:
    """Loading it registers its functions with TVM, and offers its calls to kernels."""
    files = sorted((_HERE / "machine").iterdir())
    headers = [Path(tvm.__file__).with_name("include"), libinfo.find_include_path(), libinfo.find_dlpack_include_path()]
    command = [compiler(), *MACHINE_FLAGS, *(f"-I{folder}" for folder in headers)]
    digest = hashlib.sha256(repr((command, tvm.__version__, tvm_ffi.__version__)).encode())
    for file in files:
        digest.update(file.read_bytes())
    kept = _cache() / f"emulator-{digest.hexdigest()[:16]}.so"
    try:
        return ctypes.CDLL(str(kept), ctypes.RTLD_GLOBAL)
    except OSError:  # not built yet, or damaged
        pass
    try:
        kept.parent.mkdir(parents=True, exist_ok=True)
        scratch, can_keep = tempfile.TemporaryDirectory(dir=kept.parent), True
    except OSError:  # a read-only home only costs time
        scratch, can_keep = tempfile.TemporaryDirectory(), False
    with scratch:
        built = Path(scratch.name, kept.name)
        sources = [str(file) for file in files if file.suffix == ".cc"]
        done = subprocess.run([*command, *sources, "-o", str(built)], capture_output=True, text=True, check=False)
        if done.returncode:
            raise EmulatorUnavailable(f"{command[0]} cannot build the emulator: {_first_error(done.stderr)}")
        try:
            return ctypes.CDLL(str(built.replace(kept) if can_keep else built), ctypes.RTLD_GLOBAL)
        except OSError as error:
            raise EmulatorUnavailable(f"the emulator cannot be loaded: {error}") from None


def compile_kernels(translated: str, path: Path) -> None:
    prelude = _HERE / "kernel" / "prelude.h"
    command = [compiler(), *_KERNEL_FLAGS, "-O0", "-include", str(prelude)]
    done = subprocess.run(
        [*command, "-xc++", "-", "-o", str(path)],
        input=translated,
        capture_output=True,
        text=True,
        env={**os.environ, "LC_ALL": "C"},
        check=False,
    )
    if done.returncode:
        raise NotEmulated(f"the emulator cannot compile this: {_first_error(done.stderr)}")
