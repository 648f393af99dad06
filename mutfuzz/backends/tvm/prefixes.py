"""A Relax module cut off after each of its operators, to learn at which one a pass goes wrong."""

from collections.abc import Iterator
from typing import Any

import tvm
from tvm import relax


def prefixes(mod: Any) -> Iterator[tuple[str, Any]]:
    """Each operator's name, with the module that ends in it."""
    main = mod["main"]
    blocks = list(main.body.blocks)
    for b, block in enumerate(blocks):
        bindings = list(block.bindings)
        for i, binding in enumerate(bindings):
            if isinstance(binding.value, relax.Call) and isinstance(binding.value.op, tvm.ir.Op):
                result = relax.Var("result", binding.var.ty)
                last = type(block)([*bindings[: i + 1], relax.VarBinding(result, binding.var)])
                prefix = mod.clone()
                prefix["main"] = relax.Function(
                    main.params, relax.SeqExpr([*blocks[:b], last], result), result.ty, main.is_pure, main.attrs
                )
                yield str(binding.value.op.name), relax.transform.Normalize()(prefix)
