"""TVM on CUDA.

`replay` loads `devices` by its path, into Pythons that have no mutfuzz. So that module and those that it needs
(`architectures`, `emulator`, `nvrtc` and `toolchain`) import one another and `common.probing` relatively,
and nothing else of mutfuzz.
"""
