"""Which passes each of the mutator's patterns is for, and the ways in that keep it intact.

The ONNX exporter folds constants, norms and repeated values itself. Decomposing an exported program turns products
into `mm` and `bmm` between reshapes, and norms into arithmetic.
"""

from mutfuzz.backends.base import Feed

_AS_WRITTEN = {("fx", True): 1.0, ("export", False): 1.0}
_UNDECOMPOSED = {("onnx", True): 2.5, **_AS_WRITTEN}
_ANY = {("onnx", True): 2.5, ("export", False): 1.5, ("export", True): 0.8, ("fx", True): 0.5}
_SYMBOLIC = {("onnx", True): 1.5, ("export", False): 1.0}
_FUSED = {2: 0.25}
_IN_PLACE = "DataflowUseInplaceCalls"
_GROUPED = "LegalizeOps AnnotateTIROpPattern FuseOps"  # leaves private functions, which other passes work on

FEEDS = {
    "product_chain": Feed({"AdjustMatmulOrder": 1, "FuseTransposeMatmul": 0.2}, _UNDECOMPOSED, _FUSED, off_host=0.3),
    "product_of_sum": Feed({"ExpandMatmulOfSum": 1}, _UNDECOMPOSED, _FUSED, off_host=0.3),
    "product_of_gather": Feed({"ReorderTakeAfterMatmul": 1}, _UNDECOMPOSED, _FUSED, off_host=0.3),
    "product_of_transpose": Feed(
        {"FuseTransposeMatmul": 1, "ToMixedPrecision": 0.2}, _UNDECOMPOSED, _FUSED, off_host=1
    ),
    "parallel_products": Feed(
        {"CombineParallelMatmul": 1, "TopologicalSort": 0.1}, _UNDECOMPOSED, {3: 0.1}, off_host=0.2
    ),
    "joined_transposes": Feed({"ReorderPermuteDimsAfterConcat": 1}, _UNDECOMPOSED, _FUSED, off_host=0.2),
    "moves": Feed({"RemoveRedundantReshape": 0.3, _IN_PLACE: 0.4}, _ANY, {0: 0.5, 2: 0.8}, off_host=0.4),
    "twins": Feed(
        {
            "EliminateCommonSubexpr": 0.6,
            "LegalizeOps EliminateCommonSubexpr CanonicalizeBindings DeadCodeElimination": 0.3,
            f"{_GROUPED} ExpandTupleArguments RemoveUnusedOutputs": 0.15,
        },
        _AS_WRITTEN,
        {3: 0.6},
    ),
    "constants": Feed({"FoldConstant": 0.7, f"FoldConstant {_IN_PLACE}": 0.4}, _AS_WRITTEN, {2: 0.3}),
    "temporaries": Feed(
        {
            _IN_PLACE: 1,
            "TopologicalSort": 0.15,
            "EliminateCommonSubexpr": 0.05,
            "ToNonDataflow ConvertToDataflow": 0.05,
            f"{_GROUPED} InlinePrivateFunctions": 0.1,
            f"{_GROUPED} ExpandTupleArguments RemoveUnusedOutputs": 0.1,
        },
        _ANY,
        {2: 0.3, 3: 0.4},
        off_host=0.1,
    ),
    "convolution": Feed({"ConvertLayout": 1, "ToMixedPrecision": 0.35}, _ANY, {2: 0.1, 3: 0.1}, off_host=0.15),
    "normalized_convolution": Feed(
        {"FoldBatchnormToConv2D": 1, "DecomposeOpsForInference": 0.6, "ConvertLayout": 0.3},
        _ANY,
        {3: 0.3},
        off_host=0.1,
    ),
    "heavy": Feed({"ToMixedPrecision": 0.15}, _ANY, {0: 0.3, 2: 1}, off_host=3),
    "derived_sizes": Feed(
        {f"{_GROUPED} RemoveUnusedParameters": 0.5}, _SYMBOLIC, {0: 0.2, 2: 1}, off_host=0.5, is_symbolic=True
    ),
    "curves": Feed({"FastMathTransform": 1}, _ANY, {4: 0.1}, off_host=0.3),
}
