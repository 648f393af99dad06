"""Where a minimal failure happens, and the nearest model that does not have it."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import torch

from mutfuzz.config import FRONTENDS, LEVELS, ROUTES
from mutfuzz.finding import Cell
from mutfuzz.model import edit
from mutfuzz.model.graph import Model
from mutfuzz.runner.sandbox import Died
from mutfuzz.triage.identify.gather import Signature
from mutfuzz.triage.reduce.problem import Problem, has_large_inputs
from mutfuzz.triage.reduce.variants import variants
from mutfuzz.verdict import CODEGEN, EXPORTER, IMPORTER, RUNTIME, Symptom, Verdict, first_divergence


def matrix(problem: Problem) -> list[Cell]:
    """The verdict with the level, the route or the target changed, one at a time."""
    own = problem.config
    configs = [replace(own, opt=opt) for opt in LEVELS]
    configs += [replace(own, route=route) for route in ROUTES if route != own.route and not problem.model.is_onnx]
    configs += [replace(own, target="cpu")] * (own.target != "cpu")
    if problem.outcome.verdict == Verdict.TIMEOUT:  # every cell would take minutes
        configs = [own]
    cells = []
    for config in configs:
        outcome = problem.outcome if config == own else problem.prober.test(problem.model, config)
        cells.append(Cell(route=config.route, opt=config.opt, target=config.target, verdict=outcome.verdict))
    return cells


def _neighbours(problem: Problem, signature: Signature) -> Iterator[tuple[str, Callable[[], Model]]]:
    model = problem.model
    found = [variant for node in model.operators for variant in variants(node, problem.values)]
    for variant in sorted(found, key=lambda v: v.trait not in signature.traits):
        yield variant.text, partial(variant.of, model)
    if any(x.is_floating_point() and x.dtype != torch.float32 for x in model.inputs.values()):
        yield "in float32", partial(edit.cast, model, torch.float32)
    if any(not x.is_floating_point() for x in model.inputs.values()):
        yield "in float32", partial(replace, model, inputs={k: x.float() for k, x in model.inputs.items()})
    if has_large_inputs(model):
        centred = {k: (x - x.mean()).clamp(-3, 3) if x.is_floating_point() else x for k, x in model.inputs.items()}
        yield "with inputs near zero", partial(replace, model, inputs=centred)
    for node in model.operators if len(model.operators) > 1 and not problem.config.passes else ():
        rest = {other.name for other in model.operators} - {node.name}
        name = "another operator" if node.stand_in else f"`{node.label}`"
        yield f"without {name}", partial(edit.window, model, rest, problem.values)


def nearest_pass(problem: Problem, signature: Signature) -> str | None:
    """The smallest change that makes the failure go away: to the model if there is one, else to the configuration."""
    config = problem.config
    for text, make in _neighbours(problem, signature):
        valid = problem.valid(make)
        if valid and problem.prober.test(valid[0], config).verdict == Verdict.PASS:
            return f"passes {text}"
    others = {
        f"without `{''.join(config.passes[-1:])}`": replace(config, passes=config.passes[:-1]),
        "with static shapes": replace(config, dynamic=False),
        "when decomposed": replace(config, decompose=True),
    }
    for text, other in others.items():
        if other != config and problem.prober.test(problem.model, other).verdict == Verdict.PASS:
            return f"passes {text}"
    return None


def _is_cancellation(problem: Problem) -> bool:
    """Whether the failure needs inputs whose mean dwarfs their spread."""
    inputs = problem.model.inputs.values()
    return has_large_inputs(problem.model) and any(
        0 < 8 * float(x.double().std()) < float(x.double().mean().abs()) for x in inputs if x.numel() > 1
    )


def stage(problem: Problem, cells: list[Cell]) -> str:
    """The stage at fault. Where a failure only surfaces at the end, that is inferred from what passes."""
    outcome, config = problem.outcome, problem.config
    if outcome.stage in (EXPORTER, IMPORTER, *config.passes):
        return str(outcome.stage)
    if config.passes:
        return config.passes[-1]
    if outcome.stage not in (CODEGEN, RUNTIME):
        return str(outcome.stage)
    if outcome.symptom in (Symptom.SHAPE, Symptom.DTYPE):  # both are settled before any kernel is made
        return IMPORTER
    if config.target != "cpu":
        return CODEGEN if outcome.symptom == Symptom.VALUES else str(outcome.stage)
    if config.fused:
        return "FuseOps"
    if outcome.symptom == Symptom.VALUES and _is_cancellation(problem):
        return CODEGEN
    if (
        outcome.symptom == Symptom.VALUES
        and (wide := problem.valid(partial(edit.cast, problem.model, torch.float64)))
        and (problem.prober.test(wide[0], config).verdict == Verdict.PASS)
    ):  # the graph is right, its arithmetic is not
        return CODEGEN
    others = [c.verdict for c in cells if FRONTENDS[c.route] != config.frontend and c.opt == config.opt]
    onnx_and_torch = {FRONTENDS[c.route] == "onnx" for c in cells if c.verdict == outcome.verdict} == {True, False}
    if onnx_and_torch and Verdict.PASS not in others:
        return CODEGEN if outcome.verdict == Verdict.WRONG_RESULT else str(outcome.stage)
    surfaced_late = outcome.verdict == Verdict.WRONG_RESULT or "CodeGenVM" in outcome.message
    return IMPORTER if surfaced_late or Verdict.PASS in others else str(outcome.stage)


def divergence(problem: Problem) -> str | None:
    operators = problem.model.operators
    if problem.outcome.verdict != Verdict.WRONG_RESULT:
        return None
    if len(operators) == 1:
        return f"{operators[0].name} ({operators[0].label})"
    with contextlib.suppress(Died):
        return first_divergence(problem.prober.sandbox.call("layers", problem.model, problem.config))
    return None


def title(problem: Problem, signature: Signature, at: str, nearest: str | None) -> str:
    outcome, config = problem.outcome, problem.config
    labels = [node.label for node in problem.model.operators if not node.stand_in]
    subject = " + ".join(labels[:4]) + " and more" * (len(labels) > 4) or "any operator"
    if signature.traits:
        subject += f" ({', '.join(signature.traits)})"
    if len(problem.model.operators) > len(labels) > 0:
        subject += " next to any operator"
    what = {
        Symptom.VALUES: "gives wrong values",
        Symptom.SHAPE: "gives the wrong shape",
        Symptom.DTYPE: "gives the wrong dtype",
        Symptom.RAISED: f"raises {outcome.message.split(':')[0]}",
        Symptom.DIED: "kills the process",
        Symptom.MEMORY: "exhausts memory",
        Symptom.HUNG: "hangs",
    }[outcome.symptom]
    importers = {"export": "the ExportedProgram importer", "onnx": "the ONNX importer", "fx": "the fx importer"}
    places = {
        EXPORTER: f"PyTorch's {config.route} exporter",
        IMPORTER: importers[config.frontend],
        CODEGEN: "code generation",
        RUNTIME: "the runtime",
    }
    extras = " for CUDA" * config.cuda + " with symbolic shapes" * config.dynamic
    return f"{subject} {what} in {places.get(at, at)}{extras}" + (f"; {nearest}" if nearest else "")
