"""The state of a reduction: the predicate, its cache, and the simplest failing case so far."""

import copy
import math
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property

import torch

from mutfuzz.backends import choice
from mutfuzz.backends.monitor import IllFormed, Probe, Step
from mutfuzz.backends.registry import backend_of
from mutfuzz.dialects.any import dialect_of, evaluate, subject_of
from mutfuzz.model.config import ALL_ROUTES, Config
from mutfuzz.model.edit import fingerprint, prune
from mutfuzz.model.graph import Model, Values, leaves
from mutfuzz.model.literals import tensor_source
from mutfuzz.model.memory import layouts
from mutfuzz.model.values import picks_from_a_tensor, returns_containers
from mutfuzz.model.verdict import CODEGEN, LATER, RUNTIME, Hint, Outcome, Symptom, Verdict
from mutfuzz.runner.sandbox import OutOfTime, Sandbox
from mutfuzz.support.errors import Rejected
from mutfuzz.support.log import dropping

SMALL = 12  # operators: up to here, trying each one alone is cheaper than halving
_PLAIN = Probe()
_LARGE = 16.0
_MOST_WRITTEN_VALUES = 20_000
_HANG_SHARE = 0.2  # of the time limit, for each candidate of a hang; the last one is confirmed with all of it
_DTYPE_ORDER = (torch.float32, torch.int64, torch.float16, torch.int32, torch.bool, torch.float64, torch.bfloat16)


@dataclass
class Prober:
    """Runs tests, none of them twice. A `careful` one gives each a fresh process."""

    sandbox: Sandbox
    deadline: float = math.inf
    careful: bool = False
    report: Callable[[str], None] = lambda _: None
    tests: int = 0
    _seen: dict[tuple[str, Config, Probe], Outcome] = field(default_factory=dict)
    _given_up: dict[tuple[str, Config, Probe], Outcome] = field(default_factory=dict)  # at a glance

    def test(
        self, model: Model, config: Config, probe: Probe = _PLAIN, *, again: bool = False, glance: float | None = None
    ) -> Outcome:
        """A shallow test that meets no error before code generation is `not-run`.

        `glance` is the share of the time limit after which to give up, where that need not be sure.
        """
        graph = fingerprint(model, with_values=True)
        whole, asked = (graph, config, replace(probe, shallow=False)), (graph, config, probe)
        known = self._seen.get(whole) or self._seen.get(asked) or (self._given_up.get(asked) if glance else None)
        if known and not again:
            return known
        if time.monotonic() > self.deadline:
            raise OutOfTime
        if self.careful:
            self.sandbox.refresh()
        self.tests += 1
        outcome = self.sandbox.test(model, config, probe, self.deadline, glance=None if self.careful else glance)
        if glance and outcome.symptom == Symptom.HUNG:
            self._given_up[asked] = outcome
        else:
            self._seen[asked if outcome.verdict == Verdict.NOT_RUN else whole] = outcome
        return outcome

    def has_tested(self, model: Model, config: Config) -> bool:
        return (fingerprint(model, with_values=True), config, _PLAIN) in self._seen


def same_failure(first: Outcome, other: Outcome) -> bool:
    """Whether `other` may stand for `first`. An error has to stay well clear of the noise."""
    if other.verdict != first.verdict:
        return False
    if first.verdict in (Verdict.WRONG_RESULT, Verdict.EXPORTER_BUG):
        margin = min(first.excess, max(2.0, min(30.0, math.sqrt(first.excess))))
        return other.symptom == first.symptom and other.excess >= margin
    if first.is_corruption or other.is_corruption:
        return other.is_corruption and (first.is_corruption or other.stage == first.stage)
    if first.verdict == Verdict.TIMEOUT:
        return other.stage == first.stage
    # Not the stage: a pass that folds constants legalizes operators and so raises the legalizer's errors.
    return other.failure == first.failure


def same_on_another_device(first: Outcome, other: Outcome) -> bool:
    """What one device sees in a running kernel, another shows in its own words, or as wrong values."""
    if Hint.WATCHED in first.hints | other.hints:
        return other.verdict.is_finding and other.stage == first.stage
    return same_failure(first, other)


def is_large(x: torch.Tensor) -> bool:
    """Far from zero, in itself or for its spread. If a defect needs that, it is part of its description."""
    if not x.is_floating_point() or not x.numel():
        return False
    top, spread = float(x.abs().max()), float(x.max()) - float(x.min())
    return top > _LARGE or 0 < spread * _LARGE < top


def has_large_inputs(model: Model) -> bool:
    return any(map(is_large, model.inputs.values()))


def complexity(model: Model, config: Config) -> tuple[object, ...]:
    """The one order that says which of two cases is simpler. No accepted step goes up in it."""
    operators = model.operators
    arguments = [leaf for node in operators for leaf in leaves((node.args, node.kwargs)) if leaf is not None]
    return (
        sum(len(dialect_of(model).nested(node)) for node in operators),
        len(operators),
        len(model.outputs),
        sum(not node.stand_in for node in operators),
        sum(len(node.kwargs) + node.in_place for node in operators),
        sum(type(leaf) is int and leaf < 0 for leaf in arguments),
        len(arguments),
        sum(map(bool, layouts(list(model.inputs.values())))),
        max((_DTYPE_ORDER.index(x.dtype) if x.dtype in _DTYPE_ORDER else 9 for x in model.inputs.values()), default=0),
        sum(x.dtype != torch.float32 for x in model.inputs.values()),
        has_large_inputs(model),
        choice.weight(config),
        ALL_ROUTES.index(config.route),
        len(model.constants),
        sum(tensor.numel() for tensor in model.tensors()),
    )


def _length_in_a_script(model: Model) -> float:
    """Of two cases of equal complexity, the one whose values are shorter to write is simpler. This is slow to tell."""
    tensors = model.tensors()
    is_short = sum(tensor.numel() for tensor in tensors) < _MOST_WRITTEN_VALUES
    return sum(len(tensor_source(tensor)) for tensor in tensors) if is_short else math.inf


def _has_odd_outputs(model: Model, values: Values) -> bool:
    """Empty tensors and containers have defects of their own, which a reduction must not slide into."""
    return returns_containers(model, values) or not all(values[name].numel() for name in model.outputs)


class Problem:
    """The failure's identity is fixed here, before reduction starts, so that it cannot drift step by step."""

    def __init__(self, prober: Prober, model: Model, config: Config, outcome: Outcome, attempts: int = 1) -> None:
        self.prober, self.attempts = prober, attempts
        self.model, self.config, self.outcome = model, config, outcome
        self.identity = outcome
        self.seen_on: dict[str, str] = {}  # the target that it was moved from, with what ran it there
        self.values: Values = evaluate(model)
        self._may_write = dialect_of(model).writes_to_inputs(model)
        self._may_be_odd = _has_odd_outputs(model, self.values)
        self._complexity = complexity(model, config)

    @cached_property
    def routes(self) -> tuple[str, ...]:
        return tuple(route for route in subject_of(self.model).routes if route in backend_of(self.config).routes)

    @cached_property
    def _may_be_disputed(self) -> bool:
        """A user's model may be so from the start. No other is reduced to one whose right result is unknown."""
        return dialect_of(self.model).is_disputed(self.model)

    def valid(self, make: Callable[[], Model]) -> tuple[Model, Values] | None:
        """An edited model and its values, unless the reference rejects it. That needs no compiler."""
        with dropping("not a valid candidate", Rejected):
            model = make()
            values = evaluate(model)
            has_inputs = model.inputs or not self.model.inputs
            if not (has_inputs and model.operators and model.outputs) or picks_from_a_tensor(model, values):
                return None
            if _has_odd_outputs(model, values) and not self._may_be_odd:
                return None
            return None if not self._may_write and dialect_of(model).writes_to_inputs(model) else (model, values)
        return None

    def glance(self, model: Model, config: Config, probe: Probe = _PLAIN, *, again: bool = False) -> Outcome:
        """A test whose verdict is not reported, and so is not worth a long wait."""
        share = _HANG_SHARE if self.identity.verdict == Verdict.TIMEOUT else 1.0
        return self.prober.test(model, config, probe, again=again, glance=share)

    def worst_outcome(self, model: Model, config: Config) -> Outcome:
        """A `glance` at another case. A failure that comes and goes gets as many runs as it took to see it."""
        for attempt in range(self.attempts):
            outcome = self.glance(model, config, again=attempt > 0)
            if outcome.verdict.is_finding:
                break
        return outcome

    def consider(
        self,
        make: Callable[[], Model] | None = None,
        config: Config | None = None,
        accept: Callable[[Outcome], bool] | None = None,
    ) -> bool:
        """Adopt a candidate that is simpler and fails alike, or in the way that `accept` allows."""
        config = config or self.config
        candidate = self.valid(make) if make else (self.model, self.values)
        if candidate is None or not self._is_simpler(candidate[0], config):
            return False
        return self._adopt(*candidate, config, accept)

    def _is_simpler(self, model: Model, config: Config) -> bool:
        measured = complexity(model, config)
        if measured != self._complexity or model is self.model:
            return measured < self._complexity
        return _length_in_a_script(model) < _length_in_a_script(self.model)

    def consider_each(
        self, candidates: Iterable[Callable[[], Model]], accept: Callable[[Outcome], bool] | None = None
    ) -> bool:
        """`consider` candidates in turn, until one is adopted."""
        return any(self.consider(make, accept=accept) for make in candidates)

    def simplify_config(self) -> None:
        """Make one option after another plainer, for as long as the failure stays."""
        is_changing = True
        while is_changing:
            is_changing = any(self.consider(config=config) for config in choice.simpler(self.config))

    def try_edit(self, change: Callable[[Model], Model], accept: Callable[[Outcome], bool] | None = None) -> bool:
        """`consider` the model with a change, and without what that leaves unused."""
        return self.consider(lambda: prune(change(self.model)), accept=accept)

    def adopt(self, make: Callable[[], Model], accept: Callable[[Outcome], bool]) -> bool:
        """Adopt a valid candidate that fails as `accept` allows, simpler or not."""
        candidate = self.valid(make)
        return candidate is not None and self._adopt(*candidate, self.config, accept)

    def _adopt(self, model: Model, values: Values, config: Config, accept: Callable[[Outcome], bool] | None) -> bool:
        is_early = self.identity.symptom == Symptom.RAISED and self.identity.stage not in (CODEGEN, RUNTIME, LATER)
        shallow = is_early and not (accept or self.identity.is_corruption or Hint.ILL_FORMED in self.identity.hints)
        for attempt in range(self.attempts):
            outcome = self.glance(model, config, Probe(shallow=shallow), again=attempt > 0)
            if outcome.needs_other_inputs and not self.outcome.needs_other_inputs:
                return False  # the candidate's own inputs no longer show it
            alike = same_failure(self.identity, outcome)
            if accept(outcome) if accept else alike:
                if model is not self.model and dialect_of(model).is_disputed(model) and not self._may_be_disputed:
                    return False
                is_smaller = len(model.operators) < len(self.model.operators)
                self.model, self.values = model, values
                self.config, self.outcome, self._complexity = config, outcome, complexity(model, config)
                self.identity = self.identity if alike else outcome
                if is_smaller:
                    self.prober.report(f"{outcome.verdict}: down to {len(model.operators)} operators")
                return True
        return False

    def copy(self) -> "Problem":
        return copy.copy(self)

    def with_case(self, model: Model, config: Config, outcome: Outcome) -> "Problem":
        """Another failing case, as a problem of its own that shares this one's tests."""
        other = Problem(self.prober, model, config, outcome, self.attempts)
        other.seen_on = self.seen_on
        return other

    def test(self, config: Config, probe: Probe = _PLAIN, *, again: bool = False) -> Outcome:
        """The model's outcome in another configuration."""
        return self.prober.test(self.model, config, probe, again=again)

    def has_tested(self, config: Config) -> bool:
        return self.prober.has_tested(self.model, config)

    def trace(self) -> list[Step | IllFormed]:
        """What the compilation goes through, up to the failure."""
        events: list[Step | IllFormed] = []
        probe, deadline = Probe(trace=True), self.prober.deadline
        self.prober.sandbox.test(self.model, self.config, probe, deadline, events.append, glance=1.0)
        return events

    def restore(self, model: Model, config: Config, outcome: Outcome) -> None:
        self.model, self.config, self.outcome, self.values = model, config, outcome, evaluate(model)
        self._complexity = complexity(model, config)
