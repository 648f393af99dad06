"""The mutations that need to know PyTorch's layers."""

from collections.abc import Callable
from dataclasses import replace

from mutfuzz.dialects.torch import ops
from mutfuzz.dialects.torch.catalog import SPECS
from mutfuzz.dialects.torch.catalog.spec import At, draw
from mutfuzz.model.edit import substitute
from mutfuzz.model.graph import Ref, leaves
from mutfuzz.model.text import describe, literal
from mutfuzz.mutate import calls, memory, mutations, numbers, trees
from mutfuzz.mutate.mutations import WEIGHT_EDITS
from mutfuzz.mutate.site import Site
from mutfuzz.mutate.torch_draft import TorchDraft


def argument(site: Site[TorchDraft]) -> str:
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


def conv_norm(site: Site[TorchDraft]) -> str:
    n = min(3, max(1, site.draft.values[site.node.name].dim() - 2))
    conv, result = site.draft.instantiate(
        SPECS[f"nn.{site.rng.choice(['Conv', 'Conv', 'ConvTranspose'])}{n}d"][0], site.node.name
    )
    norms = [f"BatchNorm{n}d", f"BatchNorm{n}d", f"InstanceNorm{n}d", "GroupNorm", "LayerNorm", "RMSNorm"]
    norm, result = site.draft.instantiate(SPECS[f"nn.{site.rng.choice(norms)}"][0], result)
    site.draft.redirect(site.node.name, result)
    return f"insert {describe(conv)} and {describe(norm)} after it"


def weights(site: Site[TorchDraft]) -> str:
    key = site.rng.choice([key for key in site.node.state if "weight" in key or "bias" in key])
    how = site.rng.choice(list(WEIGHT_EDITS))
    node = replace(site.node, state={**site.node.state, key: WEIGHT_EDITS[how](site.node.state[key])})
    site.draft.model = substitute(site.draft.model, node)
    site.draft.changed.add(node.name)
    return f"{how} its {key}"


BY_NAME: dict[str, Callable[[Site[TorchDraft]], str]] = {
    **mutations.BY_NAME,
    **memory.BY_NAME,
    **numbers.BY_NAME,
    **{f.__name__: f for f in (argument, conv_norm, weights, calls.call, trees.grow)},
}
