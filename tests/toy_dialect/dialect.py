from dataclasses import dataclass

import torch

from mutfuzz.dialects.base import Dialect, Exact, Prologue, Subject
from mutfuzz.model.calls import Callee
from mutfuzz.model.graph import Model, Node, Ref
from mutfuzz.model.literals import tensor_source
from mutfuzz.support.errors import MutfuzzError, Rejected, rejecting, unknown
from tests.toy_dialect import language


def _words(model):
    """A tape is one chain from one input to one output, which not every edit of a graph leaves."""
    chain = [*model.inputs, *(node.name for node in model.nodes)]
    is_chain = [node.operands for node in model.nodes] == [[name] for name in chain[:-1]]
    if not (model.nodes and is_chain and model.outputs == (chain[-1],)):
        raise Rejected("this graph is no tape")
    return [node.label for node in model.nodes]


@dataclass(eq=False)
class TapeSubject(Subject):
    """Its `net` is the list of words. None of them rounds, so every run is exact."""

    reference = "the tape player"
    routes = ("onnx",)

    def original(self, axes):
        sizes = enumerate(self.inputs[0].shape)
        return language.to_onnx(self.net, [axes[0].get(axis, size) if axes else size for axis, size in sizes])

    def _capture(self):
        nodes = tuple(Node(f"v{i + 1}", f"tape.{word}", (Ref(f"v{i}"),)) for i, word in enumerate(self.net))
        return Model({"v0": self.inputs[0]}, nodes, (nodes[-1].name,), dialect=Tape.name)

    @rejecting()
    def run(self, inputs):
        return self.observer(Callee(lambda arguments: [language.play(self.net, *arguments)]), inputs)

    def exact(self, outputs):
        return Exact(outputs, epsilon=torch.finfo(torch.float32).eps)

    def jittered(self, noise):
        return self.run(self.inputs)

    def filled(self, filler):
        return self.run([filler.without_nan(x) for x in self.inputs])


class Tape(Dialect):
    name = "tape"
    elementwise = frozenset(language.MEANINGS)
    shows_names = False

    def read(self, path):
        if path.suffix != ".tape":
            return None
        words = path.read_text().split()
        for word in words:
            if word not in language.MEANINGS:
                raise MutfuzzError(f"{path}: {unknown('word', word, language.MEANINGS)}")
        return TapeSubject(words, (torch.linspace(-3, 3, 6).reshape(2, 3),))

    def validate(self, node):
        if node.op not in (f"tape.{word}" for word in language.MEANINGS):
            raise ValueError(f"{node.op!r} is no word of a tape")

    def evaluate(self, model):
        values = dict(model.inputs)
        for node, word in zip(model.nodes, _words(model), strict=True):
            values[node.name] = language.play([word], values[node.operands[0]])
        return values

    def subject(self, model):
        return TapeSubject(_words(model), tuple(model.inputs.values()))

    def listing(self, model):
        return _words(model)

    def stand_ins(self, name, sources, in_place):
        return (Node(name, "tape.negate", (source,), stand_in=True) for source in sources)

    def prologue(self, model, *, second_source=False, any_values=False):
        (x,) = model.inputs.values()
        lines = [
            "from tests.toy_dialect import language",
            f"words, x = {_words(model)}, {tensor_source(x)}",
            "expected = language.play(words, x)",
            "print('expected:', expected, flush=True)",
        ]
        return Prologue([lines], ["x"], ["x.numpy()"])

    def original_lines(self, model, axes):
        (x,) = model.inputs.values()
        return [f"proto = language.to_onnx(words, {[axes[0].get(axis, size) for axis, size in enumerate(x.shape)]})"]


DIALECT = Tape()
