"""For a graph that is right on the CPU: the step at fault, and the faulty kernel."""

import re

from mutfuzz.backends.tvm.targets.common.gpu_blame import examine as examine
from mutfuzz.backends.tvm.targets.common.gpu_blame import quoted_kernel
from mutfuzz.model.config import Config
from mutfuzz.routes.exported import Exported


def _kernels_in(source: str) -> dict[str, str]:
    return {shader[1]: shader[0] for shader in re.finditer(r"(?ms)^@compute [^\n]*\nfn (\w+)\(.*?^\}\n\n", source)}


def faulty_kernel(exported: Exported, config: Config, message: str) -> str | None:
    return quoted_kernel(exported, config, message, _kernels_in)
