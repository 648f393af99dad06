"""Kernels, which TVM calls `PrimFunc`s: loops over the elements of buffers."""
