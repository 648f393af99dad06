"""The files that make a bundle self-contained. This runs in the sandbox."""

from importlib import metadata
from pathlib import Path

import tvm
import tvm_ffi

from mutfuzz.backends.base import Payload
from mutfuzz.backends.tvm.cuda import architectures, devices, toolchain
from mutfuzz.model.config import Config
from mutfuzz.support.errors import MutfuzzError

_HERE = Path(__file__).parent


def _licenses(package: str) -> dict[str, bytes]:
    files = metadata.files(package) or []
    return {f"licenses/{package}/{file.name}": file.read_binary() for file in files if "licenses" in file.parts[:2]}


def payload(config: Config) -> Payload:
    own = Path(tvm.__file__).with_name("lib")
    libraries = [Path(tvm_ffi.__file__).with_name("lib") / "libtvm_ffi.so", own / "libtvm_runtime.so"]
    if (extra := own / "libtvm_runtime_extra.so").exists():  # sorting, among other things
        libraries.append(extra)
    packages = ["apache-tvm", "apache-tvm-ffi"]
    if config.cuda:
        if not (runtime := toolchain.wheel_file(f"lib/{devices.RUNTIME_LIBRARY}")):
            raise MutfuzzError(f"a CUDA bundle carries {devices.RUNTIME_LIBRARY}: install the `cuda` extra")
        libraries += [runtime, own / "libtvm_runtime_cuda.so"]
        packages.append("nvidia-cuda-runtime")
    if missing := [library for library in libraries if not library.exists()]:
        raise MutfuzzError(f"{missing[0]}: a bundle carries this library, and this TVM does not have it")
    files = {
        "__main__.py": (_HERE / "runner.py").read_bytes(),
        "runtime.py": (_HERE / "runtime.py").read_bytes(),
        "architectures.py": Path(architectures.__file__).read_bytes(),
        **{f"libraries/{library.name}": library.read_bytes() for library in libraries},
    }
    for package in packages:
        files |= _licenses(package)
    return Payload(files, [library.name for library in libraries])
