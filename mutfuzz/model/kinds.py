"""Families of operators, and names of arguments, that mean the same in every dialect."""

PRODUCTS = frozenset({"addmm", "baddbmm", "conv", "convolution", "convtranspose", "linear", "matmul"})
SORTS = frozenset({"argsort", "kthvalue", "median", "sort", "topk"})

# Arguments that choose another algorithm. Resetting one would test a different operator.
SELECTORS = frozenset({"mode"})
# Arguments that say where or how much. One defect shows under many of them, so they do not identify it.
EXTENTS = frozenset(
    {"axes", "axis", "dim", "dims", "kernel_shape", "kernel_size", "scale_factor", "size", "stride", "strides"}
)
# Arguments that matter to a defect only if no other one does: `padding_mode` needs some `padding`.
GEOMETRY = frozenset({"dilation", "dilations", "keepdim", "keepdims", "padding", "pads"})
