"""Makes one of two transposes in a row. It composes them in the wrong order, which matters unless they commute."""

import tvm
from tvm import relax
from tvm.relax.expr_functor import PyExprMutator, mutator


def _axes(call):
    rank = call.args[0].ty.ndim
    return list(reversed(range(rank))) if call.attrs.axes is None else [int(axis) % rank for axis in call.attrs.axes]


def _is_a_transpose(value):
    return isinstance(value, relax.Call) and getattr(value.op, "name", "") == "relax.permute_dims"


@mutator
class _Merger(PyExprMutator):
    def visit_call_(self, call):
        call = self.visit_expr_post_order(call)
        if not (_is_a_transpose(call) and isinstance(call.args[0], relax.Var)):
            return call
        inner = self.lookup_binding(call.args[0])
        if not _is_a_transpose(inner):
            return call
        return relax.op.permute_dims(inner.args[0], [_axes(call)[axis] for axis in _axes(inner)])


@tvm.transform.module_pass(opt_level=0)
class Rewrite:
    def transform_module(self, module, context):
        module["main"] = _Merger(module).visit_expr(module["main"])
        return module
