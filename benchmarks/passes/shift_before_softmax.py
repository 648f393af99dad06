"""Drops a shift ahead of a softmax if it is the same along the axis. It looks at the last axis, whichever that is."""

from tvm import relax
from tvm.relax.dpl import is_op, rewrite_call, wildcard

X, SHIFT = wildcard(), wildcard()
PATTERN = is_op("relax.nn.softmax")((is_op("relax.add") | is_op("relax.subtract"))(X, SHIFT))


def _rewrite(call, found):
    x, shift = found[X], found[SHIFT]
    sizes = [str(size) for size in shift.ty.shape.values]
    is_level = not sizes or sizes[-1] in ("1", "T.int64(1)")
    keeps_the_type = str(x.ty) == str(call.args[0].ty)
    return relax.op.nn.softmax(x, call.attrs.axis) if is_level and keeps_the_type else call


@relax.transform.function_pass(opt_level=0)
def Rewrite(function, module, context):
    return rewrite_call(PATTERN, _rewrite, function)
