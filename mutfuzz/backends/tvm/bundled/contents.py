"""The files that make a bundle self-contained. This runs in the sandbox."""

from importlib import metadata
from pathlib import Path

import tvm
import tvm_ffi

from mutfuzz.backends.base import Payload
from mutfuzz.backends.tvm import targets
from mutfuzz.model.config import Config
from mutfuzz.support.errors import MutfuzzError

_HERE = Path(__file__).parent


def _licenses(package: str) -> dict[str, bytes]:
    files = metadata.files(package) or []
    return {f"licenses/{package}/{file.name}": file.read_binary() for file in files if "licenses" in file.parts[:2]}


def payload(config: Config) -> Payload:
    targets.of(config).builder.require_bundling(config)
    own = Path(tvm.__file__).with_name("lib")
    libraries = [Path(tvm_ffi.__file__).with_name("lib") / "libtvm_ffi.so", own / "libtvm_runtime.so"]
    if (extra := own / "libtvm_runtime_extra.so").exists():  # sorting, among other things
        libraries.append(extra)
    of_target = targets.of(config).builder.runtime()
    libraries += of_target.libraries
    if missing := [library for library in libraries if not library.exists()]:
        raise MutfuzzError(f"{missing[0]}: a bundle carries this library, and this TVM does not have it")
    files = {
        "__main__.py": (_HERE / "runner.py").read_bytes(),
        "runtime.py": (_HERE / "runtime.py").read_bytes(),
        **{module.name: module.read_bytes() for module in of_target.modules},
        **{f"libraries/{library.name}": library.read_bytes() for library in libraries},
    }
    for package in ("apache-tvm", "apache-tvm-ffi", *of_target.packages):
        files |= _licenses(package)
    return Payload(files, [library.name for library in libraries])
