"""`torch.cond`, and putting one of its branches in its place so that it can be reduced."""

from collections.abc import Iterator
from dataclasses import replace

from mutfuzz.model.edit import prune
from mutfuzz.model.graph import PICK, Branch, Model, Node, Values

COND = "torch.cond"  # its arguments are a condition, two branches and a tuple of their operands


def nodes_within(node: Node) -> Iterator[Node]:
    for branch in (argument for argument in node.args if isinstance(argument, Branch)):
        for inner in branch.nodes:
            yield inner
            yield from nodes_within(inner)


def unwrapped(model: Model, values: Values) -> Iterator[Model]:
    """The branch that is taken comes first."""
    for node in (node for node in model.nodes if node.op == COND):
        condition, *both, _ = node.args
        for branch in both if values[condition.name] else reversed(both):
            yield _with_branch(model, node, branch)


def _with_branch(model: Model, node: Node, branch: Branch) -> Model:
    names = {parameter: operand.name for parameter, operand in zip(branch.parameters, node.args[3], strict=True)}
    names |= {inner.name: f"{node.name}.{inner.name}" for inner in branch.nodes}
    inlined = [replace(inner.rewired(names), name=names[inner.name]) for inner in branch.nodes]
    picks = (pick for pick in model.nodes if pick.op == PICK and pick.operands == [node.name])
    results = {pick.name: names[branch.outputs[pick.args[1]]] for pick in picks}
    position = model.nodes.index(node)
    later = [other.rewired(results) for other in model.nodes[position + 1 :] if other.name not in results]
    outputs = tuple(results.get(name, name) for name in model.outputs)
    return prune(replace(model, nodes=(*model.nodes[:position], *inlined, *later), outputs=outputs))
