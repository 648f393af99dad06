"""The mutations. Each edits a draft and says what it did; one that does not apply raises, and is drawn again."""

import random
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from mutfuzz.dialects.torch import ops
from mutfuzz.dialects.torch.catalog import FAMILIES, SPECS
from mutfuzz.dialects.torch.catalog.spec import At, Spec, draw
from mutfuzz.model.edit import cast, resized, substitute
from mutfuzz.model.graph import Model, Node, Ref, leaves
from mutfuzz.model.literals import dtype_name
from mutfuzz.model.text import describe, literal
from mutfuzz.mutate.draft import Draft


@dataclass(frozen=True)
class Site:
    draft: Draft
    rng: random.Random
    node: Node  # an operator with one tensor as its result; new nodes go right after it
    family: str
    donor: Callable[[], Model]  # a window of another seed

    @property
    def source(self) -> str:
        """The node's first operand that is not a constant."""
        return next(name for name in self.node.operands if name not in self.draft.model.constants)

    def spec(self) -> Spec:
        """A spelling of the family, more often one that takes the value as it is."""
        rank = self.draft.values[self.node.name].dim()
        specs = FAMILIES[self.family]
        return self.rng.choices(specs, [3 if spec.rank in (None, rank) else 1 for spec in specs])[0]

    def merge(self, name: str) -> str:
        """Join another value to the node's result, for the node's readers."""
        own = self.node.name
        other = self.draft.conform(name, self.draft.values[own])
        how = self.rng.choice(["add", "add", "mul", "cat"])
        if how == "cat":
            joined = self.draft.add(Node("cat", "torch.cat", ([Ref(own), Ref(other)], 1)))
        else:
            joined = self.draft.call(f"operator.{how}", own, Ref(other))
        self.draft.redirect(own, joined)
        return how


def argument(site: Site) -> str:
    node, draft = site.node, site.draft
    shape = tuple(draft.values[site.source].shape)
    spec = site.rng.choice([spec for spec in SPECS[node.op] if spec.rank in (None, len(shape))])
    at = At(site.rng, shape, dict(node.kwargs))
    positions = [
        i for i, arg in enumerate(node.args[: len(spec.args)]) if not any(isinstance(v, Ref) for v in leaves(arg))
    ]
    keys: list[str | int] = [*spec.required, *spec.optional, *positions]
    key = site.rng.choice(keys)
    draft.position -= 1
    if isinstance(key, int):
        old, new = node.args[key], draft.realize(draw(spec.args[key], at), site.source)
        node = replace(node, args=(*node.args[:key], new, *node.args[key + 1 :]))
    else:
        old = node.kwargs.get(key, ops.defaults(node.op).get(key, "default"))
        new = draft.realize(draw({**spec.required, **spec.optional}[key], at), site.source)
        node = replace(node, kwargs=ops.without_defaults(node.op, {**node.kwargs, key: new}))
    if old == new or (node.args, node.kwargs) == (site.node.args, site.node.kwargs):
        raise ValueError("no change")
    draft.model = substitute(draft.model, node)
    draft.changed.add(node.name)
    return f"{node.label} {f'argument {key}' if isinstance(key, int) else key} {literal(old)} -> {literal(new)}"


def insert(site: Site) -> str:
    node, result = site.draft.instantiate(site.spec(), site.node.name)
    site.draft.redirect(site.node.name, result)
    return f"insert {describe(node)} after it"


def replace_operator(site: Site) -> str:
    _drop_effect(site)
    node, result = site.draft.instantiate(site.spec(), site.source)
    site.draft.redirect(site.node.name, result)
    return f"replace {site.node.label} by {describe(node)}"


def remove(site: Site) -> str:
    _drop_effect(site)
    site.draft.redirect(site.node.name, site.source)
    return f"remove {site.node.label}"


def _drop_effect(site: Site) -> None:
    """Take the node out now: an in-place one would outlive its readers."""
    draft = site.draft
    draft.model = replace(draft.model, nodes=tuple(node for node in draft.model.nodes if node is not site.node))
    draft.position -= 1


def duplicate(site: Site) -> str:
    site.draft.redirect(site.node.name, site.draft.add(site.node.rewired({site.source: site.node.name})))
    return f"duplicate {site.node.label}"


def swap(site: Site) -> str:
    draft = site.draft
    (before,) = (node for node in draft.model.operators if node.name == site.source)
    _drop_effect(site)
    first = draft.add(replace(site.node, name=f"{site.node.name}'").rewired({before.name: before.operands[0]}))
    draft.redirect(site.node.name, draft.add(before.rewired({before.operands[0]: first})))
    return f"swap {site.node.label} with the {before.label} before it"


def skip(site: Site) -> str:
    source = site.rng.choice([name for name in site.draft.earlier()[-5:] if name != site.node.name])
    return f"add a skip connection ({site.merge(source)}) from {source}"


def branch(site: Site) -> str:
    node, result = site.draft.instantiate(site.spec(), site.source)
    return f"add a branch ({site.merge(result)}) through {describe(node)}"


def parallel(site: Site) -> str:
    """The same operator on the same input, with the same weights or others: what CSE and batching look for."""
    state = site.node.state
    if site.rng.random() < 0.7:
        state = {key: tensor.flip(0) if tensor.dim() else tensor for key, tensor in state.items()}
    return f"add a parallel {site.node.label} ({site.merge(site.draft.add(replace(site.node, state=state)))})"


def identity(site: Site) -> str:
    draft, name = site.draft, site.node.name
    shape = tuple(draft.values[name].shape)
    chain: list[tuple[Any, ...]] = site.rng.choice(
        [
            [("operator.mul", 1)],
            [("operator.add", 0)],
            [("Tensor.reshape", shape)],
            [("Tensor.reshape", (-1,)), ("Tensor.reshape", shape)],
            [("Tensor.transpose", -1, -2), ("Tensor.transpose", -2, -1)],
            [("Tensor.unsqueeze", -1), ("Tensor.squeeze", -1)],
            [("Tensor.expand", shape)],
            [("operator.getitem", slice(None))],
            [("F.pad", (0, 0))],
        ]
    )
    for op, *args in chain:
        name = draft.call(op, name, *args)
    draft.redirect(site.node.name, name)
    return f"insert the no-op {' then '.join(op.split('.')[1] for op, *_ in chain)}"


def conv_norm(site: Site) -> str:
    n = min(3, max(1, site.draft.values[site.node.name].dim() - 2))
    conv, result = site.draft.instantiate(
        SPECS[f"nn.{site.rng.choice(['Conv', 'Conv', 'ConvTranspose'])}{n}d"][0], site.node.name
    )
    norms = [f"BatchNorm{n}d", f"BatchNorm{n}d", f"InstanceNorm{n}d", "GroupNorm", "LayerNorm", "RMSNorm"]
    norm, result = site.draft.instantiate(SPECS[f"nn.{site.rng.choice(norms)}"][0], result)
    site.draft.redirect(site.node.name, result)
    return f"insert {describe(conv)} and {describe(norm)} after it"


def splice(site: Site) -> str:
    draft, block = site.draft, site.donor()
    names = {name: draft.constant(tensor).name for name, tensor in block.constants.items()}
    for name, like in block.inputs.items():
        fits = draft.values[site.node.name].dim() == like.dim()
        names[name] = site.node.name if fits else draft.conform(site.node.name, like)
    for node in block.nodes:
        names[node.name] = draft.add(node.rewired(names))
    draft.redirect(site.node.name, names[block.outputs[-1]])
    return f"splice in {', '.join(node.label for node in block.operators)} from another seed"


def output(site: Site) -> str:
    if site.node.name in site.draft.model.outputs:
        raise ValueError("no change")
    site.draft.expose(site.node.name)
    return "return it too"


def weights(site: Site) -> str:
    key = site.rng.choice([key for key in site.node.state if "weight" in key or "bias" in key])
    edits: dict[str, Callable[[Tensor], Tensor]] = {
        "negate": torch.neg,
        "scale up": lambda t: t * 30,
        "scale down": lambda t: t / 30,
        "zero half of": lambda t: t * (torch.rand(t.shape) < 0.5),
        "round": lambda t: (t / t.abs().max() * 3).round(),
    }
    how = site.rng.choice(list(edits))
    node = replace(site.node, state={**site.node.state, key: edits[how](site.node.state[key])})
    site.draft.model = substitute(site.draft.model, node)
    site.draft.changed.add(node.name)
    return f"{how} its {key}"


def _with_inputs(draft: Draft, change: Callable[[Tensor], Tensor]) -> None:
    draft.model = replace(draft.model, inputs={name: change(x) for name, x in draft.model.inputs.items()})
    draft.changed.update(draft.model.inputs)


def inputs(site: Site) -> str:
    gain, offset = site.rng.choice(
        [(-1, 0), (1, -3), (1, 3), (30, 0), (300, 0), (0.01, 0), (1, 100), (1, 1000), (1, -1000)]
    )
    _with_inputs(site.draft, lambda x: x * gain + offset if x.is_floating_point() else x)
    return f"inputs x -> {gain} * x + {offset}"


def sizes(site: Site) -> str:
    before = next(iter(site.draft.model.inputs.values())).shape
    axes = site.rng.choice([[0], [site.rng.randrange(len(before))], list(range(2, len(before)))])
    lengths = {a: site.rng.choice([1, 2, 3] if a == 0 else [1, 3, 5, 7, 11, 16, 33, 56]) for a in axes}

    def change(x: Tensor) -> Tensor:
        grown = resized(x, [lengths.get(a, n) for a, n in enumerate(x.shape)])
        return grown + torch.randn_like(grown) * x.std(correction=0) / 4 if x.is_floating_point() else grown

    _with_inputs(site.draft, change)
    after = next(iter(site.draft.model.inputs.values())).shape
    if before == after:
        raise ValueError("no change")
    return f"input shape {tuple(before)} -> {tuple(after)}"


def dtype(site: Site) -> str:
    draft = site.draft
    before = dtype_name(next(iter(draft.model.inputs.values())))
    name = site.rng.choice([name for name in ("float16", "float16", "float64", "bfloat16") if name != before])
    draft.model = cast(draft.model, getattr(torch, name))
    draft.changed.update(draft.model.inputs, draft.model.constants)
    draft.expected = {
        key: value.to(getattr(torch, name)) if isinstance(value, Tensor) and value.is_floating_point() else value
        for key, value in draft.expected.items()
    }
    return f"dtype {before} -> {name}"


ON_WHOLE_MODEL = ("inputs", "sizes", "dtype")
BY_NAME: dict[str, Callable[[Site], str]] = {
    "replace": replace_operator,
    **{f.__name__: f for f in (argument, insert, remove, duplicate, swap, skip, branch, parallel, identity)},
    **{f.__name__: f for f in (conv_norm, splice, output, weights, inputs, sizes, dtype)},
}
