"""What a pass did to a module."""

from collections.abc import Hashable
from typing import Any

import tvm_ffi
from tvm import relax

from mutfuzz.backends.tvm.interpreter import bindings_of, operator_of
from mutfuzz.dialects.tvmscript.relax.semantics import ELEMENTWISE

_IN_PLACE = "relax.call_tir_inplace"
_VIEWS = {f"relax.{name}" for name in ("reshape", "expand_dims", "squeeze", "flatten", "permute_dims")}
_CONSTANT, _ELEMENT = "a constant", "an element of a tuple"
_POSSIBLE_VIEW, _TEMPORARY = "what may become a view", "a temporary"


def has_changed(before: Any, after: Any) -> bool:
    return not (before.same_as(after) or tvm_ffi.structural_equal(before, after))


def _calls(mod: Any) -> dict[Hashable, str]:
    """The operator of each call in `main`, by a key that is equal for calls that compute alike from the inputs."""
    main = mod["main"]
    keys: dict[Any, Hashable] = {parameter: i for i, parameter in enumerate(main.params)}

    def key(value: Any) -> Hashable:
        if isinstance(value, relax.Var):
            return keys.get(value)
        if isinstance(value, relax.Tuple):
            return tuple(map(key, value.fields))
        if isinstance(value, relax.TupleGetItem):
            return key(value.tuple_value), value.index
        if isinstance(value, relax.Call):
            attributes = tvm_ffi.structural_hash(value.attrs)
            return hash((getattr(value.op, "name", None), attributes, *map(key, value.args)))
        return int(tvm_ffi.structural_hash(value))

    calls = {}
    for binding in bindings_of(main):
        keys[binding.var] = key(binding.value)
        if name := operator_of(binding):
            calls[keys[binding.var]] = name.removeprefix("relax.")
    return calls


def rewritten(before: Any, after: Any) -> frozenset[str]:
    """The operators whose result is computed in another way afterwards, or no longer."""
    kept = _calls(after)
    return frozenset(name for key, name in _calls(before).items() if key not in kept)


def _origin(value: Any, bindings: dict[Any, Any]) -> str:
    """Whose memory a value has."""
    while value in bindings and isinstance(bindings[value].value, relax.Var):
        value = bindings[value].value
    source = bindings[value].value if value in bindings else value
    if isinstance(source, relax.TupleGetItem):
        return _ELEMENT
    if not relax.analysis.all_vars(source):
        return _CONSTANT
    operator = (operator_of(bindings[value]) or "") if value in bindings else ""
    if operator == _IN_PLACE or operator.removeprefix("relax.") in ELEMENTWISE or not operator:
        return _TEMPORARY
    moved = _origin(source.args[0], bindings)
    return moved if moved in (_CONSTANT, _ELEMENT) and operator in _VIEWS else _POSSIBLE_VIEW


def overwritten(mod: Any) -> str:
    """The riskiest kind of memory that a call writes over in place; empty if none does."""
    bindings = {binding.var: binding for binding in bindings_of(mod["main"])}
    calls = (binding.value for binding in bindings.values() if operator_of(binding) == _IN_PLACE)
    origins = {_origin(call.args[1][int(i)], bindings) for call in calls for i in call.attrs.inplace_indices if i >= 0}
    return next((kind for kind in (_CONSTANT, _ELEMENT, _POSSIBLE_VIEW, _TEMPORARY) if kind in origins), "")
