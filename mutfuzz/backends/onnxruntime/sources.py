"""The place in ONNX Runtime's source, and what an optimizer did to the graph."""

import re

import onnx

from mutfuzz.backends.base import Accusation
from mutfuzz.backends.diffs import diff_of
from mutfuzz.backends.onnxruntime import compiler, space
from mutfuzz.backends.onnxruntime.optimizers import BY_NAME
from mutfuzz.model.config import Config
from mutfuzz.model.evidence import Blame
from mutfuzz.model.source import Location, Source
from mutfuzz.routes.exported import Exported


def locate(exported: Exported, config: Config, accusation: Accusation) -> Location | None:
    """An error that an optimizer causes is mostly raised by whatever meets its result."""
    raised = re.search(r"((?:core|contrib_ops)/\S+):(\d+) ([\w:]+)", accusation.outcome.message)
    optimizer = BY_NAME.get(accusation.blame.stage)
    if raised and (not optimizer or raised[1].startswith("core/optimizer/")):
        return Location(source=Source(file=raised[1], line=int(raised[2]), function=raised[3]))
    if optimizer:
        return Location(
            source=Source(file=f"core/optimizer/{optimizer.file}.cc", line=None, function=optimizer.function)
        )
    return None


def diff(exported: Exported, config: Config, blame: Blame) -> str | None:
    names = space.optimizations(config)
    if blame.stage not in names:
        return None

    def nodes(count: int) -> list[str]:
        graph = compiler.optimized(exported.graph, config, names[:count]).graph
        return [onnx.printer.to_text(node).strip() for node in graph.node]

    position = names.index(blame.stage)
    return diff_of(nodes(position), nodes(position + 1), blame.stage) or None
