"""The versions that a result depends on, found without importing any of them."""

import functools
import platform
from importlib import metadata

from packaging.specifiers import SpecifierSet

# TVM accepts any later FFI library, but its binaries fit only these.
_GOOD_FFI = {"0.27": SpecifierSet("<0.1.15")}
_PACKAGES = {"tvm": "apache-tvm", "torch": "torch", "onnx": "onnx", "onnxruntime": "onnxruntime", "mutfuzz": "mutfuzz"}


def version(package: str) -> str:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return "not installed"


def bad_pair(tvm: str, ffi: str) -> str | None:
    """Why these versions of TVM and its FFI library must not be used together, if they must not."""
    for series, good in _GOOD_FFI.items():
        if tvm.startswith(f"{series}.") and ffi != "not installed" and not good.contains(ffi, prereleases=True):
            return f"apache-tvm-ffi {ffi} crashes parts of TVM {tvm}; run `pip install 'apache-tvm-ffi{good}'`"
    return None


@functools.cache
def environment() -> dict[str, str]:
    machine = {"python": platform.python_version(), "platform": f"{platform.system()} {platform.machine()}"}
    return {name: version(package) for name, package in _PACKAGES.items()} | machine
