"""The files and functions of TVM's C++ passes. A release carries neither their source nor debugging information."""

import re

# The file under `src/relax/`, and the function or class that decides what is rewritten.
PASSES = {
    "AdjustMatmulOrder": ("transform/adjust_matmul_order", "CreatePatterns"),
    "AnnotateTIROpPattern": ("transform/annotate_tir_op_pattern", "AnnotateOpPattern"),
    "CallTIRRewrite": ("transform/call_tir_rewrite", "CallTIRMutator"),
    "CanonicalizeBindings": ("transform/canonicalize_bindings", "CanonicalizePlanner"),
    "CombineParallelMatmul": ("transform/combine_parallel_matmul", "GetRewriter"),
    "DataflowUseInplaceCalls": ("transform/dataflow_inplace", "FindInplaceOpportunities"),
    "DeadCodeElimination": ("transform/dead_code_elimination", "DeadCodeElimination"),
    "DecomposeOpsForInference": ("transform/decompose_ops", "OpDecomposer"),
    "EliminateCommonSubexpr": ("transform/eliminate_common_subexpr", "CommonSubexprEliminator"),
    "ExpandMatmulOfSum": ("transform/expand_matmul_of_sum", "CreatePatterns"),
    "FoldConstant": ("transform/fold_constant", "ConstantFolder"),
    "FuseOps": ("transform/fuse_ops", "OperatorFusor"),
    "FuseTIR": ("transform/fuse_tir", "FusedTIRConstructor"),
    "ReorderPermuteDimsAfterConcat": ("transform/reorder_permute_dims_after_concat", "CreatePatterns"),
    "ReorderTakeAfterMatmul": ("transform/reorder_take_after_matmul", "CreatePatterns"),
    "RewriteDataflowReshape": ("transform/rewrite_dataflow_reshape", "DataflowReshapeRewriter"),
    "StaticPlanBlockMemory": ("transform/static_plan_block_memory", "StorageAllocator"),
    "ToMixedPrecision": ("transform/to_mixed_precision", "ToMixedPrecisionRewriter"),
    "TopologicalSort": ("transform/topological_sort", "TopologicalSorter"),
    "VMShapeLower": ("backend/vm/vm_shape_lower", "VMShapeLowerMutator"),
}
# Where a pass that raises has another function at work.
_RAISING = {"DataflowUseInplaceCalls": "CreateInplaceCall"}
# The TIR passes whose files are not named after them.
_TIR_FILES = {
    "BF16ComputeLegalize": "unsupported_dtype_legalize",
    "BF16StorageLegalize": "unsupported_dtype_legalize",
    "CompactBufferAllocation": "compact_buffer_region",
    "ConvertSSA": "ir_utils",
    "HoistIfThenElse": "hoist_expression",
    "InferFragment": "tensorcore_infer_fragment",
    "LowerAutoCopy": "memhammer_lower_auto_copy",
    "NarrowDataType": "narrow_datatype",
    "PlanAndUpdateBufferAllocationLocation": "plan_update_buffer_allocation_location",
    "PointerValueTypeRewrite": "storage_rewrite",
    "ThreadSync": "thread_storage_sync",
}
LAYOUT_PASS = "ConvertLayout"  # it asks each operator what a layout means for it
# By file under `src/relax/op/`: each function `InferLayout...`, with its operators.
_LAYOUT_RULES = {
    "image/resize": {"Resize2d": "image.resize2d", "Resize3d": "image.resize3d"},
    "nn/convolution": {
        **{f"Conv{rank}d": f"nn.conv{rank}d" for rank in (1, 2, 3)},
        **{f"Conv{rank}dTranspose": f"nn.conv{rank}d_transpose" for rank in (1, 2, 3)},
    },
    "nn/nn": {
        "BatchNorm": "nn.batch_norm",
        "GroupNorm": "nn.group_norm",
        "InstanceNorm": "nn.instance_norm",
        "LayerNorm": "nn.layer_norm",
        "PRelu": "nn.prelu",
        "RMSNorm": "nn.rms_norm",
        "Softmax": "nn.softmax",
    },
    "nn/pooling": {
        **{f"AdaptiveAvgPool{rank}D": f"nn.adaptive_avg_pool{rank}d" for rank in (1, 2, 3)},
        **{f"Pool{rank}d": f"nn.max_pool{rank}d nn.avg_pool{rank}d" for rank in (1, 2, 3)},
    },
    "tensor/binary": {
        "BinaryEwise": "add atan2 bitwise_and bitwise_or bitwise_xor divide equal floor_divide floor_mod greater "
        "greater_equal left_shift less less_equal log_add_exp logical_and logical_or logical_xor maximum minimum mod "
        "multiply not_equal power right_shift subtract"
    },
    "tensor/index": {"DynStridedSlice": "dynamic_strided_slice", "StridedSlice": "strided_slice"},
    "tensor/manipulate": {
        "Concat": "concat",
        "ExpandDims": "expand_dims",
        "Flip": "flip",
        "GatherElements": "gather_elements",
        "PermuteDims": "permute_dims",
        "Repeat": "repeat",
        "ScatterElements": "scatter_elements",
        "ScatterND": "scatter_nd",
        "Split": "split",
        "Squeeze": "squeeze",
        "Stack": "stack",
        "Tile": "tile",
    },
    "tensor/statistical": {"Statistical": "max mean min prod std sum variance"},
}
LAYOUT_RULES = {
    operator: (f"src/relax/op/{file}.cc", f"InferLayout{rule}")
    for file, rules in _LAYOUT_RULES.items()
    for rule, operators in rules.items()
    for operator in operators.split()
}
UNARY_LAYOUT_RULE = ("src/relax/op/op_common.cc", "InferLayoutUnaryEwise")


def of_pass(name: str, *, has_raised: bool) -> tuple[str, str]:
    """The file and function of one of `PASSES`, or of a TIR pass such as `tirx.UnrollLoop`."""
    if name in PASSES:
        file, function = PASSES[name]
        return f"src/relax/{file}.cc", _RAISING.get(name, function) if has_raised else function
    package, _, function = name.partition(".")
    words = re.findall(r"[A-Z]+(?![a-z])|[A-Z][a-z]+", function)
    return f"src/{package}/transform/{_TIR_FILES.get(function, '_'.join(words).lower())}.cc", function


# The file of each schedule primitive that does not have one of its own name.
_PRIMITIVES = {
    "annotate": "unannotate",
    "block_annotate": "set_scope storage_align unsafe_set_dtype",
    "blockize_tensorize": "blockize tensorize",
    "cache_read_write": "cache_inplace cache_read cache_write reindex reindex_cache_read reindex_cache_write",
    "compute_at": "reverse_compute_at",
    "compute_inline": "fuse_reduction_epilogue reverse_compute_inline",
    "for_kind": "bind parallel unroll vectorize",
    "hide_buffer_access": "unsafe_hide_buffer_access",
    "layout_transformation": "transform_block_layout transform_layout",
    "loop_transformation": "add_unit_loop fuse loop_partition merge reorder split",
    "read_write_at": "read_at write_at",
    "reduction": "decompose_reduction rfactor",
}
_PRIMITIVE_FUNCTIONS = {"reindex": "ReIndex", "rfactor": "RFactor", "unsafe_set_dtype": "UnsafeSetDType"}


def of_primitive(name: str) -> tuple[str, str]:
    file = next((file for file, names in _PRIMITIVES.items() if name in names.split()), name)
    return f"src/s_tir/schedule/primitive/{file}.cc", _PRIMITIVE_FUNCTIONS.get(name, name.title().replace("_", ""))
