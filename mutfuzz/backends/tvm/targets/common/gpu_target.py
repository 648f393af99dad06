"""What the GPU targets that take TVM's generic pipeline have in common."""

from mutfuzz.backends.target import GPUS
from mutfuzz.backends.tvm.targets.base import TvmTarget
from mutfuzz.model.config import Config
from mutfuzz.model.verdict import Hint, Verdict

# The words of launchers. What a device lacks says nothing about TVM.
LAUNCHER_VERDICTS = (
    (r"^\w+: the device lacks", Verdict.NOT_RUN),
    (r"^RuntimeError: invalid (OpenCL C|WGSL):", Verdict.CRASH),
    (r"^(DeviceFault|GuestFault)", Verdict.CRASH),
    (r"^CalledProcessError: .*(-gcc|/cc|qemu-)", Verdict.INCONCLUSIVE),
    (r"^DataRace", Verdict.WRONG_RESULT),
)
LAUNCHER_HINTS = {
    Hint.WATCHED: "^(DeviceFault|GuestFault|DataRace)",
    Hint.INVALID_SOURCE: "^RuntimeError: invalid (OpenCL C|WGSL):",
}


class GenericGpu(TvmTarget):
    family = GPUS
    is_host = False
    uses_gpu = is_for_vectors = True
    fuses_by_default = True
    default_schedule = "relax.backend.gpu_generic.pipeline.legalize_passes(target)[-1]"

    def definition(self, config: Config) -> list[str]:
        spec, host = self.spec(config), self.host_spec(config)
        device = spec if len(spec) > 1 else spec["kind"]
        return [f"target = tvm.target.Target({device!r}, host={host if len(host) > 1 else 'llvm'!r})"]
