"""TVM on CUDA.

Only `kernels`, `rules` and `blame` import the rest of mutfuzz. `replay` loads this package by its path, into Pythons
that have no mutfuzz, so its other modules import one another relatively.
"""
