"""Changes to the ranks and sizes of a model's tensors."""

import itertools
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor

from mutfuzz.dialects.any import dialect_of, refit
from mutfuzz.dialects.sizes import with_sizes
from mutfuzz.model import edit
from mutfuzz.model.graph import Model, leaves
from mutfuzz.model.kinds import EMPTY, EXTENTS
from mutfuzz.triage.explain.trigger.change import Case, Change
from mutfuzz.triage.explain.trigger.data import with_tensor

ONE = "one"  # the topic of sizes of 1
_GROWN = 3  # what a size of 1 becomes
_ROOMY = 8
_DEGENERATE = frozenset({EMPTY, "rank", "relation"})


def not_empty(tensor: Tensor) -> Tensor:
    return tensor if tensor.numel() else tensor.new_ones([size or 2 for size in tensor.shape])


def toward_the_usual(case: Case) -> Iterator[Change]:
    """Converters and kernels have branches of their own for sizes of 0 and 1, and for scalars and vectors."""
    if any(not x.numel() for x in case.given.values()):
        filled = partial(edit.map_tensors, change=not_empty)
        yield Change(EMPTY, "with no size of 0", "an input has a size of 0", filled, traits=frozenset({EMPTY}))
    yield from _of_low_ranks(case)
    yield from _of_relations(case)
    yield from _of_ones(case)


def _of_low_ranks(case: Case) -> Iterator[Change]:
    dialect = dialect_of(case.model)
    for name, x in case.given.items():
        if x.dim() > 1 or (name in case.model.constants and dialect.is_size(x) and x.dim()):
            continue
        words, kind, bigger = case.tensor(name), *(("a vector", "a matrix") if x.dim() else ("a scalar", "a vector"))
        traits = frozenset({f"rank {x.dim()}"} if name == next(iter(case.given)) else ())
        for new in (x[None], x[..., None]):
            change = partial(with_tensor, name=name, tensor=new)
            yield Change("rank", f"with {bigger} for {words}", f"{words} is {kind}", change, traits=traits)


def _of_relations(case: Case) -> Iterator[Change]:
    """A window that is as large as its input would only hide a mistake about an argument such as the stride."""
    for node in case.operators:
        operands = [name for name in dict.fromkeys(node.operands) if name in case.given]
        is_elementwise = node.family in dialect_of(case.model).elementwise
        arguments = frozenset(() if is_elementwise else (f"{node.name} {key}" for key in node.kwargs))
        for first, second in itertools.permutations(operands, 2):
            large, small = case.given[first].shape, case.given[second].shape
            if len(large) != len(small) or large == small or any(map(int.__lt__, large, small)):
                continue
            text = f"with {case.tensor(second)} as large as {case.tensor(first)}"
            condition = f"{case.tensor(second)} is smaller than {case.tensor(first)}"
            condition = "operands are broadcast" if is_elementwise else condition
            for shape in _growths(small, large):
                grown = partial(_reshaped, old=small, new=shape)
                yield Change("relation", text, condition, grown, traits=frozenset({"mixed shapes"}), unless=arguments)


def _growths(small: torch.Size, large: torch.Size) -> list[tuple[int, ...]]:
    """Along every axis, and then along all but one: repeated indices along an operator's own axis may race."""
    differing = [axis for axis, (a, b) in enumerate(zip(small, large, strict=True)) if a != b]
    but_one = [(*large[:axis], small[axis], *large[axis + 1 :]) for axis in differing]
    return [tuple(large), *(but_one if len(differing) > 1 else ())]


def _reshaped(model: Model, old: torch.Size, new: tuple[int, ...]) -> Model:
    """Tensors of one shape, such as indices and their updates, mostly have to stay so."""
    return edit.map_tensors(model, lambda tensor: edit.resized(tensor, new) if tensor.shape == old else tensor)


def _of_ones(case: Case) -> Iterator[Change]:
    """A batch of one is usual, so it comes last."""
    shapes = [x.shape for x in case.model.inputs.values()]
    rank = max(map(len, shapes), default=0)
    ones = {axis for shape in shapes for axis, size in enumerate(shape) if size == 1}
    groups = {"a spatial size": ones - {0, 1}, "the size of axis 1": ones & {1}, "the size of axis 0": ones & {0}}
    if rank > 2:
        groups = dict(zip(("a spatial size", "the number of channels", "the batch size"), groups.values(), strict=True))
    for words, axes in groups.items():
        if axes:
            grown = partial(with_sizes, size=partial(_grown, axes=axes))
            yield Change(ONE, f"with {words} above 1", f"{words} is 1", grown, unless=_DEGENERATE)


def _grown(axis: int, size: int, axes: set[int]) -> int:
    return _GROWN if axis in axes and size == 1 else size


def others(case: Case) -> Iterator[Change]:
    """Other sizes and ranks, each of which is as usual as the present one."""
    x = next(iter(case.model.inputs.values()), None)
    if x is None or not x.dim():
        return
    yield from _of_multiples(case, x)
    if x.dim() > 3 and len(set(x.shape[2:])) > 1:
        square = partial(with_sizes, size=lambda axis, size: max(x.shape[2:]) if axis > 1 else size)
        yield Change("size", "with equal spatial sizes", "height and width differ", square)
    if x.dim() > 1 and len(x) > 1:
        single = partial(with_sizes, size=lambda axis, size: size if axis else 1)
        yield Change("size", "with a batch size of 1", "the batch size is above 1", single)
    for shift in (1, -1) if len(x) == 1 else (1,):
        condition = f"the input has {x.dim()} axes rather than {x.dim() + shift}"
        yield Change("rank", f"with {x.dim() + shift} axes", condition, partial(_with_leading_axis, shift=shift))
    for text, step in (("one longer", 1), ("longer", _ROOMY)):
        size = partial(_longer, first_axis=2 if x.dim() > 2 else x.dim() - 1, step=step)
        shape = [size(axis, n) for axis, n in enumerate(x.shape)]
        condition = f"the input is {_shape(x.shape)} rather than {_shape(shape)}"
        yield Change("size", f"with {text} last axes", condition, partial(with_sizes, size=size))


def _longer(axis: int, size: int, first_axis: int, step: int) -> int:
    """The next multiple of `step`."""
    return step * (size // step + 1) if axis >= first_axis else size


def _shape(sizes: torch.Size | list[int]) -> str:
    return "x".join(map(str, sizes)) if len(sizes) > 1 else f"of length {sizes[0]}"


def _of_multiples(case: Case, x: Tensor) -> Iterator[Change]:
    for node in case.operators:
        for key in (EXTENTS | {"output_size"}) - {"axes", "axis", "dim", "dims"} & node.kwargs.keys():
            counts = [item for item in leaves(node.kwargs[key]) if type(item) is int and item > 0]
            counts *= x.dim() - 2 if len(counts) == 1 else 1
            if len(counts) == x.dim() - 2 and any(n % count for n, count in zip(x.shape[2:], counts, strict=True)):
                words = case.argument(node, key)
                text, condition = f"with a multiple of {words} as the size", f"the size is no multiple of {words}"
                yield Change("size", text, condition, partial(with_sizes, size=partial(_multiple, counts=counts)))


def _multiple(axis: int, size: int, counts: list[int]) -> int:
    return size + -size % counts[axis - 2] if 2 <= axis < 2 + len(counts) else size


def _with_leading_axis(model: Model, shift: int) -> Model:
    """With one more of size 1, or without the first."""
    rank = max(x.dim() for x in model.inputs.values())
    inputs = {k: x if x.dim() < rank else x[None] if shift > 0 else x[0] for k, x in model.inputs.items()}
    return refit(replace(model, inputs=inputs, symbols={}))
