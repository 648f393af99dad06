"""Keeping TVM from importing all of its tensor intrinsics, which takes seconds."""

import contextlib
import importlib.util
import sys
from collections.abc import Iterator

PACKAGE = "tvm.s_tir.tensor_intrin"


@contextlib.contextmanager
def only_those_asked_for() -> Iterator[None]:
    """Inside, importing their package loads none of them, and importing one of its modules loads only that one."""
    spec = importlib.util.find_spec(PACKAGE)
    assert spec
    bare = importlib.util.module_from_spec(spec)
    sys.modules.setdefault(PACKAGE, bare)
    try:
        yield
    finally:
        if sys.modules[PACKAGE] is bare:
            del sys.modules[PACKAGE]
