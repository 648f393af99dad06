"""Testing several small mutants in one module. Much of a test's cost does not grow with its size."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from mutfuzz.backends import choice
from mutfuzz.backends.registry import backend_of, target_of
from mutfuzz.campaign.experience import succeeds
from mutfuzz.campaign.tasks import Plan, Tested
from mutfuzz.campaign.tester import INTERPRETED, Tester, is_an_audit
from mutfuzz.model.config import Config
from mutfuzz.model.edit import side_by_side
from mutfuzz.model.verdict import EXPORTER, IMPORTER, Device, Outcome, Verdict
from mutfuzz.mutate.mutant import Mutant
from mutfuzz.support.errors import Rejected
from mutfuzz.support.log import dropping
from mutfuzz.triage.known.lessons import Known
from mutfuzz.triage.known.suspects import Lineup
from mutfuzz.triage.minimize import is_clear

_MOST_MEMBERS = 8
_MOST_SHARED_EPSILON = 2.0**-19  # a coarser function in one member would loosen the tolerance of all
_MOST_ELEMENTS = 20_000  # of a call for another target; a device in software takes seconds for more


@dataclass(frozen=True)
class _Member:
    mutant: Mutant
    plan: Plan
    interpreted: Outcome | None = None  # on the host, if the test is for another target


@dataclass
class Packer:
    """For mutants that are all planned for one configuration."""

    tester: Tester
    config: Config
    knowns: Sequence[Known]

    def test(self, mutants: Sequence[tuple[Mutant, Plan]]) -> Iterator[Tested]:
        groups: dict[object, list[_Member]] = defaultdict(list)
        for mutant, plan in mutants:
            member = self._screened(_Member(mutant, plan))
            if member is None:
                yield Tested(plan.recipe, self.config, None)
            elif self._is_likely_right(member):
                groups[mutant.model.dialect, *sorted(mutant.model.opsets.items())].append(member)
            else:
                yield self._alone(member)
        for members in groups.values():
            for start in range(0, len(members), _MOST_MEMBERS):
                yield from self._together(members[start : start + _MOST_MEMBERS])

    def _screened(self, member: _Member) -> _Member | None:
        """A test for another target is worth its cost if the graph is right, and has a kernel that is new there."""
        on_the_host = choice.unoptimized(self.config)
        if target_of(self.config).is_host or not backend_of(self.config).may_interpret(on_the_host):
            return member
        is_large = sum(tensor.numel() for tensor in member.mutant.model.tensors()) > _MOST_ELEMENTS
        if is_large and self.tester.sandbox.device(self.config) == Device.EMULATED:
            return None
        interpreted = self.tester.sandbox.test(member.mutant.model, on_the_host, INTERPRETED)
        if interpreted.verdict != Verdict.PASS:
            is_unknown = interpreted.verdict == Verdict.NOT_RUN
            return member if is_unknown or is_an_audit(member.plan) else None
        if self.tester.experience.has_seen_the_kernels(interpreted, self.config) and not is_an_audit(member.plan):
            return None
        return replace(member, interpreted=interpreted)

    def _is_likely_right(self, member: _Member) -> bool:
        model = member.mutant.model
        with dropping("the mutant does not run", Rejected):
            has_usual_dtypes = self.tester.experience.has_only_taken_dtypes(model, self.config)
            return has_usual_dtypes and not Lineup(model, self.config, self.knowns).suspects
        return False

    def _alone(self, member: _Member) -> Tested:
        tested, outcome = self.tester.test(member.mutant, member.plan, self.config, self.knowns)
        if outcome and succeeds(outcome) and not tested.masked:
            self._note_its_kernels(member)
        return tested

    def _note_its_kernels(self, member: _Member) -> None:
        if member.interpreted:
            self.tester.experience.note_right_kernels(member.interpreted, self.config)

    def _together(self, members: list[_Member]) -> list[Tested]:
        """A pack that does not succeed is halved. If both halves do, it takes all of them to fail."""
        first = members[0]
        if len(members) == 1:
            return [self._alone(first)]
        pack = side_by_side([member.mutant.model for member in members])
        _, outcome = self.tester.run(pack, self.config, first.plan)
        if succeeds(outcome) and outcome.precision <= _MOST_SHARED_EPSILON:
            return [self._succeeded(member, outcome, is_first=member is first) for member in members]
        if outcome.stage not in (EXPORTER, IMPORTER):
            members = [replace(member, plan=replace(member.plan, must_compile=True)) for member in members]
        middle = len(members) // 2
        results = self._together(members[:middle]) + self._together(members[middle:])
        if is_clear(outcome) and all(map(succeeds, results)):
            history = tuple(line for member in members for line in member.mutant.history)
            tested, lineup = Tested(first.plan.recipe, self.config, None), Lineup(pack, self.config, self.knowns)
            results.append(self.tester.booked(tested, lineup, outcome, self.knowns, history))
        return results

    def _succeeded(self, member: _Member, outcome: Outcome, *, is_first: bool) -> Tested:
        """What the pack has reached is booked once."""
        self._note_its_kernels(member)
        tested = Tested(member.plan.recipe, self.config, None, is_packed=True)
        own = outcome if is_first else replace(outcome, features=frozenset())
        return self.tester.booked(tested, Lineup(member.mutant.model, self.config, ()), own, (), member.mutant.history)
