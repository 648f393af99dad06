"""The loop that keeps every worker busy until time is up, the tests are done, or someone says stop."""

import math
import random
import threading
import time
from collections import Counter
from collections.abc import Callable, Mapping

from mutfuzz.backends import registry
from mutfuzz.backends.registry import target_of
from mutfuzz.campaign.backlog import Backlog, is_long
from mutfuzz.campaign.ledger import Ledger
from mutfuzz.campaign.pool import Pool
from mutfuzz.campaign.search import kind_for
from mutfuzz.campaign.settings import Settings
from mutfuzz.campaign.shares import target_shares
from mutfuzz.campaign.state import Status
from mutfuzz.campaign.tasks import Fuzz, Lost, Minimize, Prepare, Task, TaskResult
from mutfuzz.model.config import ROUTES, Config
from mutfuzz.model.verdict import Verdict
from mutfuzz.mutate.recipe import Recipe, builtin_seeds, load_recipe
from mutfuzz.runner.machine import release_free_memory
from mutfuzz.support.errors import MutfuzzError

_PLANS_PER_TASK = {"window": 4, "whole": 1}
_PLANS_OFF_HOST = 2
_NATIVE_BACKLOG_SHARE = 0.5  # a campaign on ONNX graphs alone is there for the importer's shallow failures
_OFF_HOST_BACKLOG_SHARE, _MOST_WAITING_OFF_HOST = 0.05, 300  # and one for other targets alone is not
_RELEASE_SECONDS = 2.0
_MOST_FALSE_STARTS = 5
_LEAST_TO_TELL = 20  # tests; fewer may all be unsupported by chance
_MOST_FRUITLESS = 200  # tasks in a row that add no test


def _kind(recipe: Recipe, config: Config) -> str:
    return "whole" if recipe.whole else kind_for(target_of(config))


def _typical_seconds(kind: str) -> float:
    """The time that is booked for a task until its cost is known."""
    return 10.0 if kind == "whole" else 1.5


class Coordinator:
    def __init__(self, settings: Settings, ledger: Ledger, pool: Pool) -> None:
        self.settings, self.ledger, self.pool = settings, ledger, pool
        self._goal = ledger.status.tests + settings.tests if settings.tests else math.inf
        self._promised = 0  # tests that running tasks may still add
        self._minimizing: set[int] = set()
        self._backlog = Backlog()
        self._shares: dict[str, float] | None = None  # unknown until a worker has checked the settings
        self._end = math.inf  # of the run, on the monotonic clock
        self._preparing = False
        self._fruitless = 0
        self._has_minimized = False
        self._verdicts_before = Counter(ledger.status.verdicts)

    def run(self, stop: threading.Event, watch: Callable[[Status], None], start: float) -> None:
        status, before = self.ledger.status, self.ledger.status.seconds
        self._end = start + (self.settings.time or math.inf)
        cpu, released = time.process_time(), start
        while not stop.is_set() and self._goes_on():
            while self.pool.is_free() and (task := self._next()):
                self.pool.submit(task)
            ended = self.pool.collect(0.2)
            status.seconds, status.workers = before + time.monotonic() - start, self.pool.size
            status.cpu_seconds, cpu = status.cpu_seconds + time.process_time() - cpu, time.process_time()
            try:
                for task, result in ended:
                    self._finish(task, result)
            finally:
                self.ledger.state.commit()
            if time.monotonic() - released > _RELEASE_SECONDS:
                released = time.monotonic()
                release_free_memory()
            watch(status)

    def _goes_on(self) -> bool:
        return time.monotonic() < self._end and (self.ledger.status.tests < self._goal or bool(self.ledger.pending))

    @property
    def _is_testing(self) -> bool:
        return self.ledger.status.tests + self._promised < self._goal

    @property
    def verdicts(self) -> Counter[str]:
        """Of this run's tests."""
        return Counter(self.ledger.status.verdicts) - self._verdicts_before

    def require_tests(self) -> None:
        """A run that has tested nothing must not look like one that has found nothing."""
        verdicts = self.verdicts
        if self._has_minimized:
            return
        if not verdicts:
            own = self._own_seeds
            opening = f" It was still opening {', '.join(own)}." if own and self._shares is None else ""
            raise MutfuzzError(f"no test was run before the time was up.{opening}")
        if verdicts.total() >= _LEAST_TO_TELL and set(verdicts) <= {Verdict.UNSUPPORTED, Verdict.INVALID}:
            raise MutfuzzError(f"none of {verdicts.total()} mutants could be compiled; try another --route or --model")

    @property
    def _own_seeds(self) -> tuple[str, ...]:
        return tuple(name for name in self.settings.model if name not in builtin_seeds())

    def _next(self) -> Task | None:
        if self._shares is None:
            if self._preparing:
                return None
            self._preparing = True
            return self._preparation()
        for pending in self._due():
            uses_gpu = target_of(Config.read(self.ledger.pending[pending]["config"])).uses_gpu
            if pending not in self._minimizing and self.pool.is_free(uses_gpu):
                self._minimizing.add(pending)
                return self._minimization(pending, uses_gpu)
        return self._tests(self.ledger.search.by_their_yield(self._shares)) if self._is_testing else None

    def _preparation(self) -> Prepare:
        return Prepare(tuple(self.settings.choice.configs(ROUTES[:1], [0])), self._own_seeds)

    def _due(self) -> list[int]:
        return self._backlog.due(self.ledger.pending, is_testing=self._is_testing)

    def _minimization(self, pending: int, uses_gpu: bool) -> Minimize:
        ledger, origin = self.ledger, self.ledger.pending[pending]
        about = {"operators": origin.get("operators", 0), "is_public": origin.get("public", False)}
        crash, local = ledger.state.crash(pending), self.settings.choice.local
        return Minimize(
            pending, crash, ledger.knowledge(), uses_gpu, local, is_hurried=is_long(ledger.pending), **about
        )

    def _tests(self, shares: Mapping[str, float]) -> Fuzz | None:
        ledger = self.ledger
        kind, plans = self._next_kind(shares), []
        for _ in range(_PLANS_PER_TASK.get(kind, _PLANS_OFF_HOST)):
            room = self._goal - ledger.status.tests - self._promised
            if room > 0:
                ledger.status.plans += 1
                rng = random.Random(f"{ledger.status.seed}:{ledger.status.plans}")
                drawn = ledger.search.plans(rng, kind, int(min(room, 100)))
                plans += drawn
                self._promised += sum(len(plan.configs) for plan in drawn)
        uses_gpu = bool(plans) and target_of(plans[0].configs[0]).uses_gpu
        if not plans or not self.pool.is_free(uses_gpu):
            self._promised -= sum(len(plan.configs) for plan in plans)
            return None
        self._spend(kind, _typical_seconds(kind))
        return Fuzz(tuple(plans), ledger.knowledge(), uses_gpu)

    def _next_kind(self, shares: Mapping[str, float]) -> str:
        """The kind of test that is a whole task behind its share of the time, else windows on the host."""
        spent = self.ledger.search.spent
        off_host = {kind: share for kind, share in shares.items() if kind != "window"}
        of_whole_networks = 0.0 if self.ledger.search.on_kernels.is_all else self.settings.whole_share
        for kind, share in {"whole": of_whole_networks, **off_host}.items():
            is_due = share * sum(spent.values()) >= spent.get(kind, 0.0) + _typical_seconds(kind)
            if share == 1 or (is_due and self.pool.is_free(self._uses_gpu(kind))):
                return kind
        if "window" in shares:
            return "window"
        return min(shares, key=lambda kind: spent.get(kind, 0.0) / shares[kind])  # the user left the host out

    def _uses_gpu(self, kind: str) -> bool:
        backends = map(registry.named, self.ledger.search.choice.backends)
        return any(backend.targets[kind].uses_gpu for backend in backends if kind in backend.targets)

    def _spend(self, kind: str, seconds: float) -> None:
        self.ledger.search.spent[kind] = self.ledger.search.spent.get(kind, 0.0) + seconds

    def _prepared(self, result: TaskResult) -> None:
        search = self.ledger.search
        search.divide(self.settings, result.onnx_seeds)
        self._shares = target_shares(search.choice, result.devices, has_only_onnx=not search.seeds)
        if not search.seeds:
            self._backlog.share = _NATIVE_BACKLOG_SHARE
        elif "window" not in self._shares:
            self._backlog.share = _OFF_HOST_BACKLOG_SHARE
        if "window" not in self._shares:
            self._backlog.most = _MOST_WAITING_OFF_HOST

    def _finish(self, task: Task, ended: TaskResult | Lost) -> None:
        before, search = self.ledger.status.tests, self.ledger.search
        result = ended if isinstance(ended, TaskResult) else None
        if isinstance(task, Minimize) and result:
            origin, seconds = self.ledger.pending[task.pending], search.minimizing_cost(result.cpu_seconds)
            self._backlog.spend(seconds, origin, has_found=bool(result.entries))
            if "recipe" in origin:  # it may take longer than many tests
                self._spend(_kind(load_recipe(origin["recipe"]), Config.read(origin["config"])), seconds)
        self.ledger.book(task, ended)
        if isinstance(task, Prepare):
            self._preparing = False
            if result:
                self._prepared(result)
            self._fruitless = 0 if result else self._fruitless + 1
            if isinstance(ended, Lost) and self._fruitless >= _MOST_FALSE_STARTS:
                raise MutfuzzError(f"workers keep dying as they start; is there enough memory? The last {ended.cause}")
        elif isinstance(task, Minimize):
            self._minimizing.discard(task.pending)
            self._has_minimized |= result is not None
        else:
            self._promised -= sum(len(plan.configs) for plan in task.plans)
            if result:
                seconds = sum(map(search.cost, result.tested))
                self._backlog.spend(seconds)
                kind = _kind(task.plans[0].recipe, task.plans[0].configs[0])
                self._spend(kind, seconds - _typical_seconds(kind))
            self._fruitless = 0 if self.ledger.status.tests > before else self._fruitless + 1
            if self._fruitless > _MOST_FRUITLESS + self.pool.size:
                raise MutfuzzError(f"{_MOST_FRUITLESS} tasks in a row made no new test; check the seeds with --model")
