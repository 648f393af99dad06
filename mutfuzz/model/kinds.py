"""Families of operators, and names of arguments, that mean the same in every dialect."""

PRODUCTS = frozenset({"addmm", "baddbmm", "conv", "convolution", "convtranspose", "linear", "matmul"})
# Those that only reach memory or gather it.
ACCESSES = frozenset(
    "alias copy expand getitem narrow permute repeat reshape select slice squeeze sum transpose unsqueeze view".split()
)

# Arguments that choose another algorithm. Resetting one would test a different operator.
SELECTORS = frozenset({"mode"})
# Arguments that say where or how much. One defect shows under many of them, so they do not identify it.
EXTENTS = frozenset(
    {"axes", "axis", "dim", "dims", "kernel_shape", "kernel_size", "scale_factor", "size", "stride", "strides"}
)
# Arguments that matter to a defect only if no other one does: `padding_mode` needs some `padding`.
GEOMETRY = frozenset({"dilation", "dilations", "keepdim", "keepdims", "padding", "pads"})
MIXED = "mixed dtypes"  # the trait of a call whose operands have several
EMPTY = "empty tensor"  # the trait of a call with an operand that has no elements
NOT_FINITE = "not finite"  # the trait of a call whose input holds NaN or infinity
NEGATIVE = "negative"  # the trait of a call that has a negative axis or index


def telling(arguments: frozenset[str]) -> frozenset[str]:
    """The arguments that describe a defect: never sizes, and padding or dilation only if no other does."""
    return arguments - EXTENTS - GEOMETRY or arguments - EXTENTS


def is_about_operands(fact: str) -> bool:
    """Whether a fact about a call is one that reduction leaves as it is, and that a trigger may turn out to need."""
    return fact in (MIXED, EMPTY, NOT_FINITE, NEGATIVE, "rank 0", "rank 1", "mixed shapes") or fact.endswith(
        "is uneven"
    )
