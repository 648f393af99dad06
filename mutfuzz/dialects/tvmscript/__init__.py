"""TVMScript as a dialect: Relax modules in `relax/`, and single kernels in `tir/`.

Both are read into plain data, which is interpreted, reduced and printed without TVM.
"""
