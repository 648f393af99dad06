"""The function of PyTorch's ONNX exporter that translated an operator."""

from pathlib import Path

import torch

from mutfuzz.dialects.base import Subject
from mutfuzz.model.config import Config
from mutfuzz.model.graph import family
from mutfuzz.model.source import Location, python_location
from mutfuzz.routes.exporters import export
from mutfuzz.support import pycode

_FILES = r"/torch/onnx/.*symbolic_opset\d+\.py"


def locate(subject: Subject, config: Config, operator: str) -> Location | None:
    """`operator` is a family. Only the `onnx` route has a Python function for each operator, and only one may fit."""
    if config.route != "onnx":
        return None
    with pycode.invocations(_FILES) as root:
        export(subject, config)
    calls = [call for call in root.inner if not call.name.startswith("prim_")]
    package = Path(torch.__file__).parent
    places = list({(c.file, c.line): python_location(c.file, c.line, package) for c in calls}.values())
    named = [place for place in places if family(place.source.function) == operator]
    return next((fitting[0] for fitting in (named, places) if len(fitting) == 1), None)
