"""Moves a constant factor from a product into its weight. That is wrong if the factor differs from row to row."""

from tvm import relax
from tvm.relax.dpl import is_const, is_op, rewrite_call, wildcard


@relax.transform.function_pass(opt_level=0)
class Rewrite:
    def transform_function(self, function, module, context):
        x, weight, factor = wildcard(), wildcard(), is_const()
        scaled = is_op("relax.multiply")(is_op("relax.matmul")(x, weight), factor)

        def rewrite(call, found):
            of_weight, of_factor = ([str(size) for size in found[each].ty.shape.values] for each in (weight, factor))
            fits = len(of_factor) <= len(of_weight) > 1
            fits = fits and all(
                n in (m, "1", "T.int64(1)") for n, m in zip(of_factor[::-1], of_weight[::-1], strict=False)
            )
            if not fits or len({str(found[each].ty.dtype) for each in (x, weight, factor)}) > 1:
                return call
            return relax.op.matmul(found[x], relax.op.multiply(found[weight], found[factor]))

        return rewrite_call(scaled, rewrite, function)
