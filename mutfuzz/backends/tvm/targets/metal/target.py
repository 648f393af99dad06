"""Apple's GPUs."""

from types import MappingProxyType

from mutfuzz.backends.tvm.targets.base import ErrorRules
from mutfuzz.backends.tvm.targets.common.gpu_target import GenericGpu
from mutfuzz.model.config import Config
from mutfuzz.model.verdict import Device, Outcome, Verdict

_VERDICTS = ((r"Cannot convert type float64\w* to Metal", Verdict.UNSUPPORTED),)  # the language has no doubles


class Metal(GenericGpu):
    name = device_name = "metal"
    title = generator = "Metal"
    rank = 3
    near_words = ("ios", "iphone", "apple", "macos", "mps")
    uses_gpu = False
    emulator = ""
    shares = MappingProxyType({Device.NONE: 0.01})
    specs = MappingProxyType({"metal": {"kind": "metal"}})
    tuning_spec = MappingProxyType({"kind": "metal", "max_threads_per_block": 256})
    errors = ErrorRules(_VERDICTS)

    def after_compiling(self, config: Config, outcome: Outcome) -> list[str]:
        return [
            "if not tvm.metal().exist:",
            "    print('It compiles, and that is all that was tested.')",
            "    sys.exit(0)",
        ]


TARGET = Metal()
