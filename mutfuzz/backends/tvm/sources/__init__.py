"""From the step that is at fault to the place in TVM's source that a fix would change."""

from mutfuzz.backends.base import Accusation
from mutfuzz.backends.tvm import steps, targets
from mutfuzz.backends.tvm.sources import converters, frames, operators, passes
from mutfuzz.backends.tvm.sources.diffs import diff as diff
from mutfuzz.backends.tvm.sources.frames import PACKAGE as PACKAGE
from mutfuzz.backends.tvm.sources.parts import digest as digest
from mutfuzz.backends.tvm.sources.parts import part_of as part_of
from mutfuzz.model.config import Config
from mutfuzz.model.source import Location
from mutfuzz.model.verdict import Component, Hint
from mutfuzz.routes.exported import Exported

_REFUSED = {Hint.VAGUE, Hint.INVALID_SOURCE}


def locate(exported: Exported, config: Config, accusation: Accusation) -> Location | None:
    match accusation.blame.component:
        case Component.IMPORTER:
            return converters.locate(exported, config, accusation)
        case Component.OPERATOR:
            return operators.locate(exported, config, accusation)
        case Component.PASS | Component.LOWERING:
            return passes.locate(exported, config, accusation)
        case Component.SCHEDULE:
            return passes.locate_rule(exported, config, accusation)
        case Component.CODEGEN if accusation.blame.culprit == steps.FAST_MATH.name:
            return frames.by_text("*/nvcc.py", f'b"{steps.FAST_MATH.name}"')  # NVRTC's options are bytes
        case Component.CODEGEN if targets.of(config).has_kernel_source and accusation.outcome.hints & _REFUSED:
            return None  # the device's compiler refused the source, which does not say what wrote it
        case Component.RUNTIME if "match_cast" in accusation.outcome.message:  # a converter promised that shape
            return converters.locate(exported, config, accusation)
        case _:
            return frames.native(accusation.outcome.frames) or frames.python(
                accusation.outcome.frames, "/(support|backend)/"
            )
