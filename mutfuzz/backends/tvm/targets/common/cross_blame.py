"""For a graph that is right on the host's processor. Both get the same loops, so their machine code is at fault."""

from mutfuzz.backends.base import Witness
from mutfuzz.backends.tvm import steps
from mutfuzz.model.config import Config
from mutfuzz.model.evidence import Blame
from mutfuzz.model.verdict import Component
from mutfuzz.routes.exported import Exported


def examine(exported: Exported, config: Config, witness: Witness) -> Blame:
    reason = "inferred: the same loops are right on the host's processor"
    return Blame(stage=steps.GENERATE.name, component=Component.CODEGEN, reason=reason)


def faulty_kernel(exported: Exported, config: Config, message: str) -> None:
    """There is no source to quote."""
