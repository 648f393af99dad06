"""64-bit RISC-V processors."""

import json
from types import MappingProxyType

from mutfuzz.backends.tvm.targets.common.cross_target import Processor
from mutfuzz.backends.tvm.targets.riscv64 import SCALAR, SPEC


class RiscV(Processor):
    name = "riscv64"
    title = generator = "RISC-V"
    rank = 1
    machines = ("riscv64",)
    near_words = ("riscv", "risc-v", "rv64", "rvv")
    specs = MappingProxyType({"riscv64": SPEC})
    # Without vectors; and with longer ones.
    variants = tuple(
        json.dumps(SPEC | {"mattr": features}, sort_keys=True) for features in (SCALAR, [*SCALAR, "+v", "+zvl256b"])
    )


TARGET = RiscV()
