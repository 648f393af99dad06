"""What the targets for other processors have in common."""

from pathlib import Path
from types import MappingProxyType
from typing import Any

from mutfuzz.backends.tvm.targets.base import ErrorRules, Launcher, Spec, TvmTarget
from mutfuzz.backends.tvm.targets.common import excerpts
from mutfuzz.backends.tvm.targets.common.gpu_target import LAUNCHER_HINTS, LAUNCHER_VERDICTS
from mutfuzz.model.config import Config
from mutfuzz.model.verdict import CODEGEN, Device, Outcome


class Processor(TvmTarget):
    """Its `name` is that of the machine, as Linux, qemu and the cross compiler have it."""

    machines: tuple[str, ...]  # with which LLVM's triples for it begin
    family = "processors"
    is_host = False
    is_for_vectors = True
    emulator = "qemu-user"
    unwatched = "The script's guest program watches the memory after each tensor. Without it, the fault may go unseen."
    emulator_needs = "under qemu-user"
    shares = MappingProxyType({Device.CPU: 0.05, Device.EMULATED: 0.03, Device.NONE: 0.005})
    errors = ErrorRules(LAUNCHER_VERDICTS, LAUNCHER_HINTS)

    def takes(self, spec: Spec) -> bool:
        return spec.get("kind") == "llvm" and str(spec.get("mtriple")).split("-")[0] in self.machines

    def host_spec(self, config: Config) -> dict[str, Any]:
        return super().host_spec(config) | self.spec(config)

    def definition(self, config: Config) -> list[str]:
        return [f"target = tvm.target.Target({self.host_spec(config)!r})"]

    def after_compiling(self, config: Config, outcome: Outcome) -> list[str]:
        if outcome.stage != CODEGEN:
            return []
        return ["(executable.mod.imports or [executable.mod])[0].inspect_source('asm')  # LLVM selects instructions"]

    def launcher(self, config: Config, outcome: Outcome) -> Launcher:
        needs = f"a machine with {self.name}, or Debian's qemu-user and gcc-{self.name}-linux-gnu"
        return Launcher(
            (excerpts.LAUNCHING, Path(__file__).with_name("processors.py"), excerpts.GUESTS),
            setup=[],
            requirement=[f"require(tools := tools_for(target, {self.name!r}), {needs!r})"],
            arguments="*tools",
        )
