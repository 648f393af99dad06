"""mutfuzz's verdicts on ONNX's node conformance cases, beside what the suite's expected outputs say.

Each case with plain dtypes is checked at level 0. The truth is whether the compiled model's outputs match the suite's
within its tolerance, taken in the same test. Where they miss that by less than rounding in float32 explains at the
scale of the output (the suite has no absolute tolerance to speak of), either verdict is right.
"""

import argparse
import warnings
from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np
import onnx
import torch
from onnx.backend.test.case.node import collect_testcases

from benchmarks.common import OUT, kept, table
from mutfuzz.backends.choice import quick
from mutfuzz.backends.monitor import Monitor
from mutfuzz.dialects.any import adopt
from mutfuzz.model.config import Config
from mutfuzz.model.graph import leaves
from mutfuzz.model.literals import to_array
from mutfuzz.model.verdict import Outcome
from mutfuzz.runner.remote import Unimported
from mutfuzz.runner.sandbox import Sandbox
from mutfuzz.runner.trial import Stopped, Trial
from mutfuzz.support.errors import MutfuzzError

_RANDOM = ("Random", "Bernoulli", "Multinomial")


def _arrays(values: Any) -> list[Any]:
    return [np.asarray(value) for value in leaves(values) if value is not None]


def _as_arrays(values: Any) -> list[Any]:
    return [onnx.numpy_helper.to_array(v) if isinstance(v, onnx.TensorProto) else v for v in values]


def cases() -> Iterator[tuple[str, onnx.ModelProto, list[Any], list[Any], float, float]]:
    for case in collect_testcases(None):
        inputs, outputs = map(_as_arrays, case.data_sets[0])
        is_plain = all(
            array.dtype.kind in "biuf" and array.dtype.isbuiltin == 1 for array in _arrays([inputs, outputs])
        )
        is_random = "training_dropout" in case.name and "zero_ratio" not in case.name
        if is_plain and not is_random and not any(node.op_type.startswith(_RANDOM) for node in case.model.graph.node):
            yield case.name, case.model, inputs, outputs, case.rtol, case.atol


def _truth(actual: list[Any], expected: list[Any], rtol: float, atol: float) -> str:
    if [(a.shape, a.dtype) for a in actual] != [(e.shape, e.dtype) for e in expected]:
        return "wrong"

    def is_close(relative: float, share: float) -> bool:
        """Elements that should be NaN are left out, as mutfuzz leaves them out."""
        for a, e in ((a.astype(float), e.astype(float)) for a, e in zip(actual, expected, strict=True)):
            scale, known = np.abs(e[np.isfinite(e)]).max(initial=0), ~np.isnan(e)
            if not np.allclose(a[known], e[known], relative, atol + share * scale):
                return False
        return True

    return "right" if is_close(rtol, 0) else "either" if is_close(rtol, 1e-6) else "wrong"


@torch.no_grad()
def run(monitor: Monitor, model: onnx.ModelProto, inputs: list[Any], *expected: Any) -> tuple[Outcome, str]:
    """In the sandbox."""
    subject, config = adopt((model, inputs), "case"), quick(Config("onnx"))
    subject.prepare("case")
    trial = Trial(subject)
    try:
        actual = trial.execute(trial.compile(config, monitor), subject.inputs, config, monitor)
    except Stopped as stopped:
        return stopped.outcome, "no result"
    outputs, rtol, atol = expected
    truth = _truth(list(map(to_array, actual)), _arrays(outputs), rtol, atol)
    return trial.compare(trial.reference, actual, config, monitor), truth


def _grade(verdict: str, truth: str) -> str:
    if (verdict, truth) == ("pass", "wrong"):
        return "false pass"
    return "false alarm" if (verdict, truth) == ("wrong-result", "right") else verdict


def _row(sandbox: Sandbox, name: str, model: onnx.ModelProto, *rest: Any) -> dict[str, str]:
    try:
        result = sandbox.judge(Unimported("benchmarks.conformance").run, model, *rest, seconds=120)
        outcome, truth = (result, "no result") if isinstance(result, Outcome) else result
        sandbox.distrust(outcome, Config())
        grade, message = _grade(outcome.verdict, truth), outcome.message
    except (MutfuzzError, RuntimeError) as error:
        grade, truth, message = "refused" if isinstance(error, MutfuzzError) else "traceback", "", str(error)
    return {"case": name, "grade": grade, "truth": truth, "message": message}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="only the cases that contain one of these")
    names = parser.parse_args().names
    warnings.simplefilter("ignore")
    tally = Counter[tuple[str, str]]()
    with Sandbox() as sandbox:
        for name, *case in cases():
            if not names or any(part in name for part in names):
                row = kept(OUT / "conformance" / f"{name}.json", _row, sandbox, name, *case)
                tally[row["grade"], row["truth"]] += 1
                if row["grade"] not in ("unsupported", "crash", "wrong-result") and row["truth"] != "right":
                    print(name, row["grade"], row["truth"], row["message"][-300:], flush=True)
    print(table(["verdict", "by the suite", "cases"], [[*kind, count] for kind, count in sorted(tally.items())]))


if __name__ == "__main__":
    main()
