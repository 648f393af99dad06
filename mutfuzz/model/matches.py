"""What a pass looks for in a graph, in the compiler's own operators."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

WEIGHT = -1  # the leaf that stands for a constant
LIST = "list"  # the operator of a tree whose operands are together one argument, as those of a concatenation are


class Tree(NamedTuple):
    """A call and what it reads. A number stands for any value, and equal numbers for the same one."""

    operator: str
    operands: tuple["Tree | int", ...]

    def walk(self) -> Iterator["Tree | int"]:
        yield self
        for operand in self.operands:
            yield from operand.walk() if isinstance(operand, Tree) else [operand]

    @property
    def operators(self) -> list[str]:
        return [part.operator for part in self.walk() if isinstance(part, Tree) and part.operator != LIST]

    def renamed(self, names: dict[str, str]) -> "Tree":
        operands = tuple(each.renamed(names) if isinstance(each, Tree) else each for each in self.operands)
        return Tree(names.get(self.operator, self.operator), operands)


@dataclass(frozen=True)
class Matches:
    trees: tuple[Tree, ...] = ()  # its dataflow patterns
    operators: tuple[str, ...] = ()  # that its source names
