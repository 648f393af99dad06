"""A seed, and the parts of it that mutants begin as."""

import functools
import random
from collections.abc import Iterator

from mutfuzz.dialects.any import evaluate, window
from mutfuzz.dialects.sizes import capped, capped_with_indices
from mutfuzz.model.edit import consumers, downstream
from mutfuzz.model.graph import PICK, Model, Values
from mutfuzz.mutate.native.seeds import exported, is_native
from mutfuzz.support.errors import Rejected
from mutfuzz.support.log import dropping

_WINDOW_SIZES = (1, 1, 2, 2, 2, 3, 3, 4, 6)
_WIDTHS = (4, 6, 7, 8, 8, 9, 12, 16, 32, 64)
_ONNX_WIDTHS = (4, 6, 7, 8, 8, 9, 12, 16)  # the reference evaluator is slow
_OPSETS = (9, 11, 12, 13, 13, 14, 17, 18, 18, 20)
_EXPORTED_WINDOWS = 32  # of one seed, since an export costs as much as a test
_TRIES = 8


class Seed:
    def __init__(self, model: Model) -> None:
        self.model = model
        self.values = evaluate(self.model)
        self._neighbours = {name: [n.name for n in readers] for name, readers in consumers(self.model).items()}
        self._nodes = {node.name: node for node in self.model.nodes}
        self._by_op: dict[str, list[str]] = {}
        varying = downstream(model, model.inputs)
        for node in self.model.operators:
            if node.name in varying or not is_native(model):
                self._by_op.setdefault(node.op, []).append(node.name)
        self._exported_window = functools.cache(self._export_window)

    def part(self, number: int, whole: bool, native: bool) -> tuple[Model, Values]:
        """With its values. A `native` part is an ONNX graph, whatever the seed is."""
        if native and not is_native(self.model):
            return self._export_all() if whole else self._exported_window(number % _EXPORTED_WINDOWS)
        return (self.model, self.values) if whole else next(self._windows(random.Random(number)))

    def _export_all(self) -> tuple[Model, Values]:
        model = exported(self.model)
        return model, evaluate(model)

    def _export_window(self, number: int) -> tuple[Model, Values]:
        rng = random.Random(number)
        for piece, _ in self._windows(rng, _ONNX_WIDTHS):
            with dropping("the window cannot be exported", Rejected):
                model = exported(piece, rng.choice(_OPSETS), fold=rng.random() < 0.5)
                return model, evaluate(model)
        raise AssertionError("the windows end by raising")

    def _windows(self, rng: random.Random, widths: tuple[int, ...] | None = None) -> Iterator[tuple[Model, Values]]:
        """A few connected operators with their real activations, cropped to fewer channels where they allow it.

        Nothing before a mutation changes, so these are also the activations of the whole mutant.
        """
        widths = widths or (_ONNX_WIDTHS if is_native(self.model) else _WIDTHS)
        for _ in range(_TRIES):
            with dropping("the window cannot stand alone", Rejected):
                yield _narrowed(self._connected(rng), rng.choice(widths))
        raise Rejected("no window of the seed can serve")

    def _connected(self, rng: random.Random) -> Model:
        if not self._by_op:
            raise Rejected("no operator depends on an input")
        names = [rng.choice(rng.choice(list(self._by_op.values())))]
        for _ in range(rng.choice(_WINDOW_SIZES) - 1):
            near = [n for name in names for n in (*self._nodes[name].operands, *self._neighbours[name])]
            names += rng.sample(fresh, 1) if (fresh := [n for n in near if n in self._nodes and n not in names]) else []
        names += [self._nodes[name].operands[0] for name in names if self._nodes[name].op == PICK]
        piece = window(self.model, names, self.values)
        if not (piece.inputs and piece.outputs):
            raise Rejected("it reads or gives no tensor")
        return piece


def _narrowed(piece: Model, width: int) -> tuple[Model, Values]:
    for shrink in (capped, capped_with_indices):
        with dropping("the window has its sizes built in", Rejected):
            narrow = shrink(piece, width)
            return narrow, evaluate(narrow)
    return piece, evaluate(piece)
