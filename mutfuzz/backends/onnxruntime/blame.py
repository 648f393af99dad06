"""What is left once bisection has cleared every optimizer."""

from mutfuzz.backends.base import Witness
from mutfuzz.model.config import Config
from mutfuzz.model.evidence import Blame
from mutfuzz.model.verdict import Component
from mutfuzz.routes.exported import Exported

KERNEL = "a kernel"


def examine(exported: Exported, config: Config, witness: Witness) -> Blame:
    operators = {node.op_type for node in exported.graph.graph.node} - {"Constant"}
    culprit = operators.pop() if len(operators) == 1 else None
    return Blame(stage=KERNEL, component=Component.OPERATOR, culprit=culprit, reason="it fails with no optimizer")
