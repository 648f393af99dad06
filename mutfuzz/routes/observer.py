"""The lines of a script that make the same calls on a PyTorch model twice: as it is, and compiled.

This form is for what one call's outputs do not show: writes, shared memory, gradients, strides and later calls.
"""

from collections.abc import Sequence

from torch import Tensor

from mutfuzz.dialects.torch.dialect import construction
from mutfuzz.dialects.torch.render import Source, indent
from mutfuzz.model.calls import COTANGENT_SOURCE, Differentiable
from mutfuzz.model.config import Config
from mutfuzz.model.graph import Model
from mutfuzz.model.literals import tensor_source
from mutfuzz.model.memory import Layout, copies, layouts, memory_of
from mutfuzz.model.verdict import LATER, Kind, Outcome, Part
from mutfuzz.model.writes import effects


def is_needed(model: Model, config: Config, outcome: Outcome) -> bool:
    has_layout = any(layouts(list(model.inputs.values())))
    return bool(outcome.parts or outcome.stage == LATER or config.backward or has_layout or effects(model))


def paragraphs(
    model: Model, outcome: Outcome, later: Sequence[Tensor] | None, differentiable: Differentiable, compiling: list[str]
) -> list[list[str]]:
    """They leave what is to be compared in `expected` and `actual`. `compiling` is the body of `compiled(model)`."""
    source, inputs = Source(model), list(model.inputs.values())
    names = [source.names[name] for name in model.inputs]
    sequence = [inputs] if later is None else [inputs, later, inputs]
    if outcome.parts:
        sequence = sequence[: outcome.parts[0].call + 1]
    is_about_the_first = any(part.kind == Kind.EARLIER for part in outcome.parts)
    body = [*construction(source), "run = prepare(model)"]
    for call, tensors in enumerate(sequence):
        body += _inputs(names, tensors, differentiable)
        body.append(f"{'first = ' if is_about_the_first and not call else ''}result = run({', '.join(names)})")
        if differentiable is not None:
            body += _backward(len(model.outputs), is_repeated=call > 0)
    body.append(f"return {_seen(outcome.parts, names, len(model.outputs))}")
    ending = [
        f"torch.set_grad_enabled({differentiable is not None})",
        "expected = observe(lambda model: model)",
        "print('expected:', expected, flush=True)",
        "actual = observe(compiled)",
    ]
    functions = (["def compiled(model):", *indent(compiling)], ["def observe(prepare):", *indent(body)])
    return [[*lines, ""] for lines in (source.definition(), *functions)] + [ending]


def _inputs(names: list[str], tensors: Sequence[Tensor], differentiable: Differentiable) -> list[str]:
    tensors = copies(tensors)
    places, lines = layouts(tensors), []
    made: dict[Layout, str] = {}
    for name, x, place in zip(names, tensors, places, strict=True):
        if place is None:
            lines.append(f"{name} = {_with_own_memory(x)}")
            continue
        whole = memory_of(place.memory, places)
        if whole not in made:
            made[whole] = names[places.index(whole)] if whole in places else f"memory{place.memory + 1}"
            lines.append(f"{made[whole]} = {_with_own_memory(whole.of(x))}")
        view = f"{made[whole]}.as_strided({place.shape}, {place.strides}, {place.offset})"
        if made.get(place) != name:
            lines.append(f"{name} = {made.get(place, view)}")
        made.setdefault(place, name)
    wanted = (name for name, is_wanted in zip(names, differentiable or (), strict=False) if is_wanted)
    return [*lines, *(f"{name}.requires_grad_()" for name in wanted)]


def _with_own_memory(x: Tensor) -> str:
    """A compiler may treat a tensor otherwise if it is a view."""
    source = tensor_source(x)
    return f"{source}.clone()" if ".reshape(" in source else source


def _backward(outputs: int, is_repeated: bool) -> list[str]:
    return [
        *(["model.zero_grad()"] if is_repeated else []),
        f"ys = [y for y in {'result' if outputs > 1 else '[result]'} if y.requires_grad]",
        f"torch.autograd.backward(ys, [{COTANGENT_SOURCE} for y in ys])",
    ]


def _seen(parts: tuple[Part, ...], names: list[str], outputs: int) -> str:
    def tensor(part: Part) -> str:
        if part.kind == Kind.OUTPUT:
            return f"result[{part.key}]" if outputs > 1 else "result"
        return names[part.key] if isinstance(part.key, int) else f"model.{part.key}"

    if len(parts) == 2:
        return " == ".join(f"{tensor(part)}.untyped_storage().data_ptr()" for part in parts) + "  # shared memory?"
    kind = parts[0].kind if parts else Kind.OUTPUT
    if kind == Kind.GRADIENT:
        return f"{tensor(parts[0])}.grad if {tensor(parts[0])}.grad is not None else {tensor(parts[0])} * 0"
    return {Kind.OUTPUT: "result", Kind.EARLIER: "first"}.get(kind) or tensor(parts[0])
