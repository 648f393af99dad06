"""OpenCL: what its errors mean, and its lines of a repro script."""

from pathlib import Path
from types import MappingProxyType

from mutfuzz.backends.tvm.targets.base import ErrorRules, Launcher
from mutfuzz.backends.tvm.targets.common import excerpts
from mutfuzz.backends.tvm.targets.common.gpu_target import LAUNCHER_HINTS, LAUNCHER_VERDICTS, GenericGpu
from mutfuzz.model.config import Config
from mutfuzz.model.verdict import Device, Outcome, Verdict

# The names of the platforms that run on a CPU. The first also watches for races and bad accesses.
SOFTWARE = MappingProxyType({"oclgrind": "Oclgrind", "pocl": "Portable Computing Language"})
_VERDICTS = (
    *LAUNCHER_VERDICTS,
    (r"\bcl\w+ failed: (OUT_OF_|MEM_OBJECT_ALLOCATION|INVALID_WORK_|INVALID_BUFFER_SIZE)", Verdict.NOT_RUN),
    (r"\bcl[A-Z]\w+ failed: ", Verdict.INCONCLUSIVE),
)


class OpenCl(GenericGpu):
    name = device_name = "opencl"
    title = generator = "OpenCL"
    rank = 1
    near_words = ("android", "adreno", "mali", "cl")
    has_kernel_source = has_two_devices = True
    emulator = "an implementation of OpenCL on a CPU"
    unwatched = "A GPU does not watch for this, so the script may succeed there."
    emulator_needs = "on Oclgrind or PoCL"
    shares = MappingProxyType({Device.GPU: 0.12, Device.EMULATED: 0.04})
    specs = MappingProxyType({"opencl": {"kind": "opencl"}})
    tuning_spec = MappingProxyType({"kind": "opencl", "max_threads_per_block": 256})
    errors = ErrorRules(_VERDICTS, LAUNCHER_HINTS)

    def launcher(self, config: Config, outcome: Outcome) -> Launcher:
        seen_on = SOFTWARE.get(outcome.runs_on, outcome.runs_on) or SOFTWARE["oclgrind"]
        needs = 'f"pyopencl from PyPI, and the OpenCL platform {driver} (Debian has oclgrind and pocl-opencl-icd)"'
        return Launcher(
            (excerpts.LAUNCHING, excerpts.BRIDGE, Path(__file__).with_name("launcher.py")),
            setup=["stand_in_for_the_runtime('opencl')"],
            requirement=[
                f"driver = os.environ.get('OPENCL_PLATFORM', {seen_on!r})",
                f"require(driver in opencl_devices(), {needs})",
            ],
            arguments="driver",
        )


TARGET = OpenCl()
