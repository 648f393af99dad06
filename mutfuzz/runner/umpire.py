"""A third implementation of ONNX, for where ONNX Runtime is under test and disagrees with the reference evaluator.

It is TVM without any optimization, which shares no kernel with either.
"""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor

from torch import Tensor

from mutfuzz.backends.choice import quick
from mutfuzz.backends.monitor import Monitor
from mutfuzz.backends.registry import backend_of
from mutfuzz.dialects.base import Subject
from mutfuzz.model.config import Config
from mutfuzz.model.literals import Array, to_array, to_tensor
from mutfuzz.routes.exported import Exported
from mutfuzz.routes.exporters import export
from mutfuzz.support.errors import Rejected, rejecting
from mutfuzz.support.log import dropping

_asked: list[tuple[Exported, Config]] = []  # a forked child inherits the question, and only the answer is sent


def _answer() -> list[Array]:
    exported, config = _asked[0]
    executable = backend_of(config).compiler.compile(exported, config, Monitor())
    return list(map(to_array, executable.run(exported.inputs)))


def third_opinion(subject: Subject) -> list[Tensor] | None:
    """None if it gives no result. It runs in a child process, so that its own crashes are nobody's finding."""
    with dropping("the third implementation gives no result", Rejected), rejecting():
        config = quick(Config("onnx"))
        backend_of(config).compiler.validate(config)  # imports it once, and not in every child
        _asked[:] = [(export(subject, config), config)]
        with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as child:
            return list(map(to_tensor, child.submit(_answer).result()))
    return None
