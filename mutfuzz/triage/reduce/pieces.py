"""Small pieces of a large model that between them hold every kind of operator in it."""

from collections import Counter
from collections.abc import Iterator

from mutfuzz.dialects.any import evaluate, runs, window
from mutfuzz.model.graph import PICK, Model, Node

_LEAD = 2  # operators before the one that a piece is about
_MOST_PIECES = 24


def pieces(model: Model) -> Iterator[Model]:
    """An operator with what leads up to it and its first reader; the most unusual operators first."""
    nodes = {node.name: node for node in model.nodes}
    values = evaluate(model)
    sources = {
        node.name: [nodes[n].operands[0] if nodes[n].op == PICK else n for n in node.operands if n in nodes]
        for node in model.operators
    }

    def kind(node: Node) -> tuple[object, ...]:
        x = values[node.operands[0]] if node.operands else None
        modes = frozenset((key, value) for key, value in node.kwargs.items() if isinstance(value, str))
        return node.op, tuple(sorted(node.kwargs)), modes, getattr(x, "dtype", None)

    ops, kinds = Counter(node.op for node in model.operators), Counter(map(kind, model.operators))
    examples = {kind(node): node for node in reversed(model.operators)}
    for node in sorted(examples.values(), key=lambda n: (kinds[kind(n)], ops[n.op]))[:_MOST_PIECES]:
        names = [node.name]
        for _ in range(_LEAD):
            names += sources.get(names[-1], [])[:1]
        names += [name for name, read in sources.items() if node.name in read][:1]
        piece = window(model, names, values)
        if piece.inputs and piece.outputs and runs(piece):
            yield piece
