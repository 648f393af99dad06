"""How near the tests have come to each changed function, and which kinds of test get there."""

import math
import random
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field

from mutfuzz.backends.monitor import RAN
from mutfuzz.campaign.tasks import Tested
from mutfuzz.model.change import Bearing, Changed, ChangedFunction, Lead
from mutfuzz.model.config import Config
from mutfuzz.model.finding import Finding
from mutfuzz.model.matches import Tree
from mutfuzz.model.verdict import Verdict
from mutfuzz.mutate.recipe import CALL, GROW, NATIVE_PATTERNS, PATTERNS, Recipe

_MOST_EXAMPLES = 12
_WHEN_BROKEN = 0.06  # of a goal's share of the tests, what is left once it has a finding
_WHEN_OUT_OF_REACH, _PATIENCE = 0.25, 1500  # and once so many tries have not reached it


@dataclass
class Arm:
    """One kind of test that has reached a goal: how its mutant begins, and how it is compiled."""

    config: Config
    examples: list[Recipe]  # the first, and those that did something new
    tries: int = 0
    seconds: float = 0.0
    entered: int = 0  # tries that ran the function
    hits: Counter[range | None] = field(default_factory=Counter)  # that judged each changed statement, or the whole
    compared: int = 0
    differed: int = 0  # of those, the ones of which the baseline makes another module

    def promise(self, statement: range | None) -> float:
        """How much one more second of such tests is worth for this statement."""
        rate = (self.hits[statement] + 0.02 * self.entered / (1 + self.tries / 20)) / (self.tries + 1)
        effect = (self.differed + 0.3) / (self.compared + 0.6)
        novelty = 1 / math.sqrt(1 + self.tries / 10)
        return rate * effect * novelty / (0.1 + self.seconds / max(1, self.tries))


def kind_of(recipe: Recipe, config: Config) -> Hashable:
    first = recipe.steps[0]
    leaves_the_seed = first.mutation in (CALL, GROW, *PATTERNS, *NATIVE_PATTERNS)
    beginning = (first.mutation, first.family, isinstance(first.detail, Tree) and first.detail)
    way = config.route, config.decompose, recipe.native
    return beginning if leaves_the_seed else recipe.seed, way, config.passes, config.opt, config.target


@dataclass(eq=False)
class Goal:
    changed: Changed
    bearing: Bearing
    tries: float = 0  # of plans that were made for it
    tests: int = 0  # that reached it
    runs: Counter[range] = field(default_factory=Counter)  # of each changed statement
    seen: set[int] = field(default_factory=set)  # its lines that have run
    arms: dict[Hashable, Arm] = field(default_factory=dict)
    lead_tries: Counter[Lead] = field(default_factory=Counter)
    findings: list[str] = field(default_factory=list)

    @property
    def unreached(self) -> list[range]:
        return [statement for statement in self.changed.statements if not self.runs[statement]]

    @property
    def lag(self) -> float:
        """The goal with the least gets the next test."""
        share = _WHEN_BROKEN if self.findings else _WHEN_OUT_OF_REACH if self.tries > _PATIENCE and not self.arms else 1
        return self.tries / share

    def some_arm(self, rng: random.Random) -> Arm:
        """One that is good for a statement that few tests have run."""
        statements, statement = self.changed.statements, None
        if statements:
            (statement,) = rng.choices(statements, [1 / math.sqrt(10 + self.runs[each]) for each in statements])
        arms = list(self.arms.values())
        return rng.choices(arms, [arm.promise(statement) + 1e-9 for arm in arms])[0]

    def statements_among(self, lines: set[int]) -> list[range]:
        return [statement for statement in self.changed.statements if not lines.isdisjoint(statement)]

    def note(self, tested: Tested, lines: set[int], is_reached: bool) -> None:
        """Book a test that has run these of the watched lines."""
        statements = self.statements_among(lines)
        arm = self.arms.setdefault(kind_of(tested.recipe, tested.config), Arm(tested.config, []))
        is_judged = tested.verdict == Verdict.PASS or tested.failure is not None
        self.tests += is_reached
        self.runs.update(statements)
        arm.entered += 1
        arm.hits.update([None, *statements] if is_reached and is_judged else [])
        if tested.differs is not None and is_reached and (statements or not self.changed.statements):
            arm.compared, arm.differed = arm.compared + 1, arm.differed + tested.differs
        is_rare = any(arm.hits[each] <= _MOST_EXAMPLES / 2 for each in [None, *statements]) and is_reached
        if not arm.examples or (is_judged and (lines - self.seen or tested.differs or is_rare)):
            arm.examples = [*arm.examples[-_MOST_EXAMPLES:], tested.recipe]
        self.seen |= lines

    def summary(self) -> ChangedFunction:
        changed, is_seen = self.changed, bool(self.changed.watched or self.bearing.signs)
        never_run = {line for statement in self.unreached for line in statement}
        unreached = [line for line in changed.lines if line in never_run]
        return ChangedFunction(
            file=changed.file,
            function=changed.function,
            tests=self.tests if is_seen else None,
            findings=self.findings,
            unreached=unreached if self.tests or not changed.is_a_function else list(changed.lines),
        )


class Goals:
    """`needs_a_sign` is for a user's own pass, whose lines run on every graph, and which is reached by firing."""

    def __init__(self, goals: Iterable[Goal], *, needs_a_sign: bool) -> None:
        self.all, self._needs_a_sign = list(goals), needs_a_sign
        self._by_feature: dict[str, list[tuple[Goal, int]]] = defaultdict(list)
        self._holders: dict[Hashable, set[Goal]] = defaultdict(set)  # of an arm of each kind
        for goal in self.all:
            path = goal.changed.path and goal.changed.path.resolve()
            for line in (line for lines in goal.changed.watched for line in lines):
                self._by_feature[f"{RAN}{path}:{line}"].append((goal, line))
            for sign in goal.bearing.signs if not goal.changed.is_a_function else ():
                self._by_feature[sign].append((goal, 0))

    def near(self, reach: Iterable[str]) -> dict[Goal, set[int]]:
        """The goals that a test has come to, each with the lines that it ran there. A sign counts as line 0."""
        found = defaultdict(set)
        for goal, line in (each for feature in reach for each in self._by_feature.get(feature, ())):
            found[goal].add(line)
        return found

    def affecting(self, reach: Iterable[str]) -> list[Goal]:
        """The goals that may be why a test fails: those whose changed statements it ran, else those that it came to."""
        near = self.near(reach)
        hit = [goal for goal, lines in near.items() if goal.statements_among(lines) or not goal.changed.statements]
        unseen = [goal for goal in self.all if not (goal.changed.watched or goal.bearing.signs)]
        return hit or [*near, *unseen]

    def learn(self, tested: Tested) -> None:
        kind = kind_of(tested.recipe, tested.config)
        for goal, lines in self.near(tested.reach).items():
            is_reached = 0 in lines or not self._needs_a_sign
            if is_reached or lines - goal.seen or kind in goal.arms:
                goal.note(tested, lines, is_reached)
                self._holders[kind].add(goal)
        for arm in (goal.arms[kind] for goal in self._holders.get(kind, ())):
            arm.tries, arm.seconds = arm.tries + 1, arm.seconds + tested.seconds

    def blame(self, finding: Finding, reach: Iterable[str]) -> None:
        """Of several changed functions that its test runs, those in which triage has placed the mistake."""
        places = [place for place in (finding.source, *finding.lines) if place]
        named = [goal for goal in self.all if any(_holds(goal.changed, place.file, place.line) for place in places)]
        run = self.affecting(reach)
        for goal in [goal for goal in run if goal in named] or run or named:
            goal.findings = list(dict.fromkeys([*goal.findings, finding.id]))


def _holds(changed: Changed, file: str, line: int | None) -> bool:
    return changed.file == file and any(line in lines for lines in changed.watched)
