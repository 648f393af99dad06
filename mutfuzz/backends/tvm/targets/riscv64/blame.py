"""As for every processor."""

from mutfuzz.backends.tvm.targets.common.cross_blame import examine, faulty_kernel

__all__ = ["examine", "faulty_kernel"]
