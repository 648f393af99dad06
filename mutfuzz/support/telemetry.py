"""Keeping dependencies from reporting on their use.

ONNX Runtime stores a device id and events in the home folder as soon as it is imported, and the Hugging Face
client, through which timm downloads weights, describes the environment to its server. Each reads its switch once,
on import. PyTorch, TVM, ONNX, numba, Dask, pyopencl and wgpu have no telemetry.
"""

import os
import re

SWITCHES = {"ORT_DISABLE_TELEMETRY": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}

_QUIET_IMPORT = "os.environ['ORT_DISABLE_TELEMETRY'] = '1'  # it is read on import\nimport onnxruntime"
_LEADING_IMPORTS = re.compile(r"(?:(?:import|from) .*\n|\n)*")


def turn_off() -> None:
    """For this process, and every one that it starts."""
    os.environ.update(SWITCHES)


def turned_off_in(script: str) -> str:
    """A stand-alone script, with the switch set ahead of its `import onnxruntime` if it has one."""
    head = _LEADING_IMPORTS.match(script)
    if not head or "import onnxruntime\n" not in head[0]:
        return script
    standard, *others = head[0].replace("import onnxruntime\n", "").strip().split("\n\n")
    if not others:
        standard, others = "", [standard]
    lines = {*standard.splitlines(), "import os"}
    standard = "\n".join(sorted(lines, key=lambda line: (line.startswith("from "), line)))
    gap = head[0][len(head[0].rstrip()) :]
    return "\n\n".join([standard, *others, _QUIET_IMPORT]) + gap + script[head.end() :]
