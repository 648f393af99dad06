"""Finding synthetic values and plain names with which a user's model fails alike.

All that a finding says is then measured on that model, so no text has to be searched for what it might give away.
"""

import itertools
import math
import re
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor

from mutfuzz.backends.registry import backend_of
from mutfuzz.dialects.any import dialect_of, evaluate
from mutfuzz.model import edit, own_pass
from mutfuzz.model.graph import Model, Node, Values
from mutfuzz.model.values import tensors_in
from mutfuzz.model.verdict import Outcome, Symptom
from mutfuzz.triage.anonymize import numbers, tensors
from mutfuzz.triage.reduce.problem import Prober, Problem, same_failure

_MOST_TESTS = 400
_GRACE_SECONDS, _GRACE_TESTS = 15.0, 5  # once time is up, it goes on until both are spent

Maker = Callable[[], Any]


@dataclass(frozen=True)
class Anonymized:
    problem: Problem
    own_names: Mapping[str, str]  # what the user's model calls each value
    is_private: bool  # the failure needs some of the real values or names, so they are still there

    def own_name(self, node: Node) -> str:
        return self.own_names.get(node.name, node.name)


def anonymize(original: Problem, deadline: float) -> Anonymized:
    search = _Search(original, deadline)
    original.prober.report("replacing your values and names")
    is_anonymous = [search.replace_names(), search.replace_values(), search.has_no_path()]
    problem = search.problem
    anonymous = Problem(original.prober, problem.model, problem.config, problem.outcome, problem.attempts)
    anonymous.seen_on = original.seen_on
    return Anonymized(
        anonymous, dict(zip(problem.model.names, original.model.names, strict=True)), not all(is_anonymous)
    )


def is_synthetic(model: Model) -> bool:
    """Whether a script of this model is sure to show nothing of a user's. That takes no test."""
    pairs = zip(_values_of(model), _stand_ins(model, evaluate(model)), strict=True)
    return not dialect_of(model).shows_names and all(_are_equal(real, makers[0]()) for real, makers in pairs)


def _are_equal(first: Any, second: Any) -> bool:
    return torch.equal(first, second) if isinstance(first, Tensor) else repr(first) == repr(second)


def _values_of(model: Model) -> list[Any]:
    found: list[Any] = []

    def note(value: Any) -> Any:
        found.append(value)
        return value

    dialect_of(model).with_values(model, note)
    return found


def _with_values(model: Model, new: list[Any]) -> Model:
    remaining = iter(new)
    return dialect_of(model).with_values(model, lambda _: next(remaining))


def _stand_ins(model: Model, computed: Values) -> list[list[Maker]]:
    """For each of the model's values, what could take its place."""
    sizes = {size for tensor in (*model.tensors(), *tensors_in(computed)) for size in tensor.shape}
    texts: dict[str, str] = {}

    def makers(value: Any) -> list[Maker]:
        if isinstance(value, Tensor):
            return list(tensors.stand_ins(value))
        if isinstance(value, str):
            return [partial(str, texts.setdefault(value, f"text{len(texts)}"))]
        return [partial(type(number), number) for number in numbers.stand_ins(value, sizes)]

    return list(map(makers, _values_of(model)))


def _masked_names() -> edit.Rename:
    """Names that keep what importers stumble over: punctuation, a leading digit, a letter beyond ASCII."""
    words: dict[str, str] = {}

    def masked(word: re.Match[str]) -> str:
        start = "0" if word[0][0].isdigit() else "n" if word[0].isascii() else "é"
        return words.setdefault(word[0], f"{start}{len(words)}")

    return lambda name: re.sub(r"[^\W_]+", masked, name)


class _Search:
    def __init__(self, original: Problem, deadline: float) -> None:
        sandbox = original.prober.sandbox
        sandbox.refresh()  # its caches hold code with the real names in it
        self.prober = Prober(sandbox, careful=original.prober.careful)
        self.problem = Problem(self.prober, original.model, original.config, original.outcome, original.attempts)
        self.problem.identity = original.identity
        self._end = max(deadline, time.monotonic() + _GRACE_SECONDS)

    @property
    def _is_spent(self) -> bool:
        tests = self.prober.tests
        return tests >= _MOST_TESTS or (tests >= _GRACE_TESTS and time.monotonic() > self._end)

    def _adopts(self, make: Callable[[], Model]) -> bool:
        return not self._is_spent and self.problem.adopt(make, self._fails_alike)

    def _fails_alike(self, outcome: Outcome) -> bool:
        """The words of an error may quote a name or a value, so its place will do."""
        first = self.problem.identity
        places = [(o.verdict, o.symptom, o.stage, o.site, o.wording.split()[:1]) for o in (first, outcome)]
        is_same_error = first.symptom == Symptom.RAISED and bool(first.site) and places[0] == places[1]
        return is_same_error or same_failure(first, outcome)

    def replace_names(self) -> bool:
        """A schedule goes by the names of the model, so it changes with them."""
        model, config, masked = self.problem.model, self.problem.config, _masked_names()
        dialect = dialect_of(model)
        for names in (edit.plain_names(model), (masked, masked)):
            renamed = dialect.renamed(model, *names)
            if config.is_tuned:
                pairs = dict(zip(dialect.schedule_names(model), dialect.schedule_names(renamed), strict=True))
                self.problem.config = backend_of(config).schedules.anonymous(config, pairs)
            if self._adopts(lambda: renamed):  # noqa: B023
                return True
        self.problem.config = config
        return False

    def has_no_path(self) -> bool:
        """A schedule that could not be written out still goes by its folder or file."""
        origin = self.problem.config.schedule_origin
        return not (origin.startswith("/") or own_pass.is_own(origin))

    def replace_values(self) -> bool:
        """All at once, which mostly works. Else one at a time, for as long as that gets anywhere."""
        model = self.problem.model
        values, stand_ins = _values_of(model), _stand_ins(model, self.problem.values)
        for rank in range(max(map(len, stand_ins), default=0)):
            if not self._is_spent and self._adopts(partial(self._all_at_once, model, values, stand_ins, rank)):
                return True

        def replaces(position: int) -> bool:
            for make in stand_ins[position]:
                changed = [*values[:position], make(), *values[position + 1 :]]
                is_same = _are_equal(changed[position], values[position])
                if is_same or self._adopts(partial(_with_values, model, changed)):
                    values[position] = changed[position]
                    return True
            return False

        real, before = list(range(len(values))), math.inf
        while 0 < len(real) < before and not self._is_spent:
            before, real = len(real), [position for position in real if self._is_spent or not replaces(position)]
        return not real

    def _all_at_once(self, model: Model, real: list[Any], stand_ins: list[list[Maker]], rank: int) -> Model:
        """Each value's stand-in of this rank. Where the model rejects one, such as an index, it gets another."""

        def candidates(position: int) -> Iterator[Any]:
            makers = stand_ins[position]
            return (make() for make in itertools.islice(itertools.cycle(makers), rank, rank + len(makers)))

        def is_valid(values: list[Any]) -> bool:
            return self.problem.valid(partial(_with_values, model, values)) is not None

        chosen = [next(candidates(position)) for position in range(len(real))]
        if not is_valid(chosen):
            choosy = [i for i, value in enumerate(real) if not _is_floats(value) and len(stand_ins[i]) > 1]
            trial = [real[i] if i in choosy else value for i, value in enumerate(chosen)]
            for i in choosy:
                fitting = (value for value in candidates(i) if is_valid([*trial[:i], value, *trial[i + 1 :]]))
                trial[i] = next(fitting, chosen[i])
            chosen = trial
        return _with_values(model, chosen)


def _is_floats(value: Any) -> bool:
    return isinstance(value, Tensor) and value.is_floating_point()
