"""What one worker has seen refused or right, so that it does not spend its time on that again."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from mutfuzz.backends import choice
from mutfuzz.backends.monitor import FORM
from mutfuzz.backends.registry import backend_of, target_of
from mutfuzz.campaign.tasks import Tested
from mutfuzz.dialects.any import evaluate
from mutfuzz.model.config import Config
from mutfuzz.model.graph import Model, Node
from mutfuzz.model.values import tensors_in
from mutfuzz.model.verdict import EXPORTER, IMPORTER, Device, Outcome, Verdict

_MOST_REFUSALS = 3  # of something that has never been taken
_MOST_EVALUATED = 30  # operators

Use = tuple[object, ...]  # an operator on a way in, or a dtype on a target


def succeeds(outcome: Outcome | Tested) -> bool:
    """For a target that has no device here, to compile is to succeed."""
    return outcome.verdict == Verdict.PASS or (outcome.verdict == Verdict.NOT_RUN and outcome.device == Device.NONE)


@dataclass
class _Uses:
    taken: set[Use] = field(default_factory=set)
    refusals: Counter[Use] = field(default_factory=Counter)

    def note_refusal(self, uses: Iterable[Use]) -> None:
        """It is clear what was refused only if all else has been taken before."""
        if len(untried := set(uses) - self.taken) == 1:
            self.refusals.update(untried)

    def is_refused(self, use: Use) -> bool:
        return use not in self.taken and self.refusals[use] >= _MOST_REFUSALS


def _operator(node: Node, config: Config) -> Use:
    return config.backend, config.route, config.decompose, config.opset, config.dynamic, node.op


def _dtypes(model: Model, config: Config) -> set[Use]:
    """The host takes every dtype."""
    if target_of(config).is_host or len(model.operators) > _MOST_EVALUATED:
        return set()
    return {(config.target, tensor.dtype) for tensor in tensors_in(list(evaluate(model).values()))}


def _kernels(interpreted: Outcome, config: Config) -> set[tuple[int, str]]:
    """Those that the interpreted graph would need. How it was imported and rewritten makes no difference to them."""
    of_the_graph = choice.needs(choice.unoptimized(config)).union(backend_of(config).space.optimizations(config))
    place = hash((config.target, choice.needs(config) - of_the_graph))
    return {(place, feature) for feature in interpreted.features if feature.startswith(FORM)}


class Experience:
    def __init__(self) -> None:
        self._operators, self._dtypes = _Uses(), _Uses()
        self._right: set[tuple[int, str]] = set()

    def learn(self, model: Model, config: Config, outcome: Outcome, *, is_known: bool = False) -> None:
        """A dtype that has only ever met known defects is as good as refused."""
        operators = [_operator(node, config) for node in model.operators]
        is_at_the_door = outcome.stage in (EXPORTER, IMPORTER)
        if outcome.verdict == Verdict.UNSUPPORTED and is_at_the_door:
            self._operators.note_refusal(operators)
        elif outcome.verdict != Verdict.INVALID and not is_at_the_door:
            self._operators.taken.update(operators)
            if succeeds(outcome):
                self._dtypes.taken |= _dtypes(model, config)
            elif is_known or outcome.verdict in (Verdict.UNSUPPORTED, Verdict.NOT_RUN):
                self._dtypes.note_refusal(_dtypes(model, config))

    def refused_operators(self, model: Model, config: Config) -> set[str]:
        """The names of their nodes."""
        return {node.name for node in model.operators if self._operators.is_refused(_operator(node, config))}

    def has_a_refused_dtype(self, model: Model, config: Config) -> bool:
        return any(map(self._dtypes.is_refused, _dtypes(model, config)))

    def has_only_taken_dtypes(self, model: Model, config: Config) -> bool:
        return _dtypes(model, config) <= self._dtypes.taken

    def note_right_kernels(self, interpreted: Outcome, config: Config) -> None:
        self._right.update(_kernels(interpreted, config))

    def has_seen_the_kernels(self, interpreted: Outcome, config: Config) -> bool:
        """Whether each kind of kernel that the graph needs has been compiled before, and was right."""
        return _kernels(interpreted, config) <= self._right
