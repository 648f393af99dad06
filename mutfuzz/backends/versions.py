"""The versions that a result depends on, found without importing any of them."""

import functools
import platform
from importlib import metadata

from mutfuzz.backends import registry
from mutfuzz.support import builds

NOT_INSTALLED = "not installed"
_SHARED = ("torch", "onnx", "onnxruntime", "mutfuzz")


@functools.cache
def version(package: str) -> str:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return NOT_INSTALLED


@functools.cache
def build(backend: str) -> str:
    """The compiler's version, with a digest after a `+` unless it is a release as published."""
    about = registry.named(backend).about
    return builds.build(about.package, about.modules[0], about.libraries) or NOT_INSTALLED


revision = functools.cache(builds.revision)


def environment() -> dict[str, str]:
    """A compiler's build stands under the name of its backend."""
    compilers = {name: build(name) for name in registry.available()}
    others = {package: version(package) for package in _SHARED if package not in compilers}
    machine = {"python": platform.python_version(), "platform": f"{platform.system()} {platform.machine()}"}
    return compilers | others | machine


def environment_of(backend: str) -> dict[str, str]:
    """Without the other compilers."""
    others = set(registry.available()) - {backend, *_SHARED}
    return {name: value for name, value in environment().items() if name not in others}
