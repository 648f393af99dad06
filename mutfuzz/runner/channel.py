"""Messages between our own processes, and starting them."""

import contextlib
import os
import pickle
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Mapping
from multiprocessing.connection import Connection
from typing import IO, Any

import psutil

import mutfuzz.support.log
from mutfuzz.backends import registry

PATH_FIRST = "MUTFUZZ_PATH_FIRST"  # a variable: PYTHONPATH comes before a package that is installed as editable


def one_thread() -> dict[str, str]:
    """There is a process for each core, and thread pools do not survive a fork."""
    variables = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
    for backend in registry.available().values():
        variables.update(backend.about.single_thread)
    return variables


def send(connection: Connection, message: Any) -> None:
    """Plain pickle: `Connection.send` would move tensors through shared memory."""
    connection.send_bytes(pickle.dumps(message, pickle.HIGHEST_PROTOCOL))


def receive(connection: Connection) -> Any:
    return pickle.loads(connection.recv_bytes())


class Slate:
    """One short text that processes share. Unlike a message it wakes no one, and it outlives its writer."""

    _SIZE = 512

    def __init__(self, descriptor: int | None = None) -> None:
        self.descriptor = os.memfd_create("slate") if descriptor is None else descriptor
        self._file = os.fdopen(self.descriptor, "r+b", buffering=0)  # so that closing twice is harmless

    def write(self, text: str) -> None:
        os.pwrite(self.descriptor, text.encode(errors="replace")[: self._SIZE].ljust(self._SIZE), 0)

    def read(self) -> str:
        return os.pread(self.descriptor, self._SIZE, 0).decode(errors="replace").rstrip()

    def close(self) -> None:
        self._file.close()


def spawn(
    module: str,
    *arguments: str,
    env: Mapping[str, str] | None = None,
    log: IO[bytes] | None = None,
    slate: Slate | None = None,
) -> tuple[subprocess.Popen[bytes], Connection]:
    """Run a module with a connection to this process as its first argument.

    It gets its own session, so that Ctrl-C reaches only the process that decides what to do about it.
    Its standard input closes when this process ends, however that happens.
    """
    ours, theirs = socket.socketpair()
    search_path = os.pathsep.join(entry for entry in sys.path if entry)
    with theirs:
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", module, str(theirs.fileno()), *arguments],
            stdin=subprocess.PIPE,
            stdout=log or subprocess.DEVNULL,
            stderr=log,
            pass_fds=[theirs.fileno(), *([slate.descriptor] if slate else []), *mutfuzz.support.log.descriptors()],
            start_new_session=True,
            env={**os.environ, **one_thread(), "PYTHONHASHSEED": "0", "PYTHONPATH": search_path, **(env or {})},
        )
    return process, Connection(ours.detach())


def end_with_parent() -> None:
    """Kill this process's whole group as soon as the process that spawned it is gone."""

    def watch() -> None:
        while os.read(0, 1):
            pass
        os.killpg(0, signal.SIGKILL)

    threading.Thread(target=watch, daemon=True).start()


def kill(process: subprocess.Popen[bytes]) -> None:
    """End a spawned process with everything that it started. One that is stopped would not notice its parent go."""
    if process.poll() is None:
        with contextlib.suppress(psutil.Error):
            for descendant in psutil.Process(process.pid).children(recursive=True):
                with contextlib.suppress(psutil.Error):
                    descendant.kill()
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()
    if process.stdin:
        process.stdin.close()


def how_it_ended(status: int | None) -> str:
    """A negative status is a signal."""
    return signal.Signals(-status).name if status and status < 0 else f"exit status {status}"
