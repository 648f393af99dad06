"""Recognizing known defects in a graph, and taking them out of it so that they hide nothing."""

from collections.abc import Iterable
from dataclasses import replace

import torch

from mutfuzz.config import DEFAULT_OPSET, Config
from mutfuzz.dialects.torch.catalog import SELECTORS
from mutfuzz.dialects.torch.execute import evaluate
from mutfuzz.dialects.torch.fit import refit
from mutfuzz.finding import ANY_OPERATOR, Pattern
from mutfuzz.model.edit import out_of_place, substitute, window
from mutfuzz.model.graph import Model, Node, Values, leaves
from mutfuzz.model.literals import dtype_name
from mutfuzz.triage.reduce.problem import is_large
from mutfuzz.triage.reduce.variants import NEGATIVE
from mutfuzz.verdict import Verdict


def needs_of(config: Config) -> frozenset[str]:
    """What sets a configuration apart from the plainest one of its importer."""
    flags = {
        "fused": config.fused,
        "dynamic": config.dynamic,
        "cuda": config.cuda,
        config.target: config.target not in ("cpu", "cuda") and not config.cuda,
        "undecomposed": not config.decompose,
        "unfolded": not config.fold,
        "old opset" if config.opset < DEFAULT_OPSET else "new opset": config.opset != DEFAULT_OPSET,
        config.route: config.route != config.frontend,
    }
    return frozenset({*config.all_passes(), *(name for name, is_set in flags.items() if is_set)})


def operator_key(node: Node, frontend: str) -> str:
    """The fx importer converts each spelling on its own; the others never see the spelling."""
    return node.op if frontend == "fx" or node.op.startswith("onnx.") else node.family


def value_traits(node: Node, values: Values) -> set[str]:
    x = values[node.operands[0]] if node.operands else None
    if not isinstance(x, torch.Tensor):
        return set()
    return ({dtype_name(x)} - {"float32"}) | ({"large"} if is_large(x) else set())


def selectors(node: Node) -> set[str]:
    return {f"{key}={node.kwargs[key]}" for key in SELECTORS if key in node.kwargs}


def _traits(node: Node, values: Values) -> set[str]:
    traits = {*node.kwargs, *(selectors(node) or {"mode=default"}), *value_traits(node, values)}
    if any(type(leaf) is int and leaf < 0 for leaf in leaves((node.args, node.kwargs))):
        traits.add(NEGATIVE)
    return traits | ({"inplace"} if node.in_place else set())


def mask(
    model: Model, config: Config, patterns: Iterable[Pattern], verdict: Verdict | None = None
) -> tuple[Model | None, set[str]]:
    """The model without the known defects, or None if nothing is left of it; and the findings that matched.

    An operator loses the argument at fault where that is enough, else it is replaced by its real values.
    """
    needs = needs_of(config)
    present = {operator_key(node, config.frontend) for node in model.operators} | {ANY_OPERATOR}
    relevant = [
        p
        for p in patterns
        if p.frontend == config.frontend and p.operator in present and p.needs <= needs and p.beside <= present
        if verdict in (None, p.verdict)
    ]
    if not relevant:
        return model, set()
    original, values = model, evaluate(model)
    matched: set[str] = set()
    removed = set()
    for node in model.operators:
        keys = (operator_key(node, config.frontend), ANY_OPERATOR)
        for pattern in (p for p in relevant if p.operator in keys):
            if pattern.traits <= _traits(node, values):
                matched.add(pattern.finding)
                if repaired := _repaired(model, node, pattern, values):
                    model, node = substitute(model, repaired), repaired
                else:
                    removed.add(node.name)
    return (without(model, removed, values if model is original else None) if removed else model), matched


def without(model: Model, names: set[str], values: Values | None = None) -> Model | None:
    """The model with some operators replaced by their real values; None if that leaves nothing, or all."""
    rest = window(model, {node.name for node in model.operators} - names, values or evaluate(model), expose=True)
    return rest if rest.inputs and rest.outputs and 0 < len(rest.operators) < len(model.operators) else None


def _repaired(model: Model, node: Node, pattern: Pattern, values: Values) -> Node | None:
    if "inplace" in pattern.traits:
        return out_of_place(node)
    kwargs = {key: value for key, value in node.kwargs.items() if key not in pattern.traits}
    if len(kwargs) == len(node.kwargs):
        return None
    try:
        alone = refit(substitute(window(model, [node.name], values), replace(node, kwargs=kwargs)), {node.name})
        before, after = values[node.name], evaluate(alone)[node.name]
        is_same_type = (before.shape, before.dtype) == (after.shape, after.dtype)
    except Exception:
        return None
    return alone.nodes[0] if is_same_type and len(alone.nodes[0].kwargs) < len(node.kwargs) else None
