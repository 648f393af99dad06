"""The same campaign on Dask `distributed`. Each Dask thread drives one worker process of ours."""

import contextlib
import logging
import queue
import threading
import time
from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple

from mutfuzz.backends import registry
from mutfuzz.backends.versions import environment
from mutfuzz.campaign import watchdog
from mutfuzz.campaign.tasks import Lost, Setup, Task, TaskResult
from mutfuzz.campaign.worker import Slot
from mutfuzz.support.errors import MutfuzzError, brief
from mutfuzz.support.log import dropping

_log = logging.getLogger(__name__)
_ROLL_CALL_SECONDS = 1.0
_ANSWER_SECONDS = 60.0  # after which a Dask worker that sends no heartbeat counts as gone

# On a Dask worker, by campaign:
_setups: dict[str, Setup] = {}
_idle: dict[str, list[Slot]] = {}
_slots: dict[str, list[Slot]] = {}
_lock = threading.Lock()


def _join(campaign: str, setup: Setup) -> None:
    _setups[campaign] = setup


def _execute(campaign: str, task: Task) -> TaskResult | Lost:
    with _lock:
        idle = _idle.setdefault(campaign, [])
        if not idle:
            idle.append(Slot(_setups[campaign]))
            _slots.setdefault(campaign, []).append(idle[0])
        slot = idle.pop()
    try:
        slot.submit(task)
        return slot.result()
    finally:
        idle.append(slot)


def _leave(campaign: str) -> None:
    _setups.pop(campaign, None)
    _idle.pop(campaign, None)
    for slot in _slots.pop(campaign, []):
        slot.close()


class _Running(NamedTuple):
    task: Task
    address: str
    deadline: float  # a little after its worker's own, for a task that Dask never starts


class DaskPool:
    """Tasks are placed by hand, so that only vetted workers get any, and tests for a GPU go to those with one."""

    def __init__(self, setup: Setup, address: str, warn: Callable[[str], None]) -> None:
        try:
            from distributed import Client
        except ImportError:
            raise MutfuzzError("--scheduler needs Dask: install the `cluster` extra") from None
        try:
            self._client = Client(address, timeout=15, set_as_default=False)
        except (OSError, ValueError) as error:
            raise MutfuzzError(f"--scheduler: cannot reach {address}: {brief(error)}") from None
        self._setup, self._warn, self._campaign = setup, warn, str(self._client.id)
        self._workers: dict[str, dict[str, Any]] = {}
        self._refused: dict[str, str] = {}
        self._running: dict[Any, _Running] = {}
        self._heard: dict[str, tuple[float, float]] = {}  # each worker's last heartbeat: by its clock, and by ours
        self._load: Counter[str] = Counter()
        self._done: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._called = 0.0
        try:
            self._roll_call()
        except BaseException:
            self._client.close()
            raise
        if not self._workers:
            warn(f"no worker has joined {address} yet; waiting")

    def _roll_call(self) -> None:
        self._called = time.monotonic()
        try:
            present = self._client.sync(self._client.scheduler.identity, n_workers=-1, callback_timeout=20)["workers"]
        except Exception as error:
            raise MutfuzzError(f"--scheduler: the connection was lost: {brief(error)}") from error
        present = self._answering(present)
        for address in present.keys() - self._workers.keys() - self._refused.keys():
            with dropping("a worker left again", OSError):
                if reason := self._objection(address):
                    self._refused[address] = f"worker {present[address]['name']} is refused: {reason}"
                    self._warn(self._refused[address])
                else:
                    self._client.run(
                        _join, self._campaign, self._setup, workers=[address], callback_timeout=_ANSWER_SECONDS
                    )
                    self._workers[address] = present[address]
        self._workers = {address: info for address, info in self._workers.items() if address in present}
        if present and present.keys() <= self._refused.keys():
            raise MutfuzzError("; ".join(self._refused[address] for address in present))

    def _answering(self, workers: dict[str, Any]) -> dict[str, Any]:
        """The scheduler itself waits minutes before it gives up on a worker that is stopped."""
        now, before = time.monotonic(), self._heard
        self._heard = {address: (info["last_seen"], now) for address, info in workers.items()}
        self._heard |= {a: heard for a, heard in before.items() if a in workers and workers[a]["last_seen"] == heard[0]}
        return {address: workers[address] for address, (_, when) in self._heard.items() if now - when < _ANSWER_SECONDS}

    def _objection(self, address: str) -> str:
        try:
            theirs = self._client.run(environment, workers=[address], callback_timeout=_ANSWER_SECONDS)[address]
        except OSError:
            raise
        except Exception as error:  # noqa: BLE001 (whatever importing raised there is the objection)
            return f"it cannot import mutfuzz ({brief(error)})"
        ours = environment()
        differing = (name for name in (*registry.available(), "torch", "mutfuzz") if theirs.get(name) != ours[name])
        return ", ".join(f"it has {name} {theirs.get(name)}, not {ours[name]}" for name in differing)

    @property
    def size(self) -> int:
        return sum(info["nthreads"] for info in self._workers.values())

    @property
    def has_gpu(self) -> bool:
        return any(info["resources"].get("GPU") for info in self._workers.values())

    def _free(self, uses_gpu: bool) -> str | None:
        needs_gpu = uses_gpu and self.has_gpu
        for address, info in self._workers.items():
            if self._load[address] < info["nthreads"] and (not needs_gpu or info["resources"].get("GPU")):
                return address
        return None

    def is_free(self, uses_gpu: bool = False) -> bool:
        return self._free(uses_gpu) is not None

    def submit(self, task: Task) -> None:
        address = self._free(getattr(task, "uses_gpu", False))
        assert address
        future = self._client.submit(_Call(self._campaign, task), workers=[address], pure=False)
        deadline = time.monotonic() + watchdog.most_seconds(task, self._setup) + _ANSWER_SECONDS
        self._running[future] = _Running(task, address, deadline)
        self._load[address] += 1
        future.add_done_callback(self._done.put)

    def collect(self, seconds: float) -> list[tuple[Task, TaskResult | Lost]]:
        ended = []
        with contextlib.suppress(queue.Empty):
            ended.append(self._done.get(timeout=seconds))
            while True:
                ended.append(self._done.get_nowait())
        if time.monotonic() - self._called > _ROLL_CALL_SECONDS:
            self._roll_call()
            ended += [
                future
                for future, running in self._running.items()
                if running.address not in self._workers or self._called > running.deadline
            ]
        results = []
        for future in ended:
            if future in self._running:
                task, address, _ = self._running.pop(future)
                self._load[address] -= 1
                results.append((task, self._result(future, address)))
        return results

    def _result(self, future: Any, address: str) -> TaskResult | Lost:
        try:
            if future.done():
                return future.result(timeout=5)  # type: ignore[no-any-return]
            if address in self._workers:
                return Lost(f"at {address} did not finish its task in time", is_stall=True)
            return Lost(f"at {address} {'stopped answering' if address in self._heard else 'left the cluster'}")
        except MutfuzzError:
            raise
        except Exception as error:  # noqa: BLE001 (Dask has many ways to say so)
            _log.debug("a task was lost with its worker", exc_info=True)
            return Lost(f"at {address} lost its task ({brief(error)})")
        finally:
            future.release()

    def close(self) -> None:
        with dropping("the workers could not be told to stop", OSError, TimeoutError, RuntimeError):
            self._client.run(_leave, self._campaign, workers=list(self._workers), on_error="ignore", callback_timeout=3)
        self._client.close(timeout=3)


class _Call:
    """A task as an opaque callable: Dask would search plain arguments for futures, field by field."""

    def __init__(self, campaign: str, task: Task) -> None:
        self.campaign, self.task = campaign, task

    def __call__(self) -> TaskResult | Lost:
        return _execute(self.campaign, self.task)
