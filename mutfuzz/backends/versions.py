"""The versions that a result depends on, found without importing any of them."""

import functools
import platform
from importlib import metadata

from mutfuzz.backends import registry

NOT_INSTALLED = "not installed"


@functools.cache
def version(package: str) -> str:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return NOT_INSTALLED


def environment() -> dict[str, str]:
    """A compiler's version stands under the name of its backend."""
    compilers = {name: version(backend.about.package) for name, backend in registry.available().items()}
    others = {package: version(package) for package in ("torch", "onnx", "onnxruntime", "mutfuzz")}
    machine = {"python": platform.python_version(), "platform": f"{platform.system()} {platform.machine()}"}
    return compilers | others | machine
