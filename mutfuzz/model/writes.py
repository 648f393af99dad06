"""Which memory the in-place operators of a graph write to, as far as its text shows."""

from mutfuzz.model.graph import PICK, Model, Node

# The families whose result may be a view of their first operand. One too many only keeps dead code alive.
_VIEWS = frozenset(
    "alias asstrided broadcastto chunk contiguous detach diagonal dropout expand expandas flatten getitem identity "
    "movedim narrow permute reshape reshapeas select slice split splitwithsizes squeeze t tensorsplit to transpose "
    "type typeas unbind unflatten unfold unsqueeze view viewas".split()
)


def roots(model: Model) -> dict[str, str]:
    """For each value, the one whose memory it may lie in."""
    found = {name: name for name in model.names}
    for node in model.nodes:
        if node.operands and (node.in_place or node.op == PICK or node.family in _VIEWS):
            found[node.name] = found.get(node.operands[0], node.name)
    return found


def effects(model: Model) -> dict[Node, str]:
    """The operators whose writes outlast a call, each with the input or constant that it writes to."""
    writers = [node for node in model.nodes if node.in_place]
    root = roots(model) if writers else {}
    return {node: root[node.name] for node in writers if root[node.name] in (*model.inputs, *model.constants)}


def state(model: Model) -> set[str]:
    """The constants that are none, since the model writes to them."""
    return set(effects(model).values()) & set(model.constants)
