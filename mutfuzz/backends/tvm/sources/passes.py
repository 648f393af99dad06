"""Where a pass or a schedule rule does its work."""

import linecache
import posixpath
import re

from tvm import relax

from mutfuzz.backends.base import Accusation
from mutfuzz.backends.monitor import Monitor
from mutfuzz.backends.tvm import compiler, own, prefixes
from mutfuzz.backends.tvm.importers import imported
from mutfuzz.backends.tvm.sources import frames, names
from mutfuzz.dialects.tvmscript.relax.semantics import ELEMENTWISE
from mutfuzz.model import own_pass
from mutfuzz.model.config import Config
from mutfuzz.model.source import Location, python_location
from mutfuzz.model.verdict import Hint, Outcome
from mutfuzz.routes.exported import Exported
from mutfuzz.support import pycode
from mutfuzz.support.errors import Rejected, rejecting
from mutfuzz.support.log import dropping
from mutfuzz.support.pycode import Invocation

_PYTHON_PASSES = r"/relax/transform/(?!transform\.py|legalize_ops/)"
_LEGALIZERS = r"/legalize_ops/|/topi/(?!(\w+/)?(utils|tag)\.py)"
_RULES = r"/dlight/gpu/(?!base\.py)"
_ENTRIES = ("visit_call_", "rewriter", "transform_function", "transform_module")  # the most telling first


def locate(exported: Exported, config: Config, accusation: Accusation) -> Location | None:
    """If a legalizer raises on what the pass has made, the mistake is known by that legalizer, whoever feeds it."""
    if accusation.blame.stage in config.own_passes:
        return _in_an_own_pass(accusation.blame.stage, config, accusation.outcome)
    found = _in_the_pass(exported, config, accusation)
    legalizer = frames.python(frames.without_a_victim(accusation.outcome, _LEGALIZERS), _LEGALIZERS)
    return found.model_copy(update={"builder": legalizer.source}) if found and legalizer else found


def _in_an_own_pass(name: str, config: Config, outcome: Outcome) -> Location | None:
    """The line that raised, or else the one that defines the pass."""
    path = own.path_of(name, config)
    definition = re.compile(rf"((def|class) )?{re.escape(own_pass.split(name)[1])}\b")
    raising = [frame.line for frame in reversed(outcome.frames) if frame.file == str(path) and frame.line]
    defining = [number for number, text in enumerate(linecache.getlines(str(path)), 1) if definition.match(text)]
    return python_location(str(path), [*raising, *defining][0], path.parent) if raising or defining else None


def _in_the_pass(exported: Exported, config: Config, accusation: Accusation) -> Location | None:
    name, outcome = accusation.blame.stage, accusation.outcome
    is_own_error = outcome.stage == name and Hint.ILL_FORMED not in outcome.hints
    raised = outcome.frames if is_own_error else ()
    if found := frames.python(raised, f"{_PYTHON_PASSES}|{_LEGALIZERS}"):
        return found
    if name == names.LAYOUT_PASS:
        operator = accusation.operator if accusation.operator.startswith("relax.") else _last_laid_out(exported, config)
        if found := frames.native(raised, "/relax/op/") or _layout_rule(operator) or frames.native(raised):
            return found
    if name in names.PASSES or "." in name:
        file, function = names.of_pass(name, has_raised=bool(raised))
        return frames.native(raised, re.escape(posixpath.dirname(file))) or frames.by_name(file, function)
    if getattr(relax.transform, name, None) and (found := _python_pass(exported, config, name)):
        return found
    return frames.native(raised)


def _last_laid_out(exported: Exported, config: Config) -> str:
    """For a failure in a later step. Reduction has left no operator behind the one that it takes."""
    operators = [name for name, _ in prefixes.operators(imported(exported, config))]
    having_rules = [name for name in operators if name.removeprefix("relax.") in names.LAYOUT_RULES]
    special = [name for name in having_rules if name.removeprefix("relax.") not in ELEMENTWISE]
    return next(reversed(special or having_rules), "")


def _layout_rule(operator: str) -> Location | None:
    """`ConvertLayout` asks each operator what a layout means for it."""
    name = operator.removeprefix("relax.")
    rule = names.LAYOUT_RULES.get(name) or (names.UNARY_LAYOUT_RULE if name in ELEMENTWISE else None)
    return frames.by_name(*rule) if rule else None


def _calls(exported: Exported, config: Config, files: str) -> list[Invocation]:
    mod = imported(exported, config)
    with pycode.invocations(files) as root, dropping("a step fails", Rejected), rejecting():
        compiler.optimize(mod, config, Monitor())
    return list(root.walk())[1:]


def _python_pass(exported: Exported, config: Config, name: str) -> Location | None:
    calls = _calls(exported, config, _PYTHON_PASSES)
    files = {call.file for call in calls if type(call.arguments.get("self")).__name__ == name}
    entries = [call for call in calls if call.file in files and call.name in _ENTRIES]
    entry = min(entries, key=lambda call: _ENTRIES.index(call.name), default=None)
    return python_location(entry.file, entry.line, frames.PACKAGE) if entry else None


def locate_rule(exported: Exported, config: Config, accusation: Accusation) -> Location | None:
    """A rule's `apply` may choose among several methods that schedule."""
    if accusation.blame.is_primitive:
        return frames.by_name(*names.of_primitive(str(accusation.blame.culprit)))
    raised = accusation.outcome.frames
    if found := frames.python(raised, r"/dlight/(?!base/transform\.py)"):
        return found
    package, _, rule = accusation.blame.stage.partition(".")
    if package != "dlight":
        return frames.native(raised)
    of_the_rule = [
        call for call in _calls(exported, config, _RULES) if type(call.arguments.get("self")).__name__ == rule
    ]
    applied = [call for call in of_the_rule if call.name == "apply" and call.result is not None]
    if not applied:
        return None
    chosen = [call for call in applied[0].inner if call.name.lstrip("_").startswith("sch_")]
    method = chosen[-1] if chosen else applied[0]
    return python_location(method.file, method.line, frames.PACKAGE)
