"""Booking results: into the counts, the search, the queue of failures and the corpus."""

import math
import pickle
import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from mutfuzz.backends.registry import target_of
from mutfuzz.backends.versions import environment
from mutfuzz.campaign.backlog import Failure
from mutfuzz.campaign.mix import MixedSearch
from mutfuzz.campaign.state import Headline, State
from mutfuzz.campaign.tasks import Fuzz, Lost, Minimize, Task, TaskResult, Tested
from mutfuzz.corpus.ranking import ranked
from mutfuzz.corpus.store import Corpus
from mutfuzz.model.config import NATIVE_ROUTE, Config
from mutfuzz.model.finding import PRIVATE_NOTICE, DefectPattern, Entry, Finding, Outline
from mutfuzz.model.reach import TARGET
from mutfuzz.model.verdict import Verdict
from mutfuzz.mutate.recipe import dump_recipe, load_recipe
from mutfuzz.support.dates import utc_now
from mutfuzz.triage.known.knowledge import Knowledge
from mutfuzz.triage.known.lessons import Known, Lessons, Sighting

_MOST_ATTEMPTS = 8  # at minimizing a failure that takes its worker down
_MOST_STALLS = 2  # if the last of them ran into a deadline
_MOST_REASONS = 50
_OF_A_USERS_MODEL = "Left out, since it may quote your model; `mutfuzz fuzz --verbose` prints it."
_HEADLINES = 5
_SEARCH_SAVE_SECONDS = 5.0


def _patterns(findings: list[Outline], learnt: list[DefectPattern]) -> list[DefectPattern]:
    """A defect that does not show on this build is not steered around."""
    versions, patterns, open_ids = environment(), list[DefectPattern](), set[str]()
    for finding in findings:
        version = versions.get(finding.backend)
        if version not in finding.passes_on:
            patterns += finding.patterns
            open_ids.update((finding.id, *finding.aliases))
    patterns += [pattern for pattern in learnt if pattern.finding in open_ids and pattern.failure]
    return list({pattern.key: pattern for pattern in reversed(patterns)}.values())


def knowledge_of(
    findings: list[Outline], learnt: Sequence[DefectPattern] = (), lessons: Lessons | None = None
) -> Knowledge:
    """A fixed finding counts as unknown, so that its return is minimized and reopens it."""
    versions = environment()
    findings = [finding for finding in findings if not finding.is_fixed_on(versions.get(finding.backend, ""))]
    knowledge = Knowledge(standings={name: f.standing for f in findings if f.standing for name in (f.id, *f.aliases)})
    for pattern in _patterns(findings, list(learnt)):
        if knowledge.is_known(pattern.finding, pattern.verdict):  # else it would hide a worse symptom
            knowledge.knowns.append((lessons or Lessons()).about(pattern))
    return knowledge


class Ledger:
    """Unless the campaign `is_public`, its mutants hold a user's values and names."""

    focus_key = ""  # failures that wait under another are of a baseline that this campaign does not have

    def __init__(
        self, state: State, corpus: Corpus, search: MixedSearch, say: Callable[[str], None], is_public: bool
    ) -> None:
        self._is_public = is_public
        self.state, self.corpus, self.search, self._say = state, corpus, search, say
        self.status = state.status().model_copy(update={"base": None, "changed": None, "rewrites": []})
        self.new: list[str] = []  # the ids of this run
        with state.transaction():
            before, now = self.status.environment, environment()
            watched = (*search.choice.backends, "torch")
            if any(before[name] != now[name] for name in watched if name in before):
                versions = " and ".join(f"{name} {now[name]}" for name in watched)
                say(f"now on {versions}: caches are dropped, findings are kept")
                state.drop_caches()
                self.status.coverage = 0
            self.status.environment, self.status.resumed = now, utc_now()
            if not self.status.seconds:
                self.status.started = self.status.resumed
        with state.parsing():
            if not self.focus_key and (saved := state.get("search")):
                search.restore(saved)
            self._read_pending()
            for origin in self.pending.values():  # so that damage shows now
                origin.get("fixed") or load_recipe(origin["recipe"]), Config.read(origin["config"])
            self._learnt = [DefectPattern.model_validate_json(text) for text in state.patterns()]
            self._lessons = Lessons.restore(state.lessons())
        self._known: dict[str, Known] = {}  # by the key of its pattern
        self._of_the_corpus = Knowledge()
        self._stamp: int | None = None
        self._knowledge = b""
        self._saved = self._marked = -math.inf

    def _read_pending(self) -> None:
        waiting = self.state.pending().items()
        self.pending = {key: origin for key, origin in waiting if origin.get("focus", "") == self.focus_key}

    def recheck(self) -> None:
        """Inside a transaction. Each finding that must not fail is queued as a failure; one test settles it."""
        waiting = {origin.get("fixed") for origin in self.pending.values()}
        for finding in (finding for finding in self._to_recheck() if finding.id not in waiting):
            origin: dict[str, Any] = {"fixed": finding.id, "config": finding.config.record(), "focus": self.focus_key}
            origin["public"] = finding.screened and not finding.private
            self.state.add_pending(origin, Path(finding.path, "minimal.pt").read_bytes())
        self._read_pending()

    def _to_recheck(self) -> list[Finding]:
        builds = self.status.environment
        ours = (outline for outline in self.corpus.outlines() if outline.backend in self.search.choice.backends)
        fixed = self.corpus.find_all(outline.id for outline in ours if outline.is_fixed_on(builds[outline.backend]))
        return [finding for finding in fixed if not finding.config.own_passes]

    def _read_knowledge(self) -> Knowledge:
        return knowledge_of(self.corpus.outlines(), self._learnt, self._lessons)

    def knowledge(self) -> bytes:
        """Read again whenever the corpus has changed, which another campaign may have done."""
        stamp = self.corpus.root.stat().st_mtime_ns
        if stamp != self._stamp:
            self._of_the_corpus = self._read_knowledge()
            self._known = {known.key: known for known in self._of_the_corpus.knowns}
            self._stamp, self._knowledge = stamp, b""
        self._knowledge = self._knowledge or pickle.dumps(replace(self._of_the_corpus, knowns=[*self._known.values()]))
        return self._knowledge

    def _learn(self, sighting: Sighting) -> None:
        if self._lessons.learn(sighting):
            self.state.put_lesson(sighting.key, self._lessons.dump(sighting.key))
            if (before := self._known.get(sighting.key)) and (now := self._lessons.about(before.pattern)) != before:
                self._known[sighting.key], self._knowledge = now, b""

    def book(self, task: Task, result: TaskResult | Lost) -> None:
        """The caller commits. That waits for the disk, so it does it once for all the tasks that have ended."""
        status = self.status
        if isinstance(task, Minimize) and isinstance(result, TaskResult):
            self._store(task, result)
        with self.state.changing():
            if isinstance(result, Lost):
                status.worker_restarts += 1
                self._say(f"a worker {result.cause}, and is replaced")
            else:
                status.cpu_seconds += result.cpu_seconds
                status.compiler_restarts += result.restarts
                activities = {type(task).__name__.lower(): result.cpu_seconds, **result.stages}
                for name, seconds in activities.items():
                    status.cpu_seconds_by_activity[name] = status.cpu_seconds_by_activity.get(name, 0.0) + seconds
                if result.error:
                    status.internal_errors += 1
                    if status.internal_errors <= 10:
                        self._say(f"a bug in mutfuzz cost one task; please report it:\n{result.error}")
                if result.parts:
                    self.state.put("parts", result.parts)
                if isinstance(task, Fuzz):
                    for tested in result.tested:
                        self._count(tested)
            if isinstance(task, Minimize):
                most = _MOST_STALLS if isinstance(result, Lost) and result.is_stall else _MOST_ATTEMPTS
                if isinstance(result, TaskResult) and not result.error:
                    self._conclude(task, result)
                elif self.state.count_attempt(task.pending) >= most:
                    status.unconfirmed += 1
                    self._drop(task.pending)
            self.save()

    def _count(self, tested: Tested) -> None:
        status, state = self.status, self.state
        was_compiled = tested.verdict in (Verdict.PASS, Verdict.WRONG_RESULT, Verdict.NOT_RUN)
        target = {TARGET + target_of(tested.config).name} if was_compiled else set()
        news = state.new_features(tested.features | target)
        status.coverage += sum(feature.startswith("line:") for feature in news)
        self.search.learn(tested, news)
        if tested.verdict and state.is_new_test(tested.key, status.tests):
            status.tests += 1
            status.packed += tested.is_packed
            status.interpreted += tested.is_interpreted
            status.verdicts[tested.verdict] = status.verdicts.get(tested.verdict, 0) + 1
            route = NATIVE_ROUTE if tested.recipe.native else tested.config.route
            status.routes[route] = status.routes.get(route, 0) + 1
            status.devices[tested.device] = status.devices.get(tested.device, 0) + 1
            for name in sorted(tested.fired):
                status.passes_fired[name] = status.passes_fired.get(name, 0) + 1
            if tested.verdict == Verdict.NOT_RUN:
                reason = tested.message.split("\n")[0][:200]
                reason = reason if reason in status.not_run or len(status.not_run) < _MOST_REASONS else "other"
                status.not_run[reason] = status.not_run.get(reason, 0) + 1
        if tested.verdict == Verdict.UNSUPPORTED:
            message = (
                tested.message.split("\n")[0][:200] if self._is_public else _OF_A_USERS_MODEL
            )  # it goes in the report
            state.tally_unsupported(
                tested.config.frontend + re.sub(r"\b\d+\b", "", message), tested.config.route, message
            )
        if tested.failure and not tested.failure.repeats(self.pending):
            self._queue(tested, tested.failure)
        for sighting in tested.sightings:
            self._learn(sighting)
        status.masked += bool(tested.masked)
        status.masks_checked += bool(tested.spared)
        status.masks_confirmed += bool(tested.spared & tested.known)
        for finding in tested.known:
            status.known_findings += state.meet(finding, False, status.seconds)

    def _queue(self, tested: Tested, failure: Failure, **more: object) -> None:
        origin = {"recipe": dump_recipe(tested.recipe), "config": tested.config.record(), "public": self._is_public}
        self.state.add_pending(origin | failure.record() | more, failure.crash)
        self._read_pending()

    def _add(self, entry: Entry, result: TaskResult) -> tuple[Finding, bool]:
        """What is stored, and whether it is news."""
        return self.corpus.add(entry)

    def _store(self, task: Minimize, result: TaskResult) -> None:
        """The corpus comes first: if this process dies in between, the failure is only minimized twice."""
        for entry in result.entries:
            finding, is_new = self._add(entry, result)
            if is_new:
                self.new.append(finding.id)
                with self.state.transaction():
                    self.status.findings += self.state.meet(finding.id, True, self.status.seconds)
                    self._rank(finding)
                    self.status.last_finding_at = self.status.seconds
                    self.save(force=True)
                news = "regression, reopened:" if finding.reopened else "new finding"
                self._say(f"{news} {finding.id}: {finding.title}")  # last, since printing can fail
                if entry.layers:
                    self._say(f"  {entry.whereabouts} {PRIVATE_NOTICE if finding.private else ''}".rstrip())

    def _rank(self, finding: Finding) -> None:
        """Counted anew each time, since a finding comes here again when it has become worse."""
        status, found = self.status, self.state.found()
        status.severities = dict(Counter(each.severity for each in self.corpus.outlines() if each.id in found))
        rivals = self.corpus.find_all(other.id for other in status.worst if other.id != finding.id)
        status.worst = [Headline(**other.summary()) for other in ranked([finding, *rivals])[:_HEADLINES]]

    def _conclude(self, task: Minimize, result: TaskResult) -> None:
        origin: dict[str, Any] = self.pending[task.pending]
        new = [entry.finding for entry in result.entries if entry.finding.id in self.new[-len(result.entries) :]]
        if "recipe" in origin:
            self.search.credit(load_recipe(origin["recipe"]), Config.read(origin["config"]), new, result.cpu_seconds)
        for pattern in result.patterns:
            for facts in pattern.examples:
                self._learn(Sighting(pattern.key, facts, failed=True))
            if (bare := pattern.model_copy(update={"examples": ()})) not in self._learnt:
                self._learnt.append(bare)
                self.state.add_pattern(bare.model_dump_json())
                self._stamp = None
        for finding in result.known:
            if self.corpus.root.joinpath(finding).exists():
                self.status.known_findings += self.state.meet(finding, False, self.status.seconds)
        self.status.unconfirmed += result.unconfirmed
        self._drop(task.pending)

    def _drop(self, pending: int) -> None:
        self.state.drop_pending(pending)
        del self.pending[pending]

    def save(self, *, force: bool = False) -> None:
        """Inside a transaction. The timeline thins out as the campaign ages."""
        status = self.status
        status.pending, status.updated = len(self.pending), utc_now()
        self.state.put_status(status)
        if force or status.seconds - self._saved > _SEARCH_SAVE_SECONDS:
            self._saved = status.seconds
            status.reach, status.outlook = self.state.reach(), self.state.outlook()
            if not self.focus_key:
                self.state.put("search", self.search.dump())
        if force or status.seconds - self._marked > max(5.0, status.seconds / 200):
            self._marked = status.seconds
            self.state.mark(status)
