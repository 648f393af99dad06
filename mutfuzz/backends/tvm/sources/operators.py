"""Where an operator gets its kernel: its legalizer, or the compute definition that this calls."""

import re

from tvm import relax

from mutfuzz.backends.base import Accusation
from mutfuzz.backends.tvm import targets
from mutfuzz.backends.tvm.importers import imported
from mutfuzz.backends.tvm.sources import frames
from mutfuzz.model.config import Config
from mutfuzz.model.source import Location, python_location
from mutfuzz.model.verdict import Outcome
from mutfuzz.routes.exported import Exported
from mutfuzz.support import pycode
from mutfuzz.support.errors import Rejected, rejecting
from mutfuzz.support.log import dropping
from mutfuzz.support.pycode import Invocation
from mutfuzz.support.raised import Frame

_FILES = r"/legalize_ops/|/topi/(?!(\w+/)?(utils|tag)\.py)|/dispatch_sort_scan\.py"
_DEFINITIONS = r"/tvm/te/operation\.py"
_DEFINING = ("compute", "extern")
_IN_CPP = ("group_norm", "instance_norm", "layer_norm", "rms_norm")  # TOPI's Python only passes these on


def locate(exported: Exported, config: Config, accusation: Accusation) -> Location | None:
    if found := _where_it_raised(accusation.outcome):
        return _as_registered(found, accusation.operator)
    mod = imported(exported, config)
    watching = pycode.invocations(f"{_FILES}|{_DEFINITIONS}")
    with watching as root, dropping("legalization fails", Rejected), rejecting(), targets.tvm_target(config):
        relax.transform.LegalizeOps()(relax.backend.DispatchSortScan()(mod))
    named = accusation.blame.culprit or ""
    at_work = [call for call in root.walk() if _operator(call) and _works(call)]
    if named.startswith("relax."):
        at_work = [call for call in at_work if _operator(call) == named]
    elif named == "DispatchSortScan":
        at_work = [call for call in at_work if call.name == "visit_call_"]
    if len({_operator(call) for call in at_work}) != 1:
        return None
    legalizer = at_work[0]
    place = _definition(legalizer) or legalizer
    if place is legalizer and (wrapper := next((call for call in legalizer.inner if call.name in _IN_CPP), None)):
        return frames.by_name(f"include/tvm/topi/nn/{wrapper.name}.h", wrapper.name)
    return _as_registered(python_location(place.file, place.line, frames.PACKAGE), _operator(legalizer))


def _where_it_raised(outcome: Outcome) -> Location | None:
    """A wrapper that only hands its arguments on to C++ is not at fault. Its caller has chosen them."""
    raised = frames.without_a_victim(outcome, _FILES)
    in_cpp, in_python = frames.native(raised, "/topi/"), frames.python(raised, _FILES)
    choosers = [frame for frame in raised if not _is_a_wrapper(frame)]
    chooser = frames.python(choosers, _FILES)
    if in_cpp and chooser and chooser != in_python:
        return in_cpp.model_copy(update={"builder": chooser.source})
    return in_cpp or chooser or in_python


def _is_a_wrapper(frame: Frame) -> bool:
    return frame.file.endswith(".py") and "/topi/" in frame.file and pycode.only_passes_on(frame.file, frame.line)


def _operator(call: Invocation) -> str:
    """The operator that a legalizer was called for; empty for any other function."""
    return str(getattr(getattr(call.arguments.get("call"), "op", None), "name", ""))


def _works(call: Invocation) -> bool:
    """The dispatcher of sorts and scans visits every operator."""
    return call.name != "visit_call_" or any("/topi/" in inner.file for inner in call.inner)


def _definition(legalizer: Invocation) -> Invocation | None:
    """The function that writes the last stage of the kernel, or that puts it together from others."""
    if handwritten := [call for call in legalizer.walk() if call.name.endswith("_ir") and "/topi/gpu/" in call.file]:
        return handwritten[0]
    defining = (call for call in legalizer.walk() if any(inner.name in _DEFINING for inner in call.inner))
    own = [call for call in defining if "/te/" not in call.file]
    main = [call for call in own if not call.file.endswith(("/math.py", "/pad.py"))]  # casts and padding around it
    composing = [call for call in legalizer.walk() if "/topi/" in call.file and any(c in own for c in call.inner)]
    composing += [call for call in legalizer.inner if re.match("_?te_", call.name)]  # from kernels in C++
    return main[-1] if main else next(iter(composing), None)


def _as_registered(found: Location, operator: str) -> Location:
    """Many operators share a wrapper, which says less than the line that gives it to this one."""
    if found.source.function != "_call_topi_without_attr":
        return found
    return frames.by_text("relax/transform/legalize_ops/*.py", f'"{operator}"') or found
