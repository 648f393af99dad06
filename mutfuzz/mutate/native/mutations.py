"""The mutations that need to know ONNX: those that every dialect has in its own way, and what no exporter writes."""

import random
from collections.abc import Callable
from dataclasses import replace

import torch

from mutfuzz.dialects.onnx import catalog
from mutfuzz.dialects.onnx.catalog.attributes import free_value
from mutfuzz.dialects.onnx.catalog.call import Call, Offer
from mutfuzz.model.edit import substitute
from mutfuzz.model.graph import Ref
from mutfuzz.model.literals import to_array
from mutfuzz.model.text import describe, literal
from mutfuzz.mutate import mutations
from mutfuzz.mutate.families import ON_SIZES
from mutfuzz.mutate.mutations import WEIGHT_EDITS
from mutfuzz.mutate.native import operands
from mutfuzz.mutate.native.draft import OnnxDraft
from mutfuzz.mutate.native.operands import Form
from mutfuzz.mutate.recipe import Ask
from mutfuzz.mutate.site import Site, with_activations
from mutfuzz.support.log import dropping

_SMALL_MODEL = 40  # nodes; a larger one is a whole network, which is never given up
_FOLDED_SHARE = 0.15
_READ_SHARE = 0.2
_MOST_DRAWS = 30
_LARGE_SIZES = (17, 33, 40, 65, 130)  # the reference evaluator is slow


def argument(site: Site[OnnxDraft]) -> str:
    """One attribute that depends on no other; or else all of the call anew, but for its first operand."""
    node, draft = site.node, site.draft
    drawn = draft.draw(node.label, draft.offer(node.operands[0]))
    if not drawn.free or site.rng.random() < 0.4:
        return mutations.replace_operator(replace(site, family=node.label))
    key = site.rng.choice(drawn.free)
    old, new = node.kwargs.get(key), free_value(drawn.schema, key, draft.values[node.operands[0]].dim(), site.rng)
    if old == new:
        raise ValueError("no change")
    draft.model = substitute(draft.model, replace(node, kwargs=node.kwargs | {key: new}))
    draft.changed.add(node.name)
    return f"{node.label} {key} {'default' if old is None else literal(old)} -> {literal(new)}"


def _with_operand(site: Site[OnnxDraft], position: int, new: str) -> None:
    args = (*site.node.args[:position], Ref(new), *site.node.args[position + 1 :])
    site.draft.model = substitute(site.draft.model, replace(site.node, args=args))
    site.draft.changed.add(site.node.name)


def weights(site: Site[OnnxDraft]) -> str:
    constants, args = site.draft.model.constants, site.node.args
    position = site.rng.choice([i for i, arg in enumerate(args) if arg and arg.name in constants])
    weight, how = constants[args[position].name], site.rng.choice(list(WEIGHT_EDITS))
    if not weight.is_floating_point():
        raise ValueError("no weight")
    _with_operand(site, position, site.draft.constant(WEIGHT_EDITS[how](weight), args[position].name).name)
    return f"{how} its operand {position}"


def operand(site: Site[OnnxDraft]) -> str:
    """The same numbers, given in another form."""
    draft, args = site.draft, site.node.args
    position = site.rng.choice([i for i, arg in enumerate(args) if arg and arg.name in draft.model.constants])
    tensor = draft.values[args[position].name]
    forms = [Form.INPUT, Form.CONSTANT_NODE, *[Form.SHAPE_ARITHMETIC] * (2 if tensor.dtype == torch.int64 else 0)]
    form = site.rng.choice(forms)
    draft.position -= 1
    _with_operand(site, position, operands.tensor_as(draft, to_array(tensor), "operand", form))
    return f"give its operand {position} as {form.name.lower().replace('_', ' ')}"


def opset(site: Site[OnnxDraft]) -> str:
    old, new = site.draft.opset, catalog.some_opset(site.node.label, site.rng)
    if old == new:
        raise ValueError("no change")
    site.draft.relabel(new)
    return f"opset {old} -> {new}"


def conv_norm(site: Site[OnnxDraft]) -> str:
    conv, result = site.draft.bring(site.rng.choice(["Conv", "Conv", "ConvTranspose"]), site.node.name)
    norms = ["BatchNormalization", "BatchNormalization", "InstanceNormalization", "LayerNormalization"]
    norm, result = site.draft.bring(site.rng.choice(norms), result)
    site.draft.redirect(site.node.name, result)
    return f"insert {describe(conv)} and {describe(norm)} after it"


def subgraph(site: Site[OnnxDraft]) -> str:
    return mutations.insert(replace(site, family=site.rng.choice(["If"] * 8 + ["Loop", "Scan"])))


def _afresh(site: Site[OnnxDraft], operator: str) -> torch.Tensor:
    """Gives up the window for an empty model in any of the operator's opsets. Its activations remain."""
    if len(site.draft.model.nodes) > _SMALL_MODEL:
        raise ValueError("a whole network")
    seen: torch.Tensor = site.draft.values[site.node.name]
    site.draft.restart(catalog.some_opset(operator, site.rng))
    return seen


def _signal(site: Site[OnnxDraft], seen: torch.Tensor) -> str:
    shape = [site.rng.randint(2, 5) for _ in range(site.rng.choice([1, 2, 3, 4, 4]))]
    return site.draft.input(with_activations(torch.randn(shape), seen), "x").name


def _end(draft: OnnxDraft, name: str) -> None:
    main = draft.made_to_vary(name)
    draft.model = replace(draft.model, outputs=(main, *draft.model.outputs))


def operator(site: Site[OnnxDraft]) -> str:
    """One call of any version of an operator, on operands of the sizes and types that suit it."""
    draft, name = site.draft, site.family.removeprefix("onnx.")
    seen = _afresh(site, name)
    if name in catalog.CONTROL:
        node, result = draft.bring(name, _signal(site, seen))
    else:
        is_folded = site.rng.random() < _FOLDED_SHARE
        node = draft.place(draft.draw(name, None), form=Form.INITIALIZER if is_folded else None)
        result = draft.results(node)
    if draft.values[result].is_floating_point() and site.rng.random() < _READ_SHARE:  # which needs its type
        result = draft.write("Neg", result)
    _end(draft, result)
    return f"grow {describe(node)} in opset {draft.opset}"


def call(site: Site[OnnxDraft]) -> str:
    """`operator`, in the opset and with the attribute, input or size that is asked for."""
    draft, name, ask = site.draft, site.family.removeprefix("onnx."), site.detail
    assert isinstance(ask, Ask)
    if name in catalog.CONTROL:
        return operator(site)
    draft.restart(ask.version)
    for _ in range(_MOST_DRAWS):
        with dropping("the draw came to nothing", ValueError, LookupError):
            drawn = draft.draw(name, _large_offer(draft.draw(name, None), site.rng) if ask.is_large else None)
            if not ask.argument or drawn.departs_in(ask.argument):
                break
    else:
        raise ValueError("no such call")
    node = draft.place(drawn, form=Form.INITIALIZER if site.rng.random() < _FOLDED_SHARE else None)
    _end(draft, draft.results(node))
    return f"call {describe(node)} in opset {draft.opset}"


def _large_offer(usual: Call, rng: random.Random) -> Offer:
    first = usual.operands[0].arrays[0]
    shape = list(first.shape)
    shape[rng.choice([-1, rng.randrange(len(shape))])] = rng.choice(_LARGE_SIZES)
    return Offer(tuple(shape), first.dtype.name)


def disputed_operator(site: Site[OnnxDraft]) -> str:
    """The same for ONNX Runtime as the compiler under test: where it departs from the evaluator, it may be wrong."""
    site.draft.needs_agreement = False
    return operator(site)


def shape_arithmetic(site: Site[OnnxDraft]) -> str:
    """Operators on a tensor's sizes, which importers compute themselves, and one that makes a tensor of the result."""
    draft, rng = site.draft, site.rng
    steps = rng.choices(ON_SIZES, k=rng.choice([1, 1, 2, 2, 3]))
    x = _signal(site, _afresh(site, steps[0]))
    value = shape = draft.write("Shape", x)
    for step in steps:
        if step in ("Add", "Sub", "Mul", "Div", "Equal", "Concat") and rng.random() < 0.3:  # of two such values
            other = shape if draft.values[value].dim() else draft.write("Gather", shape, indices=0)
            value = draft.write(step, value, other, **({"axis": 0} if step == "Concat" else {}))
        else:
            value = draft.bring(step, value, as_it_is=True)[1]
        if draft.values[value].dtype == torch.bool:
            value = draft.write("Where", value, draft.constant(torch.ones_like(draft.values[shape])).name, shape)
    _end(draft, _sized_by(draft, value, x))
    return f"grow arithmetic on sizes: {', '.join(node.label for node in draft.model.operators)}"


def _sized_by(draft: OnnxDraft, name: str, x: str) -> str:
    sizes = draft.values[name]
    is_shape = sizes.dtype == torch.int64 and sizes.numel() <= 5 and bool((sizes >= 0).all())
    if is_shape and sizes.dim() == 1 and draft.rng.random() < 0.7:
        if draft.rng.random() < 0.4:
            return draft.write("ConstantOfShape", name)
        return draft.write("Expand", draft.input(torch.randn(draft.rng.choice([(), (1,)])), "fill").name, name)
    if is_shape and sizes.dim() == 0 and draft.rng.random() < 0.6:
        return draft.write("Range", draft.scalar(0, name), name, draft.scalar(draft.rng.choice([1, 2]), name))
    return name if draft.rng.random() < 0.5 else draft.joined(x, name)


BY_NAME: dict[str, Callable[[Site[OnnxDraft]], str]] = {
    **mutations.BY_NAME,
    **{f.__name__: f for f in (argument, weights, conv_norm, operand, opset, subgraph)},
    **{f.__name__: f for f in (operator, call, disputed_operator, shape_arithmetic)},
}
