"""A Relax module cut off after one of its operators, to learn at which one a step goes wrong."""

from collections.abc import Callable, Iterator
from typing import Any

from tvm import relax

from mutfuzz.backends.tvm.interpreter import bindings_of, operator_of


def operators(mod: Any) -> Iterator[tuple[str, Any]]:
    """Each operator's name, with its binding."""
    return ((name, binding) for binding in bindings_of(mod["main"]) if (name := operator_of(binding)))


def ending_in(mod: Any, last: Any, reader: Callable[[Any], Any] | None = None) -> Any:
    """The module that returns what the binding `last` computes, or what `reader` makes of that."""
    main, blocks = mod["main"], []
    value = relax.BlockBuilder().normalize(reader(last.var)) if reader else last.var
    result = relax.Var("result", value.ty)
    for block in main.body.blocks:
        bindings = list(block.bindings)
        end = next((i for i, binding in enumerate(bindings) if binding.same_as(last)), None)
        if end is not None:
            blocks.append(type(block)([*bindings[: end + 1], relax.VarBinding(result, value)]))
            break
        blocks.append(block)
    prefix = mod.clone()
    prefix["main"] = relax.Function(main.params, relax.SeqExpr(blocks, result), result.ty, main.is_pure, main.attrs)
    return relax.transform.Normalize()(prefix)
