"""A process that imports PyTorch and the compiler once, and forks a disposable child whenever asked.

Importing takes seconds and forking takes milliseconds, so a crash costs one test and no more.
"""

import faulthandler
import gc
import importlib
import os
import resource
import signal
import sys
import traceback
import warnings
from importlib import machinery
from multiprocessing.connection import Connection
from multiprocessing.reduction import recv_handle

from mutfuzz.backends import registry
from mutfuzz.backends.base import Warming
from mutfuzz.backends.monitor import Monitor
from mutfuzz.model.config import Config
from mutfuzz.model.verdict import Verdict
from mutfuzz.runner.channel import PATH_FIRST, Slate, end_with_parent, receive, send
from mutfuzz.support import forking, log
from mutfuzz.support.errors import MutfuzzError, brief

_STANDARD_FINDERS = (machinery.BuiltinImporter, machinery.FrozenImporter, machinery.PathFinder)
_OBJECTS_BETWEEN_COLLECTIONS = 20_000  # an export makes many thousands


def _warm_up(backends: list[str], routes: list[str]) -> None:
    import torch

    forking.keep_off_the_gpu(torch)
    from mutfuzz.dialects import registry as dialects
    from mutfuzz.routes.registries import remember_registries
    from mutfuzz.runner import jobs

    remember_registries()
    dialects.available()  # once, not in every child
    for backend in list(map(registry.named, backends)) or [registry.default()]:
        _ = backend.examiner
        if backend.device_targets:
            backend.devices.gpus()  # once, not in every child
        if isinstance(backend.compiler, Warming):
            backend.compiler.warm_up()
        taken = [route for route in routes if route.removesuffix("?") in backend.routes]
        for route in taken or (backend.routes[:1] if routes else ()):
            outcome = jobs.self_test(Monitor(), Config(route.removesuffix("?"), opt=2, backend=backend.name))
            if outcome.verdict != Verdict.PASS and not route.endswith("?"):
                raise RuntimeError(f"a single convolution fails on the {route} route: {outcome.message}")


def _serve(connection: Connection, stage: Slate) -> None:
    while True:
        module, name, arguments, folder = receive(connection)
        os.chdir(folder)  # users' paths are relative to the caller's
        monitor = Monitor(stage.write, lambda value: send(connection, ("progress", value)))
        try:
            send(connection, ("result", getattr(importlib.import_module(module), name)(monitor, *arguments)))
        except MutfuzzError as error:
            send(connection, ("error", error))
        except Exception:  # noqa: BLE001 (the caller raises it)
            send(connection, ("error", RuntimeError(f"a bug in mutfuzz:\n{traceback.format_exc()}")))


def main() -> None:
    control, stage = Connection(int(sys.argv[1])), Slate(int(sys.argv[2]))
    end_with_parent()
    warnings.simplefilter("ignore")
    log.join()
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    if os.environ.get(PATH_FIRST):
        sys.meta_path.sort(key=lambda finder: finder not in _STANDARD_FINDERS)
    gc.disable()
    try:
        _warm_up([name for name in sys.argv[3].split(",") if name], sys.argv[4:])
    except Exception as error:  # noqa: BLE001 (the caller raises it)
        send(control, brief(error))
        return
    faulthandler.disable()
    signal.signal(
        signal.SIGSEGV, signal.SIG_DFL
    )  # a handler that prints a backtrace is slow, and hangs on a damaged heap
    gc.collect()
    gc.freeze()  # collections in a child then leave the shared pages alone
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    gc.enable()
    send(control, None)
    while True:
        descriptor = recv_handle(control)
        child = os.fork()
        if not child:
            try:
                control.close()
                os.dup2(os.open(os.devnull, os.O_RDONLY), 0)  # a model that reads the parent's pipe would wait for ever
                _serve(Connection(descriptor), stage)
            finally:
                os._exit(1)
        os.close(descriptor)
        send(control, child)
        send(control, os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))


if __name__ == "__main__":
    main()
