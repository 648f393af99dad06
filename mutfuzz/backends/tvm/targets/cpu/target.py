"""The host's processor, and other processors that LLVM generates code for."""

from types import MappingProxyType
from typing import Any

from mutfuzz.backends.tvm.targets.base import TvmTarget
from mutfuzz.model.config import Config
from mutfuzz.model.verdict import CODEGEN, Outcome

NATIVE = "native"  # the target with all the instructions of the processor at hand


class Cpu(TvmTarget):
    specs = MappingProxyType({"cpu": {"kind": "llvm"}, NATIVE: {"kind": "llvm", "mcpu": NATIVE}})

    def host_spec(self, config: Config) -> dict[str, Any]:
        return super().host_spec(config) | self.spec(config)

    def definition(self, config: Config) -> list[str]:
        spec = self.host_spec(config)
        text = repr(spec if len(spec) > 1 else "llvm")
        if config.target == NATIVE:
            text = text.replace(repr(NATIVE), "tvm.target.codegen.llvm_get_system_cpu()")
        return [f"target = tvm.target.Target({text})"]

    def after_compiling(self, config: Config, outcome: Outcome) -> list[str]:
        if outcome.stage != CODEGEN or "mtriple" not in self.spec(config):
            return []
        return [
            "executable.mod.imports[0].inspect_source('asm')",
            "print('compiled for another machine')",
            "sys.exit(0)",
        ]


TARGET = Cpu()
