"""The operators of a graph that may have a known defect, which of them do, and the graph without those."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from mutfuzz.backends import choice
from mutfuzz.backends.registry import backend_of
from mutfuzz.dialects.any import evaluate, refit, runs, window
from mutfuzz.model.config import Config
from mutfuzz.model.edit import out_of_place, substitute
from mutfuzz.model.finding import ANY_FRONTEND, ANY_OPERATOR, TYPED, WORDED, DefectPattern
from mutfuzz.model.graph import PICK, Model, Node, Values
from mutfuzz.model.literals import dtype_name
from mutfuzz.model.values import tensors_in
from mutfuzz.model.verdict import Outcome, Verdict
from mutfuzz.support.errors import Rejected
from mutfuzz.support.log import dropping
from mutfuzz.triage.explain.facts import facts, operator_key, traits
from mutfuzz.triage.known.lessons import Facts, Known, Sighting
from mutfuzz.triage.reduce.problem import Prober


@dataclass(frozen=True)
class Suspect:
    node: Node
    known: Known
    facts: Facts

    @property
    def is_certain(self) -> bool:
        """Never where the graph decides it, of which the facts say too little."""
        pattern = self.known.pattern
        if pattern.operator == ANY_OPERATOR or (pattern.beside and pattern.verdict == Verdict.WRONG_RESULT):
            return False
        return any(rule.covers(self.facts) for rule in self.known.rules)

    def sighting(self, *, failed: bool) -> Sighting:
        return Sighting(self.known.key, self.facts, failed)


class Lineup:
    """The operators of one test that fit the pattern of a known defect."""

    def __init__(self, model: Model, config: Config, knowns: Iterable[Known]) -> None:
        self.model, self.config = model, config
        needs = choice.needs(config)
        self._keys = {
            frontend: {node.name: operator_key(node, frontend) for node in model.operators}
            for frontend in (config.frontend, ANY_FRONTEND)
        }
        present = {frontend: {*keys.values(), ANY_OPERATOR} for frontend, keys in self._keys.items()}
        relevant = [
            known
            for known in knowns
            if known.pattern.operator in present.get(known.pattern.frontend, ())
            if known.pattern.backend == config.backend and known.pattern.needs <= needs
        ]
        self.values: Values = evaluate(model) if relevant else {}
        self.suspects = [
            Suspect(node, known, facts(model, node, self.values))
            for node in model.operators
            for known in relevant
            if self._fits(node, known.pattern)
        ]

    def _fits(self, node: Node, pattern: DefectPattern) -> bool:
        keys = self._keys[pattern.frontend]
        if pattern.operator not in (keys[node.name], ANY_OPERATOR):
            return False
        if not pattern.traits <= facts(self.model, node, self.values):
            return False
        return not pattern.beside or pattern.beside <= {ANY_OPERATOR, *(keys[name] for name in self._around(node))}

    def _company(self, node: Node, pattern: DefectPattern) -> set[str]:
        """The operators near this one that the known defect may need. Any other could bring a defect of its own."""
        near = self._around(node) if pattern.needs_company else set()
        if pattern.beside and ANY_OPERATOR not in pattern.beside:
            return {name for name in near if self._keys[pattern.frontend][name] in pattern.beside}
        return near

    def _around(self, node: Node) -> set[str]:
        """The operators that this one reads or is read by, and their neighbours."""
        picked = {pick.name: pick.operands[0] for pick in self.model.nodes if pick.op == PICK}
        reads = {other.name: {picked.get(name, name) for name in other.operands} for other in self.model.operators}
        near = {node.name}
        for _ in range(2):
            sources = set().union(*(reads[name] for name in near))
            near |= {name for name, read in reads.items() if name in sources or read & near}
        return near - {node.name}

    def guilty(self, outcome: Outcome, prober: Prober) -> list[Suspect]:
        """The suspects that are shown to fail as the whole graph does."""
        alike = [suspect for suspect in self.suspects if suspect.known.pattern.failure == outcome.failure]
        verdicts: dict[tuple[str, Facts], bool] = {}
        for suspect in alike:
            kind = suspect.known.key, suspect.facts
            if kind not in verdicts:
                is_telling = outcome.verdict in (Verdict.CRASH, Verdict.TIMEOUT) and not outcome.is_corruption
                is_only = len(alike) == 1 and is_telling
                verdicts[kind] = is_only or suspect.is_certain or self._fails_so(suspect, outcome, prober)
        return [suspect for suspect in alike if verdicts[suspect.known.key, suspect.facts]]

    def _fails_so(self, suspect: Suspect, outcome: Outcome, prober: Prober) -> bool:
        """Without the rest of the graph, and without the steps that the known defect does not need."""
        pattern, node = suspect.known.pattern, suspect.node
        is_familiar = traits(node, self.values) <= suspect.known.seen | pattern.traits
        if outcome.verdict != Verdict.CRASH and not is_familiar and not self._repaired(suspect):
            return False  # wrong results all look alike, and the new trait may have a defect of its own
        names = {node.name, *self._company(node, pattern)}
        piece = window(self.model, names, self.values, expose=True)
        needed = tuple(
            name for name in backend_of(self.config).space.optimizations(self.config) if name in pattern.needs
        )
        plain = choice.quick(self.config.but(opt=0, passes=needed, target="cpu", dynamic=False))
        config = plain if pattern.needs <= choice.needs(plain) else self.config
        if len(names) == len(self.model.operators) and config == self.config:
            return True
        return bool(piece.inputs and piece.outputs) and prober.test(piece, config).failure == outcome.failure

    def _repaired(self, suspect: Suspect) -> Node | None:
        """The operator without the argument at fault, if its result then still fits its readers."""
        node, faulty = suspect.node, suspect.known.pattern.traits
        if "inplace" in faulty:
            return out_of_place(node)
        kwargs = {key: value for key, value in node.kwargs.items() if key not in faulty}
        if len(kwargs) < len(node.kwargs) and hasattr(before := self.values[node.name], "shape"):
            with dropping("the argument cannot be left out", Rejected):
                piece = substitute(window(self.model, [node.name], self.values), replace(node, kwargs=kwargs))
                alone = refit(piece, {node.name})
                after = evaluate(alone)[node.name]
                is_same_type = (before.shape, before.dtype) == (after.shape, after.dtype)
                return alone.nodes[0] if is_same_type and len(alone.nodes[0].kwargs) < len(node.kwargs) else None
        return None

    def without(self, suspects: Sequence[Suspect]) -> Model | None:
        """Each loses the argument at fault, or else is replaced by its real values. None if nothing is left."""
        model, removed = self.model, set()
        for suspect in suspects:
            if repaired := self._repaired(suspect):
                model = substitute(model, repaired)
            else:
                removed.add(suspect.node.name)
        if removed:
            return without(model, removed)
        return model if runs(model) else None


def of_any_operator(model: Model, config: Config, outcome: Outcome, knowns: Iterable[Known]) -> str | None:
    """The known finding that accounts for a failure by the words of its error, or by a dtype of the model."""
    for pattern in (known.pattern for known in knowns if known.pattern.failure == outcome.failure):
        if pattern.operator == WORDED:
            return pattern.finding
        is_for_this_target = pattern.operator == TYPED and pattern.needs <= choice.needs(config)
        if is_for_this_target and pattern.traits & set(map(dtype_name, tensors_in(list(evaluate(model).values())))):
            return pattern.finding
    return None


def without(model: Model, names: set[str]) -> Model | None:
    """The model with some operators replaced by their real values; None if that leaves nothing, or all."""
    with dropping("the rest does not run", Rejected):
        rest = window(model, {node.name for node in model.operators} - names, evaluate(model), expose=True)
        is_a_part = 0 < len(rest.operators) < len(model.operators)
        return rest if is_a_part and rest.inputs and rest.outputs and runs(rest) else None
    return None
