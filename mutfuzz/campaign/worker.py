"""A worker process, and the handle through which a coordinator or a Dask thread drives it."""

import contextlib
import sys
import threading
import time
import warnings
from collections.abc import Mapping
from multiprocessing.connection import Connection
from typing import Any

import psutil

from mutfuzz.campaign import watchdog
from mutfuzz.campaign.tasks import Lost, Setup, Task, TaskResult
from mutfuzz.model.config import ROUTES
from mutfuzz.runner import channel
from mutfuzz.runner.sandbox import START_SECONDS, Limits, Sandbox
from mutfuzz.support import log
from mutfuzz.support.errors import MutfuzzError, brief

_TASKS_PER_PROCESS = 5000
_POLL_SECONDS = 1.0
_IDLE_SECONDS = 900  # a Dask worker outlives its campaign; this process need not


class Slot:
    """One worker process, started again whenever it is gone, too old or too large."""

    def __init__(self, setup: Setup, env: Mapping[str, str] | None = None) -> None:
        self.setup, self._env = setup, env
        self._start()

    def _start(self) -> None:
        self._pulse = watchdog.Pulse(channel.Slate())
        slate = self._pulse.slate
        self._process, self.connection = channel.spawn(
            "mutfuzz.campaign.worker", str(slate.descriptor), env=self._env, slate=slate
        )
        self._tasks = 0

    def _is_worn(self) -> bool:
        try:
            memory = psutil.Process(self._process.pid).memory_info().rss
        except psutil.Error:
            return True
        return self._tasks >= _TASKS_PER_PROCESS or memory > max(self.setup.limits.memory, Limits.memory)

    def submit(self, task: Task) -> None:
        if self._process.poll() is not None or self._is_worn():
            self.close()
            self._start()
        messages = [task] if self._tasks else [self.setup, task]
        self._pulse.beat("starting", 0 if self._tasks else START_SECONDS)
        self._tasks += 1
        self._seconds, self._since = watchdog.most_seconds(task, self.setup), time.monotonic()
        # A worker that is stopped reads nothing, and a task is larger than the socket's buffer.
        threading.Thread(target=_send_all, args=(self.connection, messages), daemon=True).start()

    @property
    def activity(self) -> str:
        return self._pulse.read()[1]

    def poll(self) -> TaskResult | Lost | None:
        """None while the task is under way. A worker that will not finish it is ended."""
        if self.connection.poll():
            return self._reply()
        silence, activity = self._pulse.read()
        cause = None
        with contextlib.suppress(psutil.Error):  # its connection is about to close
            cause = watchdog.trouble(psutil.Process(self._process.pid), silence, self.setup.limits)
        if time.monotonic() - self._since > self._seconds:
            cause = f"did not finish its task in {self._seconds:.0f} s"
        if cause is None:
            return None
        self.close()
        return Lost(f"{cause} while {activity}", is_stall=True)

    def result(self) -> TaskResult | Lost:
        """Waits."""
        while (result := self.poll()) is None:
            self.connection.poll(_POLL_SECONDS)
        return result

    def _reply(self) -> TaskResult | Lost:
        try:
            reply = channel.receive(self.connection)
        except (EOFError, OSError):
            activity = self.activity
            self.close()
            status = self._process.returncode
            if self._tasks <= 1 and status > 0:
                raise MutfuzzError("a worker cannot start; the message above says why. Run `mutfuzz doctor`") from None
            return Lost(f"died of {channel.how_it_ended(status)} while {activity}")
        if isinstance(reply, MutfuzzError):
            raise reply
        return reply  # type: ignore[no-any-return]

    def close(self) -> None:
        channel.kill(self._process)
        self.connection.close()
        self._pulse.slate.close()


def _send_all(connection: Connection, messages: list[Any]) -> None:
    with contextlib.suppress(OSError, TypeError):  # the worker is gone or has been closed, which `poll` reports
        for message in messages:
            channel.send(connection, message)


def main() -> None:
    connection, pulse = Connection(int(sys.argv[1])), watchdog.Pulse(channel.Slate(int(sys.argv[2])))
    channel.end_with_parent()
    log.join()
    warnings.simplefilter("ignore")
    setup: Setup = channel.receive(connection)
    # A finding is tried on every route, and a cold one would cost seconds in each fresh process.
    # And with a base, a build that fails on the simplest model is a finding, and no broken installation.
    tried = () if setup.focus and setup.focus.base else setup.routes
    routes = [route if route in tried else f"{route}?" for route in ROUTES]
    with Sandbox(
        routes, setup.limits, backends=setup.backends
    ) as sandbox:  # it warms up while this process imports PyTorch
        try:
            try:
                from mutfuzz.campaign.focus.work import FocusedWorker
                from mutfuzz.campaign.work import Worker
            except Exception as error:
                raise MutfuzzError(
                    f"PyTorch is not installed properly: {brief(error)}. Run `mutfuzz doctor`"
                ) from error
            worker = (FocusedWorker if setup.focus else Worker)(setup, sandbox, pulse)
            while connection.poll(_IDLE_SECONDS):
                channel.send(connection, worker.run(channel.receive(connection)))
        except MutfuzzError as error:
            channel.send(connection, error)
        except (EOFError, ConnectionError, ChildProcessError):
            pass  # to the coordinator this is a lost worker, whose task it hands out again


if __name__ == "__main__":
    main()
