"""Real TVM, with the faults that it will not show on demand. An ONNX operator in the model picks the fault."""

import os
import signal
import time
from pathlib import Path

from mutfuzz.backends.tvm import compiler
from mutfuzz.model.verdict import CODEGEN

validate, gpus, device, prepare_script = compiler.validate, compiler.gpus, compiler.device, compiler.prepare_script


def _calls():
    """How often this was asked before, across processes."""
    with Path(os.environ["FAULT_COUNTER"]).open("ab") as file:
        file.write(b".")
        return file.tell() - 1


def compile(exported, config, monitor):
    operators = {node.op_type for node in getattr(exported.graph.graph, "node", ())}
    monitor.enter(CODEGEN)
    if "Sin" in operators:
        os.kill(os.getpid(), signal.SIGSEGV)
    if "Cos" in operators or ("Exp" in operators and not _calls()):
        time.sleep(600)
    if "Sqrt" in operators:
        time.sleep(1.5)
    if "Log" in operators:  # an endless loop that fills the memory, but not within the first time limit
        time.sleep(3)
    if operators & {"Tan", "Log"}:
        hoard = []
        while len(hoard) < 60:
            hoard.append(b"x" * (50 << 20))
            time.sleep(0.01)
    if "Atan" in operators and not _calls():
        raise RuntimeError("this happens once")
    if "Erf" in operators:
        raise RuntimeError("CUDA: out of memory")
    return compiler.compile(exported, config, monitor)
