"""NNSmith 0.1.0 at its defaults, driving this TVM through ONNX and the fused pipeline.

Its own TVM backend needs Relay, which is gone, so it gets one for Relax. Its one-off operator probe is
cached by NNSmith and is not counted.
"""

import argparse
import functools
import logging
import os
import random
import resource
import time
import warnings
from pathlib import Path
from typing import Any

os.environ.update(OMP_NUM_THREADS="1", TVM_NUM_THREADS="1")

import numpy as np
import onnx
import torch
import tvm
from multipledispatch import dispatch
from nnsmith.abstract.op import Reshape
from nnsmith.backends.factory import BackendFactory
from nnsmith.graph_gen import model_gen
from nnsmith.materialize import Model, TestCase
from nnsmith.materialize.onnx import ONNXModel
from nnsmith.narrow_spec import auto_opset
from tvm import relax
from tvm.relax.frontend.onnx import from_onnx

from benchmarks.common import append, rows_of

MEMORY = 8 << 30  # a few generated models ask for tens of gigabytes


class Relax(BackendFactory):
    system_name = "tvm-relax"
    version = tvm.__version__
    import_libs = ()

    @dispatch(ONNXModel)
    def make_backend(self, model: Any) -> Any:
        target = tvm.target.Target("llvm")
        executable = tvm.compile(
            from_onnx(model.native_model), target, relax_pipeline=relax.get_default_pipeline(target)
        )
        machine = relax.VirtualMachine(executable, tvm.cpu())
        graph = model.native_model.graph

        def run(inputs: dict[str, Any]) -> dict[str, Any]:
            result = machine["main"](*(tvm.runtime.tensor(inputs[value.name]) for value in graph.input))
            results = [result] if len(graph.output) == 1 else result
            return {value.name: tensor.numpy() for value, tensor in zip(graph.output, results, strict=True)}

        return run


def adapt() -> None:
    """What NNSmith needs to run on today's PyTorch."""
    torch.onnx.export = functools.partial(torch.onnx.export, dynamo=False)
    requires = Reshape.requires
    Reshape.requires = lambda self, shapes: [*requires(self, shapes), *(size > 0 for size in self.target_shape)]


def attempt(factory: Relax, kind: Any, operators: Any, seed: int, report_to: Path) -> str:
    """Generate one model and test it. A model that NNSmith reports is saved with its inputs."""
    try:
        generator = model_gen(operators, "symbolic-cinit", 5, seed, 10_000, max_elem_per_tensor=2**16)
        model = kind.from_gir(generator.make_concrete())
        model.refine_weights()
        case = TestCase(model, model.make_oracle())
    except Exception:  # noqa: BLE001 (it is counted)
        return "not generated"
    if not (report := factory.verify_testcase(case)):
        return "right"
    np.savez(report_to.with_suffix(".npz"), **case.oracle.input)
    onnx.save(model.native_model, report_to.with_suffix(".onnx"))
    return str(report.symptom.value)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=600)
    parser.add_argument("--reports", type=Path, required=True, help="the folder for the models that it reports")
    chosen = parser.parse_args()
    chosen.reports.mkdir(parents=True, exist_ok=True)
    warnings.simplefilter("ignore")
    logging.disable(logging.ERROR)
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY, MEMORY))
    adapt()
    factory, kind = Relax(), Model.init("onnx", backend_target="cpu")
    kind.add_seed_setter()
    operators = auto_opset(kind, factory)
    log = chosen.reports / "attempts.jsonl"
    seconds = [row["cpu_seconds"] for row in rows_of(log)]
    rng = random.Random(len(seconds))  # so that a run which goes on draws other models
    while sum(seconds) < chosen.seconds:
        start, seed = time.process_time(), rng.getrandbits(32)
        result = attempt(factory, kind, operators, seed, chosen.reports / str(seed))
        seconds.append(time.process_time() - start)
        append(log, {"seed": seed, "result": result, "cpu_seconds": seconds[-1]})


if __name__ == "__main__":
    main()
