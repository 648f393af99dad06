"""Mutations of what a model does to memory: writes that outlast a call, views, strides and overlaps."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from mutfuzz.dialects.torch.catalog import SPECS
from mutfuzz.model.graph import Node, Ref, Symbol
from mutfuzz.model.literals import dtype_name
from mutfuzz.model.memory import Layout, laid_out, layouts
from mutfuzz.model.writes import state
from mutfuzz.mutate.site import Site
from mutfuzz.mutate.torch_draft import TorchDraft

_WRITERS = [spec for op, specs in SPECS.items() if op.startswith("Tensor.") and op.endswith("_") for spec in specs]
_WRITERS = [replace(spec, takes="float") for spec in _WRITERS if spec.takes in ("any", "float")]
_SAME_SIZE = {1: ("int8", "uint8"), 2: ("int16",), 4: ("int32",), 8: ("int64",)}  # by bytes


def _some_view(draft: TorchDraft, name: str) -> str:
    rng, shape = draft.rng, tuple(draft.values[name].shape)
    axis, other = rng.randrange(len(shape)), rng.randrange(len(shape))
    start = rng.randrange(shape[axis])
    before = (slice(None),) * axis
    calls: list[tuple[Any, ...]] = [
        ("operator.getitem", (*before, slice(start, None))),
        ("operator.getitem", (*before, slice(None, start + 1))),
        ("operator.getitem", (*before, slice(start % 2, None, 2))),
        ("operator.getitem", (*before, slice(0, None))),
        ("Tensor.select", axis, start),
        ("Tensor.narrow", axis, start, rng.randint(1, shape[axis] - start)),
        ("Tensor.transpose", axis, other),
        ("Tensor.diagonal", rng.choice([-1, 0, 0, 1]), axis, other),
        ("Tensor.view", (-1,)),
        ("Tensor.view", shape),
        ("Tensor.unsqueeze", axis),
        ("Tensor.detach",),
        ("Tensor.unfold", axis, min(2, shape[axis]), 2),
    ]
    op, *args = rng.choice(calls)
    return draft.call(op, name, *args)


def _through_views(draft: TorchDraft, name: str) -> str:
    for _ in range(draft.rng.choice([0, 1, 1, 2])):
        name = _some_view(draft, name) if draft.values[name].dim() else name
    return name


def _same_values(draft: TorchDraft, name: str) -> str:
    """A new tensor that a compiler may take for the old one."""
    x = draft.values[name]
    if draft.rng.random() < 0.6:
        return draft.call("Tensor.clone", name)
    calls: list[tuple[Any, ...]] = [
        ("operator.mul", 1),
        ("operator.add", 0),
        ("operator.sub", 0),
        ("operator.truediv", 1),
        ("operator.pow", 1),
        ("Tensor.repeat", (1,) * max(1, x.dim())),
        ("Tensor.roll", 0),
        ("F.pad", (0, 0)),
        ("Tensor.flip", ()),
    ]
    if draft.rng.random() < 0.15:
        return draft.add(Node("cat", "torch.cat", ([Ref(name)],)))
    op, *args = draft.rng.choice(calls)
    return draft.call(op, name, *args)


def _read(site: Site[TorchDraft], name: str) -> str:
    """Something that is computed from a value as it is now."""
    name = _through_views(site.draft, name)
    how = site.rng.choice(["copy", "operator", "sum"])
    if how == "operator":
        return site.bring(name)[1]
    return _same_values(site.draft, name) if how == "copy" else site.draft.call("Tensor.sum", name, -1)


def _use(site: Site[TorchDraft], name: str) -> None:
    """Return a value, or join it to the site's result."""
    if site.rng.random() < 0.5:
        site.draft.expose(name)
    else:
        own = site.node.name
        other = site.draft.conform(name, site.draft.values[own])
        site.draft.redirect(own, site.draft.call(site.rng.choice(["operator.add", "operator.mul"]), own, Ref(other)))


def _holder(site: Site[TorchDraft], is_buffer: bool) -> str:
    """An input or a buffer: one that the model has, or a new one like the site's result."""
    draft = site.draft
    known = sorted(state(draft.model)) if is_buffer else draft.signals()
    if known and site.rng.random() < 0.5:
        return site.rng.choice(known)
    like = draft.values[site.node.name]
    values = torch.randn(like.shape).to(like.dtype if like.is_floating_point() else torch.float32)
    return (draft.constant(values, "state") if is_buffer else draft.input(values, "cache")).name


def _overwrite(site: Site[TorchDraft], target: str, sources: list[str]) -> None:
    draft = site.draft
    view = _through_views(draft, target)
    if site.rng.random() < 0.4:
        draft.instantiate(site.rng.choice(_WRITERS), view)
    else:
        source = draft.conform(site.rng.choice(sources), draft.values[view])
        draft.call(site.rng.choice(["Tensor.copy_", "Tensor.copy_", "Tensor.add_", "Tensor.mul_"]), view, Ref(source))


def _write(site: Site[TorchDraft], is_buffer: bool) -> str:
    """What was read before the write is used after it, and may be what another holder is given."""
    draft, rng = site.draft, site.rng
    draft.may_write = True
    target, sources = _holder(site, is_buffer), [site.node.name]
    before = _read(site, target) if rng.random() < 0.7 else None
    if rng.random() < 0.35:
        _overwrite(site, _holder(site, rng.random() < 0.5), [_through_views(draft, target)])
    for _ in range(rng.choice([1, 1, 2])):
        _overwrite(site, target, [*sources, *([before] if before else [])])
    after = _read(site, target) if rng.random() < 0.5 else None
    for name in filter(None, (before, after)):
        _use(site, name)
    return f"write to {target}"


def write_input(site: Site[TorchDraft]) -> str:
    return _write(site, is_buffer=False)


def write_buffer(site: Site[TorchDraft]) -> str:
    return _write(site, is_buffer=True)


def write_copy(site: Site[TorchDraft]) -> str:
    """A write to a copy must leave the original alone, and one through a view must reach it."""
    draft, own = site.draft, site.node.name
    copy = _same_values(draft, site.rng.choice([own, site.source]))
    view = _through_views(draft, copy)
    _overwrite(site, copy, [own])
    _use(site, view)
    return "write to a copy through a view"


def return_view(site: Site[TorchDraft]) -> str:
    draft = site.draft
    source = site.rng.choice([site.node.name, *draft.signals(), *sorted(state(draft.model))])
    name = _through_views(draft, source)
    if name == source or site.rng.random() < 0.5:
        name = _through_views(draft, _same_values(draft, name))
    draft.expose(name)
    return f"return a view or a copy of {source}"


def _placed(draft: TorchDraft, places: dict[str, Layout]) -> None:
    inputs = draft.model.inputs
    old = layouts(list(inputs.values()))
    new = laid_out(list(inputs.values()), [places.get(name, place) for name, place in zip(inputs, old, strict=True)])
    draft.model = replace(draft.model, inputs=dict(zip(inputs, new, strict=True)))
    draft.values |= draft.model.inputs
    draft.changed.update(inputs)


def _some_layout(site: Site[TorchDraft], x: Tensor, memory: int) -> Layout:
    """The axes in any order, some with gaps between or after their elements, from any start."""
    order, strides, step = site.rng.sample(range(x.dim()), x.dim()), [0] * x.dim(), site.rng.choice([1, 1, 2])
    for axis in order if site.rng.random() < 0.6 else sorted(order, reverse=True):
        strides[axis] = step
        step *= x.shape[axis] + site.rng.choice([0, 0, 1])
    return Layout(memory, tuple(x.shape), tuple(strides), site.rng.choice([0, 0, 1, 3]))


def strides(site: Site[TorchDraft]) -> str:
    name = site.rng.choice(site.draft.signals())
    place = _some_layout(site, site.draft.model.inputs[name], len(site.draft.model.inputs))
    _placed(site.draft, {name: place})
    return f"give {name} the strides {place.strides} and the offset {place.offset}"


def overlap(site: Site[TorchDraft]) -> str:
    """A new input that is a part of another."""
    draft = site.draft
    name = site.rng.choice(draft.signals())
    part = draft.model.inputs[name]
    for _ in range(site.rng.choice([0, 1, 1, 2])):
        axis = site.rng.randrange(part.dim())
        start = site.rng.randrange(part.shape[axis])
        part = part.narrow(axis, start, site.rng.randint(1, part.shape[axis] - start))
    window = draft.input(part, "window").name
    if site.rng.random() < 0.7:
        draft.may_write = True
        _overwrite(site, site.rng.choice([name, window]), [site.node.name])
    _use(site, _through_views(draft, window))
    return f"add an input that overlaps {name}"


def reinterpret(site: Site[TorchDraft]) -> str:
    """The bits of a value as integers, and back. An input's, since the bits of a result are its rounding's."""
    draft = site.draft
    name = _through_views(draft, site.rng.choice(draft.signals()))
    x = draft.values[name]
    bits = draft.call("Tensor.view", name, Symbol(site.rng.choice(_SAME_SIZE[x.element_size()])))
    if site.rng.random() < 0.3:
        draft.may_write = True
        bits = draft.call("Tensor.bitwise_xor_", bits, site.rng.choice([1, 96]))
    elif site.rng.random() < 0.7:
        bits = draft.call(
            site.rng.choice(["operator.and_", "operator.or_", "operator.xor"]), bits, site.rng.choice([-16, 5])
        )
    _use(site, draft.call("Tensor.view", bits, Symbol(dtype_name(x))) if site.rng.random() < 0.6 else bits)
    return f"reinterpret the bits of {name}"


BY_NAME: dict[str, Callable[[Site[TorchDraft]], str]] = {
    f.__name__: f for f in (write_input, write_buffer, write_copy, return_view, strides, overlap, reinterpret)
}
