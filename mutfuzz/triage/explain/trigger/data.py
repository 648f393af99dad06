"""Changes to the dtypes and values of a model's tensors."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor

from mutfuzz.dialects.any import dialect_of
from mutfuzz.model import edit
from mutfuzz.model.graph import Model
from mutfuzz.model.kinds import MIXED, NOT_FINITE
from mutfuzz.model.literals import dtype_name
from mutfuzz.model.values import tensors_in
from mutfuzz.triage.explain.trigger.change import Case, Change
from mutfuzz.triage.reduce.problem import has_large_inputs

_MOST_MOVED = 3  # tensors that are tried as constants instead of inputs, or the other way round


def converted(model: Model, old: torch.dtype, new: torch.dtype) -> Model:
    return edit.map_tensors(model, lambda tensor: tensor.to(new) if tensor.dtype == old else tensor)


def has_negative_integers(tensor: Tensor) -> bool:
    return not tensor.is_floating_point() and tensor.dtype.is_signed and bool((tensor < 0).any())


def not_negative(tensor: Tensor) -> Tensor:
    """A negative index becomes the one that is as far from the other end, which is in bounds too."""
    return torch.where(tensor < 0, -1 - tensor, tensor) if has_negative_integers(tensor) else tensor


def near_zero(model: Model) -> Model:
    return _with_floats(model, lambda x: (x - x.mean()).clamp(-3, 3))


def _with_floats(model: Model, change: Callable[[Tensor], Tensor]) -> Model:
    return edit.with_inputs(model, {k: change(x) if x.is_floating_point() else x for k, x in model.inputs.items()})


def with_tensor(model: Model, name: str, tensor: Tensor) -> Model:
    if name in model.inputs:
        return replace(model, inputs=model.inputs | {name: tensor})
    return replace(model, constants=model.constants | {name: tensor})


def dtypes(case: Case) -> Iterator[Change]:
    """Indices cannot be floats, so the reference rejects that change of theirs."""
    is_mixed = _mixes_dtypes(case)
    data = next(iter(case.given.values()), None)
    for old, name in {x.dtype: name for name, x in reversed(case.given.items()) if x.dtype != torch.float32}.items():
        words = dtype_name(case.given[name])
        holder = "dtype" if data is not None and data.dtype == old else case.tensor(name)
        is_narrow_integer = not old.is_floating_point and old != torch.int64
        for new in (torch.float32, torch.int64) if is_narrow_integer else (torch.float32,):
            text = f"with {str(new).removeprefix('torch.')} for {words}"
            change = Change(f"dtype {words}", text, f"{holder} is {words}", partial(converted, old=old, new=new))
            if is_mixed:
                all_types = " and ".join(dict.fromkeys(map(dtype_name, case.given.values())))
                yield replace(change, topic=MIXED, condition=f"operands mix {all_types}", traits=frozenset({MIXED}))
            else:
                yield replace(change, traits=frozenset({words}))


def _mixes_dtypes(case: Case) -> bool:
    elementwise = (node for node in case.operators if node.family in dialect_of(case.model).elementwise)
    operands = (tensors_in([case.values[name] for name in node.operands]) for node in elementwise)
    by_argument = {(case.tensor(name), x.dtype) for name, x in case.given.items() if case.tensor(name).startswith("`")}
    has_a_mixed_list = len(by_argument) > len(dict(by_argument))
    return has_a_mixed_list or any(len({x.dtype for x in tensors} - {torch.bool}) > 1 for tensors in operands)


def values(case: Case) -> Iterator[Change]:
    for name, tensor in case.given.items():
        if has_negative_integers(tensor):
            words = case.tensor(name)
            text, condition = f"with no negative number in {words}", f"{words} holds a negative number"
            yield Change(f"sign {name}", text, condition, partial(with_tensor, name=name, tensor=not_negative(tensor)))
    floats = [x for x in case.model.inputs.values() if x.is_floating_point()]
    if not (floats and case.symptom.is_measured):
        return
    if not all(x.isfinite().all() for x in floats):
        tests = {"NaN": torch.isnan, "infinity": torch.isinf}
        kind = " or ".join(name for name, test in tests.items() if any(test(x).any() for x in floats))
        finite = partial(_with_floats, change=lambda x: x.nan_to_num(0.75, 1.75, -1.75))
        yield Change("values", "with finite values", f"the input holds {kind}", finite, traits=frozenset({NOT_FINITE}))
    elif has_large_inputs(case.model):
        condition = f"the input has large values (up to {max(float(x.abs().max()) for x in floats if x.numel()):.3g})"
        yield Change("values", "with inputs near zero", condition, near_zero, traits=frozenset({"large"}))
    moved = partial(_with_floats, change=_moved_a_little)
    yield Change("values", "with each value moved a little", f"the input holds {_exact_values(floats)}", moved)


def _moved_a_little(x: Tensor) -> Tensor:
    """No value is round afterwards, and no two are equal."""
    return x + (torch.rand(x.shape, generator=torch.Generator().manual_seed(0)) * 0.1 + 0.013).to(x.dtype)


def _exact_values(floats: list[Tensor]) -> str:
    if any((x == 0).any() for x in floats):
        return "exact values such as 0"
    return "round or equal values" if any(len(x.unique()) < x.numel() for x in floats) else "particular values"


def signs(case: Case) -> Iterator[Change]:
    if case.symptom.is_measured and any(x.is_floating_point() and (x < 0).any() for x in case.model.inputs.values()):
        positive = partial(_with_floats, change=torch.abs)
        yield Change("values", "with no negative value", "the input has negative values", positive)


def constants(case: Case) -> Iterator[Change]:
    """Importers and passes have branches of their own for values that they know."""
    model = case.model
    for name in list(model.constants)[:_MOST_MOVED]:
        words = case.tensor(name)
        condition = "an operand is a constant" if words == "a constant" else f"{words} is a constant"
        if not any(operand in model.inputs for node in model.operators for operand in node.operands):
            condition = "every operand is a constant"
        yield Change("constant", f"with {words} as an input", condition, partial(_moved, name=name))
    for name in list(model.inputs)[1 : 1 + _MOST_MOVED]:
        words = case.tensor(name)
        condition = "it has several inputs" if words == "an input" else f"{words} is not a constant"
        yield Change("input", f"with {words} as a constant", condition, partial(_moved, name=name))


def _moved(model: Model, name: str) -> Model:
    """From the inputs to the constants, or back."""
    inputs, constants = dict(model.inputs), dict(model.constants)
    source, destination = (inputs, constants) if name in inputs else (constants, inputs)
    destination[name] = source.pop(name)
    return replace(model, inputs=inputs, constants=constants)
