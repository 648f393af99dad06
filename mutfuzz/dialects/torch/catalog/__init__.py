"""Knowledge about operators, as data. Mutation, shape repair and reduction all read it."""

from mutfuzz.dialects.torch.catalog.functions import FUNCTIONS, elementwise
from mutfuzz.dialects.torch.catalog.layers import LAYERS
from mutfuzz.dialects.torch.catalog.spec import Spec
from mutfuzz.model.graph import family

SPECS: dict[str, list[Spec]] = {}
FAMILIES: dict[str, list[Spec]] = {}
for _spec in (*LAYERS, *FUNCTIONS):
    SPECS.setdefault(_spec.op, []).append(_spec)
    FAMILIES.setdefault(family(_spec.op.split(".")[1]), []).append(_spec)

ELEMENTWISE = frozenset(
    {family(spec.op.split(".")[1]) for spec in elementwise()}
    | {"equal", "greater", "greaterorequal", "less", "lessorequal"}
)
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
