"""A stand-alone script that shows a failure: the dialect's model, the route's export, and the backend's compilation.

It prints expected and actual values, and exits non-zero for as long as the defect is there.
"""

import functools
import re
from dataclasses import replace

import torch

from mutfuzz.backends.draft import Needless, ScriptDraft
from mutfuzz.backends.registry import backend_of
from mutfuzz.dialects.any import dialect_of, evaluate, subject_of
from mutfuzz.model.config import Config
from mutfuzz.model.graph import Model
from mutfuzz.model.literals import array_source, tensor_source
from mutfuzz.model.values import returns_containers
from mutfuzz.model.verdict import LATER, Kind, Outcome, Symptom, Verdict
from mutfuzz.oracle.calls import OTHER, later_inputs
from mutfuzz.routes import observer
from mutfuzz.routes import script as route_script
from mutfuzz.support import telemetry

# Each import, with a pattern for the text that calls for it.
_STANDARD_IMPORTS = {
    f"import {name}": rf"(?<![.\w<]){name}\.\w"
    for name in (
        "base64 contextlib copy ctypes faulthandler functools glob importlib io json math os platform re "
        "resource runpy shutil struct subprocess sys tempfile zlib"
    ).split()
} | {"from pathlib import Path": r"\bPath\(", "from typing import Any": r": Any\b"}
_SHARED_IMPORTS = {
    "import ml_dtypes": r"\bml_dtypes\.",
    "import numpy as np": r"\bnp\.",
    "import onnx": r"(?<![.\w])onnx\.",
    "import onnxruntime": r"\bonnxruntime\.",
    "import torch": r"\btorch\.",
    "import torchvision": r"torch\.ops\.torchvision\.",
    "import torch.nn.functional as F": r"\bF\.",
    "from onnx import helper": r"\bhelper\.",
    "from onnx.reference import ReferenceEvaluator": "ReferenceEvaluator",
    "from torch import nn": r"\bnn\.Module",
    "from torch._export.converter import TS2EPConverter": "TS2EPConverter",
}
_NOTHING = Needless()
_HALF_EPSILON = torch.finfo(torch.float16).eps


def script(
    model: Model,
    config: Config,
    outcome: Outcome,
    used: tuple[int, ...],
    seconds: float,
    memory: int,
    needless: Needless = _NOTHING,
) -> str:
    """`seconds` and `memory` keep a script from taking the machine down, if that is the defect."""
    backend = backend_of(config)
    scripts, promises = backend.scripts, backend.about.promises
    prologue_of = functools.partial(dialect_of(model).prologue, second_source=backend.about.is_a_reference)
    prologue, subject = prologue_of(model, any_values=needless.values), subject_of(model)
    axes = subject.axes if config.dynamic else [{} for _ in model.inputs]
    is_own_language = config.route in backend.about.own_routes  # its script does without PyTorch
    later, second_case, source_of = None, [], array_source if is_own_language else tensor_source
    if outcome.stage == LATER:
        resized = subject.axes if promises.other_sizes(config) else None
        later = later_inputs(subject, subject.run(subject.inputs), resized)
        if outcome.needs_other_inputs and any(part.call == OTHER for part in outcome.parts):
            second_case = prologue_of(replace(model, inputs=dict(zip(model.inputs, later, strict=True)))).paragraphs[-1]
    draft = ScriptDraft(
        model, config, outcome, prologue, axes, used, list(map(source_of, later or ())), second_case, needless
    )
    export = route_script.export(model, prologue, config, axes)
    if outcome.verdict == Verdict.EXPORTER_BUG:
        work = [*prologue.paragraphs, export, route_script.run_exported(model, prologue, config, used)]
    elif promises.writes and observer.is_needed(model, config, outcome):
        differentiable = subject.differentiable if config.backward and promises.gradients else None
        work = observer.paragraphs(model, outcome, later, differentiable, backend.module_scripts.compile_module(draft))
    else:
        first, *others = scripts.compile_and_run(draft)
        work = [*prologue.paragraphs, export + first, *others]
        if is_own_language:
            work = [[*export, ""], *prologue.paragraphs, first, *others]
    has_expected = any(line.startswith("expected = ") for paragraph in work for line in paragraph)
    if is_own_language:
        work[-1] += ["print('actual:', actual)", *(_numpy_assertion(outcome) if has_expected else ["assert actual"])]
    else:
        work[-1] += ["print('actual:', actual)", *_assertion(model, config, outcome)]
    before, after = _guards(outcome, seconds, memory)
    body = "\n\n".join("\n".join(part) for part in (before, *work, after) if part)
    groups = [_imports(group, body) for group in (_STANDARD_IMPORTS, {**_SHARED_IMPORTS, **scripts.IMPORTS})]
    gap = "\n\n\n" if body.startswith(("class", "@")) else "\n\n"
    return telemetry.turned_off_in("\n\n".join(filter(None, groups)) + gap + body + "\n")


def _imports(group: dict[str, str], body: str) -> str:
    """In the order in which isort wants them."""
    used = (line for line, use in group.items() if re.search(use, body))
    return "\n".join(sorted(used, key=lambda line: (line.startswith("from"), line.split()[1])))


def _guards(outcome: Outcome, seconds: float, memory: int) -> tuple[list[str], list[str]]:
    if outcome.symptom == Symptom.HUNG:
        start = f"faulthandler.dump_traceback_later({seconds:.0f}, exit=True)  # the compiler hangs"
        return [start], ["faulthandler.cancel_dump_traceback_later()"]
    if outcome.symptom == Symptom.MEMORY:
        limit = "resource.setrlimit(resource.RLIMIT_DATA, ({}, resource.RLIM_INFINITY))"
        return [f"{limit.format(2 * memory)}  # the compiler exhausts memory"], [limit.format("resource.RLIM_INFINITY")]
    return [], []


def _assertion(model: Model, config: Config, outcome: Outcome) -> list[str]:
    metrics = outcome.metrics
    is_mixed = backend_of(config).precision(config) >= _HALF_EPSILON
    options = ", equal_nan=True" if metrics.get("nan_disagreements") or not metrics else ""
    options += ", check_dtype=False" if is_mixed else ""
    if outcome.symptom == Symptom.ALIAS:
        return ["assert actual == expected, 'they share memory' if actual else 'they share no memory'"]
    if not (outcome.symptom.is_measured and metrics):  # no error was measured, so allow for any rounding once this runs
        is_coarse = is_mixed or any(tensor.dtype in (torch.float16, torch.bfloat16) for tensor in model.tensors())
        limit = 0.05 if is_coarse else 0.001
        return [f"torch.testing.assert_close(actual, expected, rtol={limit}, atol={limit}{options})"]
    is_list = len(model.outputs) > 1 or returns_containers(model, evaluate(model))
    is_list = is_list and all(part.kind == Kind.OUTPUT for part in outcome.parts)
    actual, expected = (f"{name}[{outcome.output}]" if is_list else name for name in ("actual", "expected"))
    if not (metrics["mismatches"] or metrics["inf_disagreements"] or metrics["nan_disagreements"]):
        error = f"({actual}.double() - {expected}).square().mean().sqrt()"
        return [f"assert {error} <= {metrics['rms_tolerance']:.2g}, 'Tensor-likes are not close!'"]
    is_finite = not (metrics["inf_disagreements"] or metrics["nan_disagreements"])
    if is_finite and metrics["max_abs"] <= 2 * metrics["largest_tolerance"]:  # larger values would hide the error
        actual, expected = (f"{name}.flatten()[{metrics['worst_element']}]" for name in (actual, expected))
        return [f"torch.testing.assert_close({actual}, {expected}, rtol=0, atol={metrics['tolerance']:.2g}{options})"]
    return [
        f"torch.testing.assert_close({actual}, {expected}, rtol=0, atol={metrics['largest_tolerance']:.2g}{options})"
    ]


def _numpy_assertion(outcome: Outcome) -> list[str]:
    """`actual` and `expected` are lists of arrays."""
    metrics = outcome.metrics
    if not (outcome.symptom.is_measured and metrics):  # no error was measured, so allow for any rounding once this runs
        comparison = "np.testing.assert_allclose(y.astype('float64'), right.astype('float64'), rtol=0.05, atol=0.05)"
        same_type = "assert (y.shape, y.dtype) == (right.shape, right.dtype)"
        return ["for y, right in zip(actual, expected, strict=True):", f"    {same_type}", f"    {comparison}"]
    actual, expected = (f"{name}[{outcome.output}].astype('float64')" for name in ("actual", "expected"))
    is_finite = not (metrics["inf_disagreements"] or metrics["nan_disagreements"])
    if is_finite and not metrics["mismatches"]:
        return [f"assert np.sqrt(np.mean(({actual} - {expected}) ** 2)) <= {metrics['rms_tolerance']:.2g}"]
    if is_finite and metrics["max_abs"] <= 2 * metrics["largest_tolerance"]:  # larger values would hide the error
        actual, expected = (f"{name}.flat[{metrics['worst_element']}]" for name in (actual, expected))
        return [f"np.testing.assert_allclose({actual}, {expected}, rtol=0, atol={metrics['tolerance']:.2g})"]
    return [f"np.testing.assert_allclose({actual}, {expected}, rtol=0, atol={metrics['largest_tolerance']:.2g})"]
