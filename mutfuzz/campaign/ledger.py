"""Booking results: into the counts, the search, the queue of failures and the corpus."""

import math
import pickle
import re
from collections.abc import Callable
from dataclasses import asdict
from typing import Any

from mutfuzz.backends.versions import environment
from mutfuzz.campaign.search import Search, dump_recipe, load_recipe
from mutfuzz.campaign.state import State
from mutfuzz.campaign.tasks import Fuzz, Knowledge, Minimize, Result, Task, Tested
from mutfuzz.config import Config
from mutfuzz.corpus.store import Corpus
from mutfuzz.finding import Outline, Pattern
from mutfuzz.verdict import Verdict

_MOST_ATTEMPTS = 8  # at minimizing a failure that takes its worker down
_SEARCH_SAVE_SECONDS = 5.0


def knowledge_of(findings: list[Outline], learnt: list[Pattern]) -> Knowledge:
    """A defect that is fixed here is not steered around."""
    tvm = environment()["tvm"]
    gone = {f.id for f in findings if (f.is_fixed and f.found_on != tvm) or tvm in f.passes_on}
    sizes = {name: f.nodes for f in findings for name in (f.id, *f.merged)}
    patterns = [p for p in (*(p for f in findings for p in f.patterns), *learnt) if p.finding in sizes]
    return Knowledge(tuple(dict.fromkeys(p for p in patterns if p.finding not in gone)), sizes)


class Ledger:
    def __init__(self, state: State, corpus: Corpus, search: Search, say: Callable[[str], None]) -> None:
        self.state, self.corpus, self.search, self._say = state, corpus, search, say
        self.status = state.status()
        self.new: list[str] = []  # the ids of this run
        with state.transaction():
            before, now = self.status.environment, environment()
            if before and any(before[name] != now[name] for name in ("tvm", "torch")):
                say(f"now on TVM {now['tvm']} and torch {now['torch']}: caches are dropped, findings are kept")
                state.drop_caches()
                self.status.coverage = 0
            self.status.environment = now
        if saved := state.get("search"):
            search.restore(saved)
        self.pending = state.pending()
        self._learnt = [Pattern.model_validate_json(text) for text in state.patterns()]
        self._stamp: int | None = None
        self._knowledge = b""
        self._saved = self._marked = -math.inf

    def knowledge(self) -> bytes:
        """Read again whenever the corpus has changed, which another campaign may have done."""
        stamp = self.corpus.root.stat().st_mtime_ns
        if stamp != self._stamp:
            self._stamp, self._knowledge = (stamp, pickle.dumps(knowledge_of(self.corpus.outlines(), self._learnt)))
        return self._knowledge

    def book(self, task: Task, result: Result | None) -> None:
        status = self.status
        if isinstance(task, Minimize) and result:
            self._store(task, result)
        with self.state.transaction():
            if result is None:
                status.worker_restarts += 1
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
                if isinstance(task, Fuzz):
                    for tested in result.tested:
                        self._count(tested)
                    self.pending = self.state.pending() if any(t.crash for t in result.tested) else self.pending
            if isinstance(task, Minimize):
                if result and not result.error:
                    self._conclude(task, result)
                elif self.state.count_attempt(task.pending) >= _MOST_ATTEMPTS:
                    status.unconfirmed += 1
                    self._drop(task.pending)
            self.save()

    def _count(self, tested: Tested) -> None:
        status, state = self.status, self.state
        news = state.new_features(tested.features)
        status.coverage += sum(feature.startswith("line:") for feature in news)
        self.search.learn(tested, news)
        if tested.verdict and state.is_new_test(tested.key, status.tests):
            status.tests += 1
            status.verdicts[tested.verdict] = status.verdicts.get(tested.verdict, 0) + 1
        if tested.verdict == Verdict.UNSUPPORTED:
            message = tested.message.split("\n")[0][:200]
            state.tally_unsupported(
                tested.config.frontend + re.sub(r"\b\d+\b", "", message), tested.config.route, message
            )
        if tested.crash:
            state.add_pending({"recipe": dump_recipe(tested.recipe), "config": asdict(tested.config)}, tested.crash)
        for finding in tested.known:
            status.known_findings += state.meet(finding, False, status.seconds)

    def _store(self, task: Minimize, result: Result) -> None:
        """The corpus comes first: if this process dies in between, the failure is only minimized twice."""
        for entry in result.entries:
            finding, is_new = self.corpus.add(entry)
            if is_new:
                self.new.append(finding.id)
                self._say(f"new finding {finding.id}: {finding.title}")
                with self.state.transaction():
                    self.status.findings += self.state.meet(finding.id, True, self.status.seconds)
                    self.status.last_finding_at = self.status.seconds
                    self.save(force=True)

    def _conclude(self, task: Minimize, result: Result) -> None:
        origin: dict[str, Any] = self.pending[task.pending]
        is_new = any(entry.finding.id in self.new[-len(result.entries) :] for entry in result.entries)
        self.search.credit(load_recipe(origin["recipe"]), Config(**origin["config"]), is_new, result.cpu_seconds)
        for pattern in result.patterns:
            self._learnt.append(pattern)
            self.state.add_pattern(pattern.model_dump_json())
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
        status.pending = len(self.pending)
        self.state.put("status", status.model_dump())
        if force or status.seconds - self._saved > _SEARCH_SAVE_SECONDS:
            self._saved = status.seconds
            self.state.put("search", self.search.dump())
        if force or status.seconds - self._marked > max(5.0, status.seconds / 200):
            self._marked = status.seconds
            self.state.mark(status)
