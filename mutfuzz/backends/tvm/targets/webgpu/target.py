"""WebGPU: what its errors mean, and its lines of a repro script."""

from pathlib import Path
from types import MappingProxyType

from mutfuzz.backends.tvm.targets.base import ErrorRules, Launcher
from mutfuzz.backends.tvm.targets.common import excerpts
from mutfuzz.backends.tvm.targets.common.gpu_target import LAUNCHER_HINTS, LAUNCHER_VERDICTS, GenericGpu
from mutfuzz.model.config import Config
from mutfuzz.model.verdict import Device, Outcome, Verdict

SOFTWARE = MappingProxyType({"lavapipe": "Vulkan", "llvmpipe": "OpenGL"})  # Mesa's drivers, with wgpu's way to each
_VERDICTS = (
    *LAUNCHER_VERDICTS,
    # WGSL has no wider types or vectors, and TVM states that in assertions.
    (r"CodeGenWebGPU: (do not support|only support|only allows|Cannot convert type)", Verdict.UNSUPPORTED),
    (r"The buffer \w+ allocated in the function has dtype \S*int64", Verdict.UNSUPPORTED),
    (r"Unsupported floating point bits|Unsupported type in Metal fast_erf", Verdict.UNSUPPORTED),
    (r"Do not support pod argument type|WebGPU.* exceeds? .*limit", Verdict.UNSUPPORTED),
    (r"^GPU\w*Error", Verdict.INCONCLUSIVE),
)


class WebGpu(GenericGpu):
    name = device_name = "webgpu"
    title = generator = "WebGPU"
    rank = 2
    near_words = ("web", "wgsl", "wgpu", "browser", "wasm")
    has_kernel_source = has_two_devices = True
    emulator = "wgpu with a driver that runs on a CPU"
    emulator_needs = "on lavapipe"
    shares = MappingProxyType({Device.GPU: 0.1, Device.EMULATED: 0.03})
    specs = MappingProxyType({"webgpu": {"kind": "webgpu"}})
    # MetaSchedule asks for a limit that WebGPU's own target does not take.
    tuning_spec = MappingProxyType({"kind": "opencl", "max_threads_per_block": 256})
    errors = ErrorRules(_VERDICTS, LAUNCHER_HINTS)

    @property
    def device_source(self) -> str:
        return "tvm.device('webgpu')"

    def launcher(self, config: Config, outcome: Outcome) -> Launcher:
        seen_on = SOFTWARE.get(outcome.runs_on or "lavapipe", "gpu")
        needs = 'f"wgpu from PyPI, and the adapter {driver} (Debian\'s mesa-vulkan-drivers has Vulkan on the CPU)"'
        return Launcher(
            (excerpts.LAUNCHING, excerpts.BRIDGE, Path(__file__).with_name("launcher.py")),
            setup=["stand_in_for_the_runtime('webgpu')"],
            requirement=[
                f"driver = os.environ.get('WEBGPU_ADAPTER', {seen_on!r})",
                f"require(driver in webgpu_adapters(), {needs})",
            ],
            arguments="driver",
        )


TARGET = WebGpu()
