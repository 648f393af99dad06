"""The loop that keeps every worker busy until time is up, the tests are done, or someone says stop."""

import contextlib
import math
import os
import random
import secrets
import signal
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace

from mutfuzz.backends import registry
from mutfuzz.backends.registry import target_of
from mutfuzz.campaign.backlog import Backlog
from mutfuzz.campaign.ledger import Ledger
from mutfuzz.campaign.mix import MixedSearch
from mutfuzz.campaign.pool import LocalPool, Pool
from mutfuzz.campaign.search import kind_for, load_recipe
from mutfuzz.campaign.seeds import is_built_in, opened
from mutfuzz.campaign.settings import Settings
from mutfuzz.campaign.shares import target_shares
from mutfuzz.campaign.state import State, Status
from mutfuzz.campaign.tasks import Fuzz, Lost, Minimize, Prepare, Setup, Task, TaskResult
from mutfuzz.corpus.store import Corpus
from mutfuzz.model.config import ROUTES, Config
from mutfuzz.model.finding import Finding
from mutfuzz.model.verdict import Verdict
from mutfuzz.mutate.recipe import builtin_seeds
from mutfuzz.runner.machine import default_jobs, release_free_memory
from mutfuzz.runner.sandbox import Limits, Sandbox
from mutfuzz.support.errors import MutfuzzError

_PLANS_PER_TASK = {"window": 4, "whole": 1}
_PLANS_OFF_HOST = 2
_NATIVE_BACKLOG_SHARE = 0.5  # a campaign on ONNX graphs alone is there for the importer's shallow failures
_RELEASE_SECONDS = 2.0
_MOST_FALSE_STARTS = 5
_LEAST_TO_TELL = 20  # tests; fewer may all be unsupported by chance
_MOST_FRUITLESS = 200  # tasks in a row that add no test


class FuzzResult(Status):
    new: list[Finding]  # what this run added to the corpus
    tests_of_this_run: int


@contextlib.contextmanager
def _stop_on_signals() -> Iterator[threading.Event]:
    stop = threading.Event()
    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    previous = {number: signal.signal(number, lambda *_: stop.set()) for number in numbers}
    try:
        yield stop
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


def _kind(task: Fuzz) -> str:
    return "whole" if task.plans[0].recipe.whole else kind_for(target_of(task.plans[0].configs[0]))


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
        self._preparing = False
        self._fruitless = 0
        self._has_minimized = False
        self._verdicts_before = Counter(ledger.status.verdicts)

    def run(self, stop: threading.Event, watch: Callable[[Status], None], start: float) -> None:
        status, before = self.ledger.status, self.ledger.status.seconds
        end = start + (self.settings.time or math.inf)
        cpu, released = time.process_time(), start
        while not stop.is_set() and time.monotonic() < end and (status.tests < self._goal or self.ledger.pending):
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
        ledger = self.ledger
        if self._shares is None:
            if self._preparing:
                return None
            self._preparing = True
            return Prepare(tuple(self.settings.choice.configs(ROUTES[:1], [0])), self._own_seeds)
        for pending in self._backlog.due(ledger.pending, is_testing=ledger.status.tests + self._promised < self._goal):
            uses_gpu = target_of(Config.read(ledger.pending[pending]["config"])).uses_gpu
            if pending not in self._minimizing and self.pool.is_free(uses_gpu):
                self._minimizing.add(pending)
                origin, device = ledger.pending[pending], self.settings.choice.device
                about = {"operators": origin.get("operators", 0), "is_public": origin.get("public", False)}
                return Minimize(pending, ledger.state.crash(pending), ledger.knowledge(), uses_gpu, device, **about)
        kind, plans = self._next_kind(self._shares), []
        for _ in range(_PLANS_PER_TASK.get(kind, _PLANS_OFF_HOST)):
            room = self._goal - ledger.status.tests - self._promised
            if room > 0:
                ledger.status.plans += 1
                rng = random.Random(f"{ledger.status.seed}:{ledger.status.plans}")
                plans.append(ledger.search.plan(rng, kind, int(min(room, 100))))
                self._promised += len(plans[-1].configs)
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
        for kind, share in {"whole": self.settings.whole_share, **off_host}.items():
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

    def _finish(self, task: Task, ended: TaskResult | Lost) -> None:
        before, search = self.ledger.status.tests, self.ledger.search
        result = ended if isinstance(ended, TaskResult) else None
        if isinstance(task, Minimize) and result:
            origin, seconds = self.ledger.pending[task.pending], search.minimizing_cost(result.cpu_seconds)
            self._backlog.spend(seconds, origin, has_found=bool(result.entries))
            if "recipe" in origin and load_recipe(origin["recipe"]).whole:  # it may take longer than many tests
                self._spend("whole", seconds)
        self.ledger.book(task, ended)
        if isinstance(task, Prepare):
            self._preparing = False
            if result:
                search.divide(self.settings, result.onnx_seeds)
                self._shares = target_shares(search.choice, result.devices, has_only_onnx=not search.seeds)
                if not search.seeds:
                    self._backlog.share = _NATIVE_BACKLOG_SHARE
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
                self._spend(_kind(task), seconds - _typical_seconds(_kind(task)))
            self._fruitless = 0 if self.ledger.status.tests > before else self._fruitless + 1
            if self._fruitless > _MOST_FRUITLESS + self.pool.size:
                raise MutfuzzError(f"{_MOST_FRUITLESS} tasks in a row made no new test; check the seeds with --model")


def _built_here(setup: Setup) -> dict[str, bytes]:
    """The seeds that need a file or a download, which a remote worker may not have."""
    own = {name: spec for name, spec in setup.seeds.items() if not is_built_in(spec)}
    if not own:
        return {}
    with Sandbox((), setup.limits, backends=setup.backends) as sandbox:
        return {name: opened(sandbox, spec) for name, spec in own.items()}


def _pool(settings: Settings, setup: Setup, say: Callable[[str], None]) -> Pool:
    if not settings.scheduler:
        return LocalPool(setup, settings.jobs or default_jobs())
    from mutfuzz.campaign.cluster import DaskPool

    return DaskPool(replace(setup, built=_built_here(setup)), settings.scheduler, say)


def run_campaign(
    settings: Settings,
    say: Callable[[str], None] = lambda _: None,
    watch: Callable[[Status], None] = lambda _: None,
    make_pool: Callable[[Settings, Setup, Callable[[str], None]], Pool] = _pool,
) -> FuzzResult:
    """Run or resume the campaign in `settings.workdir`. `--time` and `--tests` are this run's share."""
    start = time.monotonic()
    repeatable = settings.jobs == 1 and settings.seed is not None and settings.tests is not None
    seeds, search = settings.seeds(), MixedSearch.of(settings, repeatable)
    limits, choice = Limits(settings.timeout, settings.memory), settings.choice
    setup = Setup(seeds, limits, choice.routes or ROUTES, backends=choice.backends)
    corpus = Corpus(settings.corpus, say)
    with _stop_on_signals() as stop, contextlib.closing(State(settings.workdir, write=True)) as state:
        corpus.prepare()
        ledger = Ledger(state, corpus, search, say, settings.is_public)
        if settings.seed is not None or not ledger.status.plans:
            ledger.status.seed = secrets.randbelow(2**31) if settings.seed is None else settings.seed
        with state.transaction():
            state.put("corpus", os.path.relpath(settings.corpus.resolve(), settings.workdir.resolve()))
            ledger.recheck_fixed()
            ledger.save(force=True)
        with contextlib.closing(make_pool(settings, setup, say)) as pool:
            coordinator = Coordinator(settings, ledger, pool)
            coordinator.run(stop, watch, start)
        with state.transaction():
            ledger.save(force=True)
        if not stop.is_set():
            coordinator.require_tests()
        new, tests = corpus.find_all(ledger.new), coordinator.verdicts.total()
        return FuzzResult(**ledger.status.model_dump(), new=new, tests_of_this_run=tests)
