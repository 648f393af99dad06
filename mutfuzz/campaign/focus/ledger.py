"""Booking the results of a focused campaign. Only its own findings are known to it, since no other can show."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace

from mutfuzz.campaign.backlog import Failure, Urgency
from mutfuzz.campaign.focus.search import FocusedSearch
from mutfuzz.campaign.focus.subject import Focus
from mutfuzz.campaign.ledger import Ledger, knowledge_of
from mutfuzz.campaign.state import State
from mutfuzz.campaign.tasks import Minimize, TaskResult, Tested
from mutfuzz.corpus.store import Corpus
from mutfuzz.model.change import Rewrites
from mutfuzz.model.finding import Entry, Finding
from mutfuzz.model.reach import FIRED
from mutfuzz.triage.known.knowledge import Knowledge

_MOST_WAITING = 2  # failures that have run the same changed functions
_HANG_COST = 200  # tests
_SURE_ATTEMPTS = 3  # at such failures, while one of those functions has no finding


class FocusedLedger(Ledger):
    def __init__(
        self,
        state: State,
        corpus: Corpus,
        search: FocusedSearch,
        say: Callable[[str], None],
        is_public: bool,
        focus: Focus,
    ) -> None:
        self.focus_key, self._focus, self._goals = focus.key, focus, search.goals
        super().__init__(state, corpus, search, say, is_public)
        self.status.base = focus.base.label if focus.base else None
        self.status.rewrites = [Rewrites(name=name) for name in search.choice.own_passes]
        self._explained: set[str] = set()  # the errors that have led to a finding
        self._attempts: Counter[tuple[int, ...]] = Counter()
        self._earlier = [finding for finding in corpus.findings() if self._is_of_this_focus(finding)]
        # The findings that this run knows: those that the user has accepted, and its own.
        self._met = {finding.id for finding in self._earlier if finding.status == "wont-fix"}
        self._old_ids = {name for each in corpus.outlines() for name in (each.id, *each.aliases)}
        self._old_ids -= {name for finding in self._earlier for name in (finding.id, *finding.aliases)}
        with state.transaction():
            for key, origin in state.pending().items():
                if origin.get("focus") not in (None, "", focus.key):  # the builds that it was seen on are gone
                    state.drop_pending(key)

    def _is_of_this_focus(self, finding: Finding) -> bool:
        has_our_passes = set(finding.config.own_passes) <= set(self.search.choice.own_passes)
        return has_our_passes and not finding.is_upstream and finding.backend in self.search.choice.backends

    def _to_recheck(self) -> list[Finding]:
        """What an earlier run found is looked at first, so that a second run does not miss it by chance."""
        return [finding for finding in self._earlier if finding.status != "wont-fix"]

    def _read_knowledge(self) -> Knowledge:
        own = [outline for outline in self.corpus.outlines() if outline.id in self._met]
        return replace(knowledge_of(own, self._learnt, self._lessons), old_ids=frozenset(self._old_ids))

    def is_urgent(self, pending: int) -> bool:
        """Whether the failure may be the first of some changed function."""
        origin = self.pending[pending]
        goals = [self._goals.all[index] for index in origin.get("goals", ())]
        is_explained = all(goal.findings for goal in goals) if goals else bool(self.new)
        return "fixed" in origin or not (is_explained or self._attempts[self._suspects(pending)] >= _SURE_ATTEMPTS)

    def _suspects(self, pending: int) -> tuple[int, ...]:
        return tuple(self.pending[pending].get("goals", ()))

    def begin(self, pending: int) -> None:
        self._attempts[self._suspects(pending)] += "fixed" not in self.pending[pending]

    def has_a_twin(self, pending: int, others: set[int]) -> bool:
        """Whether one of the others has run the same changed functions, and so may explain it."""
        suspects = self._suspects(pending)
        return bool(suspects) and any(self._suspects(other) == suspects for other in others if other in self.pending)

    def _queue(self, tested: Tested, failure: Failure, **more: object) -> None:
        affecting = self._goals.affecting(tested.reach)
        for goal in affecting if failure.urgency == Urgency.HANG else ():
            goal.tries += _HANG_COST
        if failure.error in self._explained and all(goal.findings for goal in affecting):
            return
        goals = sorted(map(self._goals.all.index, affecting))
        if sum(origin.get("goals") == goals for origin in self.pending.values()) < _MOST_WAITING:
            super()._queue(tested, failure, focus=self.focus_key, goals=goals)

    def _conclude(self, task: Minimize, result: TaskResult) -> None:
        if (error := self.pending[task.pending].get("error")) and (result.entries or result.known):
            self._explained.add(error)
        super()._conclude(task, result)

    def _count(self, tested: Tested) -> None:
        before = self.status.tests
        super()._count(tested)
        for tally in self.status.rewrites if self.status.tests > before else ():
            has_fired = f"{FIRED}{tally.name}" in tested.reach
            has_failed = tested.verdict is not None and tested.verdict.is_finding
            tally.tests += 1
            tally.rewrote += has_fired
            tally.wrong += has_fired and has_failed
            tally.crashed += has_failed and not tested.fired & set(self.search.choice.own_passes)

    def _add(self, entry: Entry, result: TaskResult) -> tuple[Finding, bool]:
        """What an earlier run stored may no longer fail, so this run's repro takes its place."""
        stored = self.corpus.find(entry.finding.id)
        if stored and stored.id not in self._met and stored.status != "fixed":
            finding = self.corpus.supersede(stored.id, entry)
        else:
            finding = self.corpus.add(entry)[0]
        is_news = finding.id not in self._met and finding.status != "wont-fix"
        self._met.add(finding.id)
        self._stamp = None
        if finding.status != "wont-fix":
            self._goals.blame(finding, result.reach.get(entry.finding.id, ()))
        return finding, is_news

    def save(self, *, force: bool = False) -> None:
        if self._focus.base and (force or self.status.seconds - self._saved > 1):
            self._saved = self.status.seconds
            self.status.changed = [goal.summary() for goal in self._goals.all]
        super().save(force=force)
