"""Graphs of any dialect. Code outside this package and `routes` goes through here."""

import re
from collections.abc import Collection
from pathlib import Path

from mutfuzz.dialects import registry
from mutfuzz.dialects.axes import Axes
from mutfuzz.dialects.base import Dialect, Subject
from mutfuzz.model import edit
from mutfuzz.model.graph import Model, Values
from mutfuzz.support.errors import MutfuzzError, Rejected
from mutfuzz.support.log import dropping


def dialect_of(model: Model) -> Dialect:
    return registry.named(model.dialect)


def evaluate(model: Model) -> Values:
    return dialect_of(model).evaluate(model)


def runs(model: Model) -> bool:
    """Whether `evaluate` takes it. A test is more lenient, and an edit can break a graph far from where it was made."""
    with dropping("the model does not run", Rejected):
        evaluate(model)
        return True
    return False


def refit(model: Model, changed: Collection[str] = ()) -> Model:
    return dialect_of(model).refit(model, changed)


def window(model: Model, names: Collection[str], values: Values, *, expose: bool = False) -> Model:
    dialect = dialect_of(model)
    sizes = {node.name for node in model.nodes if dialect.is_size(values[node.name])}
    return edit.window(model, names, values, expose, sizes)


def subject_of(model: Model) -> Subject:
    subject = dialect_of(model).subject(model)
    subject.graph, subject.symbols = model, _symbols(model)
    return subject


def _symbols(model: Model) -> Axes | None:
    """Those that the file declared, for whichever values are the inputs now. One symbol stands for one size."""
    sizes: dict[str, int] = {}
    axes = []
    for name, x in model.inputs.items():
        free = {
            axis: re.sub(r"\W|^(?=\d)", "_", s) for axis, s in model.symbols.get(name, {}).items() if axis < x.dim()
        }
        axes.append(
            {a: s if sizes.setdefault(s, x.shape[a]) == x.shape[a] else f"{s}_{x.shape[a]}" for a, s in free.items()}
        )
    return axes if any(axes) else None


def adopt(pair: object, label: str) -> Subject:
    """A user's network, alone or with its example inputs."""
    net, inputs = pair if isinstance(pair, tuple | list) and len(pair) == 2 else (pair, ())
    for dialect in reversed(registry.available().values()):  # one from outside may build on PyTorch's modules
        if subject := dialect.adopt(net, inputs, label):
            return subject
    raise MutfuzzError(
        f"{label} must give (module, tensors), (module, {{keyword: tensor}}), "
        "or an onnx.ModelProto, IRModule or PrimFunc with {name: array}"
    )


def read(path: Path) -> Subject | None:
    """The model in a user's file, if a dialect knows the file for one of its own."""
    subjects = (dialect.read(path) for dialect in reversed(registry.available().values()))
    return next(filter(None, subjects), None)
