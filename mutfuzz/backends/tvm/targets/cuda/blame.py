"""For a graph that is right on the CPU: the step at fault, and the faulty kernel."""

from mutfuzz.backends.tvm.targets.common.gpu_blame import examine as examine
from mutfuzz.backends.tvm.targets.common.gpu_blame import quoted_kernel
from mutfuzz.backends.tvm.targets.cuda.emulator.translate import kernels_in
from mutfuzz.model.config import Config
from mutfuzz.routes.exported import Exported


def _kernels_in(source: str) -> dict[str, str]:
    lines = source.split("\n")
    return {name: "\n".join(lines[each.lines.start : each.lines.stop]) for name, each in kernels_in(source).items()}


def faulty_kernel(exported: Exported, config: Config, message: str) -> str | None:
    return quoted_kernel(exported, config, message, _kernels_in)
