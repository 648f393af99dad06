"""Learning when a known defect shows, from the operators that were seen to fail with it and those that passed.

A rule is the narrowest description that covers some of the failures, and it may cover no pass. Only a rule hides a
mutant without a test. The coordinator uses this module, so it imports no PyTorch.
"""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from mutfuzz.model.finding import DefectPattern

Facts = frozenset[str]

_LEAST_FAILURES = 3  # behind a rule
_MOST_EXAMPLES = 64  # of each kind, for one pattern


@dataclass(frozen=True)
class Rule:
    always: Facts  # true in every failure
    sometimes: Facts  # true in at least one
    failures: int

    def covers(self, facts: Facts) -> bool:
        return self.always <= facts <= self.sometimes

    def widened(self, facts: Facts, failures: int) -> "Rule":
        return Rule(self.always & facts, self.sometimes | facts, self.failures + failures)


@dataclass(frozen=True)
class Known:
    pattern: DefectPattern
    key: str
    seen: Facts  # all that was ever true of an operator that failed so
    rules: tuple[Rule, ...] = ()


@dataclass(frozen=True)
class Sighting:
    key: str  # of the pattern
    facts: Facts
    failed: bool


@dataclass
class _Examples:
    failures: Counter[Facts] = field(default_factory=Counter)
    passes: list[Facts] = field(default_factory=list)


@dataclass
class Lessons:
    _examples: dict[str, _Examples] = field(default_factory=dict)
    _known: dict[str, Known] = field(default_factory=dict)

    def learn(self, sighting: Sighting) -> bool:
        """True if that may have changed a rule."""
        examples, facts = self._examples.setdefault(sighting.key, _Examples()), sighting.facts
        if sighting.failed:
            is_full = facts not in examples.failures and len(examples.failures) >= _MOST_EXAMPLES
            if is_full or examples.failures[facts] >= _LEAST_FAILURES:
                return False
            examples.failures[facts] += 1
        elif facts in examples.passes:
            return False
        else:
            examples.passes.append(facts)
            if len(examples.passes) > _MOST_EXAMPLES:  # forget the one that is least like a failure
                examples.passes.remove(max(examples.passes, key=lambda old: _distance(old, examples.failures)))
        self._known.pop(sighting.key, None)
        return True

    def about(self, pattern: DefectPattern) -> Known:
        key = pattern.key
        if key not in self._known:
            examples = self._examples.get(key) or _Examples()
            failures = Counter(pattern.examples) + examples.failures
            self._known[key] = Known(pattern, key, frozenset().union(*failures), _rules(failures, examples.passes))
        return self._known[key]

    def dump(self, key: str) -> list[Any]:
        examples = self._examples[key]
        return [[[sorted(facts), n] for facts, n in examples.failures.items()], list(map(sorted, examples.passes))]

    @classmethod
    def restore(cls, saved: dict[str, Any]) -> "Lessons":
        examples = {
            key: _Examples(Counter({frozenset(facts): n for facts, n in failures}), list(map(frozenset, passes)))
            for key, (failures, passes) in saved.items()
        }
        return cls(examples)


def _distance(facts: Facts, others: Iterable[Facts]) -> int:
    return min((len(facts ^ other) for other in others), default=0)


def _rules(failures: Counter[Facts], passes: list[Facts]) -> tuple[Rule, ...]:
    rules: list[Rule] = []
    for facts, count in failures.most_common():
        for i, rule in enumerate([*rules, Rule(facts, facts, 0)]):
            wider = rule.widened(facts, count)
            if not any(map(wider.covers, passes)):
                rules[i : i + 1] = [wider]
                break
    return tuple(rule for rule in rules if rule.failures >= _LEAST_FAILURES)
