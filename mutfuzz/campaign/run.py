"""Starting or resuming a campaign."""

import contextlib
import os
import secrets
import signal
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import replace

from mutfuzz.backends.versions import environment
from mutfuzz.campaign.coordinator import Coordinator
from mutfuzz.campaign.focus.coordinator import FocusedCoordinator
from mutfuzz.campaign.focus.ledger import FocusedLedger
from mutfuzz.campaign.focus.opening import focused
from mutfuzz.campaign.ledger import Ledger
from mutfuzz.campaign.mix import MixedSearch
from mutfuzz.campaign.pool import LocalPool, Pool
from mutfuzz.campaign.seeds import is_built_in, opened
from mutfuzz.campaign.settings import Settings
from mutfuzz.campaign.state import State, Status
from mutfuzz.campaign.tasks import Setup
from mutfuzz.corpus.store import Corpus
from mutfuzz.model.config import ROUTES
from mutfuzz.model.finding import Finding
from mutfuzz.runner.machine import default_jobs
from mutfuzz.runner.sandbox import Limits, Sandbox
from mutfuzz.support.errors import MutfuzzError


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
    limits, choice = Limits(settings.timeout, settings.memory), settings.choice
    with contextlib.ExitStack() as stack:
        stop = stack.enter_context(_stop_on_signals())
        focus, focused_search = stack.enter_context(focused(settings, repeatable, say))
        if focus and focus.base and not focus.changes:
            return FuzzResult(new=[], tests_of_this_run=0, base=focus.base.label, changed=[], environment=environment())
        search = focused_search or MixedSearch.of(settings, repeatable)
        setup = Setup(settings.seeds(), limits, choice.routes or ROUTES, backends=choice.backends, focus=focus)
        corpus = Corpus(settings.corpus, say)
        state = stack.enter_context(contextlib.closing(State(settings.workdir, write=True)))
        corpus.prepare()
        if focus and focused_search:
            ledger: Ledger = FocusedLedger(state, corpus, focused_search, say, settings.is_public, focus)
        else:
            ledger = Ledger(state, corpus, search, say, settings.is_public)
        if settings.seed is not None or not ledger.status.plans:
            ledger.status.seed = secrets.randbelow(2**31) if settings.seed is None else settings.seed
        with state.transaction():
            state.put("corpus", os.path.relpath(settings.corpus.resolve(), settings.workdir.resolve()))
            ledger.recheck()
            ledger.save(force=True)
        with contextlib.closing(make_pool(settings, setup, say)) as pool:
            coordinator = (FocusedCoordinator if focus else Coordinator)(settings, ledger, pool)
            coordinator.run(stop, watch, start)
        with state.transaction():
            ledger.save(force=True)
        if not stop.is_set():
            coordinator.require_tests()
        elif settings.base and not ledger.new and (ledger.pending or not coordinator.verdicts):
            raise MutfuzzError("the run was stopped before it could say whether the change broke anything")
        new, tests = corpus.find_all(ledger.new), coordinator.verdicts.total()
        return FuzzResult(**ledger.status.model_dump(), new=new, tests_of_this_run=tests)
