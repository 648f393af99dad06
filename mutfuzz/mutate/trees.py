"""Growing a tree of calls, as a pass's dataflow pattern describes it. Its operators are spellings of PyTorch's."""

from collections import Counter
from dataclasses import replace
from typing import Any

from torch import Tensor

from mutfuzz.dialects.torch.catalog import SPECS
from mutfuzz.model.graph import Ref
from mutfuzz.model.matches import LIST, WEIGHT, Tree
from mutfuzz.mutate.patterns.grower import Grower
from mutfuzz.mutate.site import Site
from mutfuzz.mutate.torch_draft import TorchDraft

_RANKS = (1, 2, 2, 2, 3, 3, 3, 4, 4)
_FREE_OPERAND_SHARE = 0.5  # of the operands that the pattern leaves open, those that are not left to the catalog


def grow(site: Site[TorchDraft]) -> str:
    assert isinstance(site.detail, Tree)
    grower = Grower(site)
    grower.attach([_Growth(grower, site.detail).value_of(site.detail)])
    return f"grow what the pass matches: {', '.join(node.label for node in grower.grown)}"


class _Growth:
    """The catalog draws each call's arguments. Then the operands that the tree is particular about are put in."""

    def __init__(self, grower: Grower, tree: Tree) -> None:
        self._grower, self._draft = grower, grower.draft
        ranks = [spec.rank for operator in tree.operators for spec in SPECS[operator] if spec.rank]
        self._shape = grower.shape(ranks or _RANKS)
        self._uses = Counter(tree.walk())
        self._values: dict[Tree | int, str] = {}

    def value_of(self, part: Tree | int) -> str:
        if part == WEIGHT:
            return self._grower.weight(self._shape)
        if part not in self._values:
            self._values[part] = self._call(part) if isinstance(part, Tree) else self._grower.signal(self._shape)
        return self._values[part]

    def _is_particular(self, part: Tree | int) -> bool:
        return isinstance(part, Tree) or (part != WEIGHT and self._uses[part] > 1)

    def _call(self, tree: Tree) -> str:
        operands = list(tree.operands) or [len(self._uses)]
        is_a_list = isinstance(operands[0], Tree) and operands[0].operator == LIST
        parts = list(operands[0].operands) if isinstance(operands[0], Tree) and is_a_list else operands
        main = self.value_of(next(filter(self._is_particular, parts), parts[0]))
        outputs = self._draft.model.outputs
        node, result = self._draft.bring(tree.operator, main, as_it_is=True)
        if is_a_list:
            args = ([self._operand(part, Ref(main), main, is_drawn=False) for part in parts], *node.args[1:])
        else:
            pairs = enumerate(zip(parts, node.args, strict=False))
            placed = [self._operand(part, drawn, main, is_drawn=i > 0) for i, (part, drawn) in pairs]
            args = (*placed, *node.args[len(placed) :])
        if args == node.args or not isinstance(self._draft.values[node.name], Tensor):
            return result
        earlier = [each for each in self._draft.model.nodes if each.name not in (node.name, result)]
        self._draft.position -= len(self._draft.model.nodes) - len(earlier)
        self._draft.model = replace(self._draft.model, nodes=tuple(earlier), outputs=outputs)
        return self._draft.add(replace(node, args=args))

    def _operand(self, part: Tree | int, drawn: Any, main: str, *, is_drawn: bool) -> Any:
        """`drawn` is what the catalog has put there. Unless it `is_drawn`, that is merely the main operand."""
        grower, shape = self._grower, self._grower.shape_of(main)
        if self._is_particular(part) or self._values.get(part) == main:
            return Ref(self.value_of(part))
        if not is_drawn:
            return Ref(grower.weight(shape) if part == WEIGHT else grower.operand(shape))
        if not isinstance(drawn, Ref):
            return drawn
        if part == WEIGHT and drawn.name not in self._draft.model.constants:
            return Ref(grower.weight(grower.broadcastable(shape)))
        is_free = part != WEIGHT and grower.chance(_FREE_OPERAND_SHARE)
        return Ref(grower.operand(grower.shape_of(drawn.name))) if is_free else drawn
