"""TVM's compiler under the name by which a `MUTFUZZ_BACKEND` module may wrap it."""

from mutfuzz.backends.tvm.compiler import architecture, compile, devices, validate

__all__ = ["architecture", "compile", "devices", "validate"]
