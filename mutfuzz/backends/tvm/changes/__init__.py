"""What a build of TVM consists of, and which tests may reach a place in it."""

import os
from pathlib import Path

from mutfuzz.backends.tvm.changes.atlas import Atlas

COMPANIONS = ("tvm_ffi", "apache_tvm_ffi-*.dist-info")
NATIVE_FOLDERS = ("src", "include", "3rdparty", "cmake", "CMakeLists.txt")
LIBRARY_VARIABLE = "TVM_LIBRARY_PATH"
_LIBRARY_FOLDERS = ("lib", "../../build/lib", "../../lib")  # in the order in which TVM tries them

atlas = Atlas


def libraries(package: Path, *, is_under_test: bool = False) -> list[Path]:
    named = [Path(os.environ[LIBRARY_VARIABLE]).absolute()] if is_under_test and os.getenv(LIBRARY_VARIABLE) else []
    folders = [*named, *(package / folder for folder in _LIBRARY_FOLDERS)]
    return next(filter(None, (sorted(folder.glob("libtvm*")) for folder in folders)), [])
